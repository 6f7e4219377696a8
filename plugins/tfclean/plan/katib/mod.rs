//! Katib keeps a suggestion Deployment for each Experiment, in some cases for ever. It makes a
//! deleted one again, but removes it itself once the Suggestion is marked Succeeded.

mod resume;
mod stop;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use teardown::conditions::SuggestionStatus;
use teardown::error::Notice;
use teardown::kubectl::Kubectl;
use teardown::object::Object;
use teardown::text;

pub use self::resume::resume;
pub use self::stop::{may_delete, stop_service};
use crate::model::TrainingInventory;
use crate::model::kinds::experiment::{CONTROLLER, Experiment, ResumePolicy, SUGGESTION};
use crate::model::kinds::{EXPERIMENT, Job};

/// Tells our mark from Katib's own, which `resume` must not undo.
const RELEASED: &str = "ReleasedByTfclean";

fn no_reaction(suggestion: &Object, expected: &str) -> Notice {
    let find = Kubectl::new([
        "get",
        "deployments",
        "-A",
        "--field-selector",
        &format!("metadata.name={CONTROLLER}"),
    ]);
    Notice::new(format!("{suggestion} is waiting for Katib to {expected}"))
        .hint(format!("the Katib controller may not be running: {find}"))
}

fn suggestion_of<'a>(inventory: &'a TrainingInventory, job: &'a Job) -> Option<&'a Arc<Object>> {
    inventory.children(&job.object).find(|child| child.resource.kind == SUGGESTION)
}

fn suggestion_status(inventory: &TrainingInventory, job: &Job) -> Option<SuggestionStatus> {
    suggestion_of(inventory, job)?.status().ok()
}

pub fn suggestion_state(inventory: &TrainingInventory, job: &Job) -> Option<&'static str> {
    suggestion_status(inventory, job).map(|status| status.state())
}

/// Nothing stops the Trials of an Experiment that has ended.
fn unfinished_trials(
    inventory: &TrainingInventory,
    job: &Job,
    experiment: &Experiment,
) -> Option<String> {
    let trials = inventory.children(&job.object).filter_map(|child| inventory.job(child));
    let count =
        trials.filter(|trial| !trial.is_finished()).count().max(experiment.running_trials());
    (count > 0).then(|| text::count(count, "unfinished Trial"))
}

pub fn remark(inventory: &TrainingInventory, job: &Job) -> Option<String> {
    if !job.is(&EXPERIMENT) {
        return None;
    }
    let experiment = Experiment::of(&job.object).ok()?;
    let is_stopped =
        suggestion_status(inventory, job).is_some_and(|status| status.succeeded_because(RELEASED));
    let needs_resume = is_stopped && experiment.resume_policy() == ResumePolicy::LongRunning;
    let resume =
        Kubectl::new(["tfclean", "resume", job.object.name()]).in_namespace(job.object.namespace());
    if !job.is_finished() {
        return needs_resume.then(|| format!("stuck: run {resume}"));
    }
    unfinished_trials(inventory, job, &experiment).or(
        match (experiment.is_resumable(), needs_resume) {
            (false, _) => None,
            (true, false) => Some("resumable".into()),
            (true, true) => Some(format!("resumable after {resume}")),
        },
    )
}
