//! Katib keeps a suggestion Deployment for each Experiment, in some cases for ever. It makes a
//! deleted one again, but removes it itself once the Suggestion is marked Succeeded.

mod release;
mod resume;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use k8s_openapi::api::apps::v1::{Deployment, DeploymentStatus};
use teardown::cluster::{Cluster, Query};
use teardown::conditions::SuggestionStatus;
use teardown::error::Notice;
use teardown::object::Object;
use teardown::text;

pub use self::release::{may_delete, release};
pub use self::resume::resume;
use crate::snapshot::Tree;
use crate::workloads::experiment::{Experiment, ResumePolicy, SUGGESTION};
use crate::workloads::{EXPERIMENT, Job};

/// Tells our mark from Katib's own, which `resume` must not undo.
const RELEASED: &str = "ReleasedByTfclean";

const CONTROLLER: &str = "katib-controller";

/// Set only if Katib's controller is certainly not running. Many users may not look, and it may run
/// under another name; then a wait that lasts says what to check.
pub async fn outage(cluster: &Cluster) -> Option<Notice> {
    let query = Query::of::<Deployment>(None).field("metadata.name", CONTROLLER);
    let controllers = cluster.list(&query).await.ok()?;
    let is_down = |it: &Arc<Object>| {
        it.status().is_ok_and(|it: DeploymentStatus| it.ready_replicas.unwrap_or_default() == 0)
    };
    let controller = controllers.first().filter(|_| controllers.iter().all(is_down))?;
    let message = format!("the Katib controller is not running: {controller} has no ready pod");
    Some(Notice::new(message).hint(format!("kubectl describe {}", controller.kubectl_args())))
}

fn no_reaction(suggestion: &Object, expected: &str) -> Notice {
    Notice::new(format!("{suggestion} is waiting for Katib to {expected}")).hint(format!(
        "the Katib controller may not be running: kubectl get deployments -A --field-selector metadata.name={CONTROLLER}"
    ))
}

fn suggestion_of<'a>(tree: &Tree<'a>, job: &Job) -> Option<&'a Arc<Object>> {
    tree.children(&job.object).find(|child| child.resource.kind == SUGGESTION)
}

fn suggestion_status(tree: &Tree, job: &Job) -> Option<SuggestionStatus> {
    suggestion_of(tree, job)?.status().ok()
}

pub fn suggestion_state(tree: &Tree, job: &Job) -> Option<&'static str> {
    suggestion_status(tree, job).map(|status| status.state())
}

/// Nothing stops the Trials of an Experiment that has ended.
fn unfinished_trials(tree: &Tree, job: &Job, experiment: &Experiment) -> Option<String> {
    let trials = tree.children(&job.object).filter_map(|child| tree.job(child));
    let count =
        trials.filter(|trial| !trial.is_finished()).count().max(experiment.running_trials());
    (count > 0).then(|| text::count(count, "unfinished Trial"))
}

pub fn remark(tree: &Tree, job: &Job) -> Option<String> {
    let experiment = job.is(&EXPERIMENT).then(|| Experiment::of(&job.object).ok())??;
    let is_released = suggestion_status(tree, job).is_some_and(|it| it.succeeded_because(RELEASED));
    let needs_resume = is_released && experiment.resume_policy() == ResumePolicy::LongRunning;
    if !job.is_finished() {
        return needs_resume
            .then(|| format!("stuck: run kubectl tfclean resume {}", job.object.name()));
    }
    let resumable =
        if needs_resume { "resumable after kubectl tfclean resume" } else { "resumable" };
    unfinished_trials(tree, job, &experiment)
        .or(experiment.is_resumable().then(|| resumable.into()))
}
