//! Brings back a suggestion service that we stopped.

use std::sync::Arc;

use anyhow::Result;

use jiff::Timestamp;
use serde_json::json;

use teardown::conditions::{Cause, SuggestionStatus, Truth};
use teardown::error::Notice;
use teardown::object::Object;
use teardown::plan::Verb;
use teardown::run::actions::{Edit, Patch};
use teardown::{Plan, Step};

use super::{RELEASED, no_reaction};
use crate::actions::AwaitReady;
use crate::model::kinds::experiment::{Experiment, ResumePolicy};

pub fn resume(
    experiment: &Experiment,
    suggestion: &Arc<Object>,
    outage: Option<Notice>,
) -> Result<Plan> {
    let (mut plan, status) = (Plan::default(), suggestion.status::<SuggestionStatus>()?);
    if !status.is_succeeded() && !status.is_restarting() {
        plan.when_empty = Some(Notice::new(format!("{suggestion} has not been released.")));
        return Ok(plan);
    }
    let refusal = match experiment.resume_policy() {
        ResumePolicy::Never => Some(Notice::new("the Experiment's resumePolicy is Never")),
        ResumePolicy::FromVolume => Some(
            Notice::new("the Experiment's resumePolicy is FromVolume, so Katib resumes it itself")
                .hint("raise its spec.maxTrialCount"),
        ),
        ResumePolicy::LongRunning => not_ours(suggestion, &status),
    };
    plan.blockers.extend(refusal.or(outage));
    if !plan.blockers.is_empty() {
        return Ok(plan);
    }
    plan.warnings.extend(
        experiment
            .loss_on_release()
            .map(|loss| Notice::new(format!("on a release, {loss}")).hint("new trials may fail")),
    );
    let patch = Patch::new(suggestion, mark_restarting).subresource("status");
    let marked = plan.add(patch.step(Verb("resume", "resumed"), "it was released by tfclean"));
    let reason = "until Katib's new Deployment is ready";
    let ready = AwaitReady {
        suggestion: suggestion.clone(),
        stall: no_reaction(suggestion, "report a ready Deployment"),
    };
    plan.add(Step::new(Verb::WAIT, suggestion, reason, ready).after([marked]));
    Ok(plan)
}

fn not_ours(suggestion: &Object, status: &SuggestionStatus) -> Option<Notice> {
    (status.is_succeeded() && !status.succeeded_because(RELEASED))
        .then(|| Notice::new(format!("{suggestion} was marked Succeeded by something else")))
}

fn mark_restarting(suggestion: &Object) -> Result<Edit> {
    let mut status: SuggestionStatus = suggestion.status()?;
    if let Some(blocker) = not_ours(suggestion, &status) {
        return Ok(Edit::Block(blocker));
    }
    if !status.is_succeeded() {
        return Ok(Edit::Unneeded);
    }
    let (reason, message) = (SuggestionStatus::RESTART_REASON, "Suggestion is not running");
    status.mark_running(Truth::False, Cause { reason, message, at: Timestamp::now() });
    Ok(Edit::Merge(json!({"status": status})))
}
