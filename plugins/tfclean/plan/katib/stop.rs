//! When a finished Experiment may give up its suggestion service, and the step that has it do so.

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Service;
use serde_json::json;
use teardown::Step;
use teardown::conditions::{Cause, SuggestionStatus};
use teardown::error::Notice;
use teardown::object::Object;
use teardown::plan::Verb;
use teardown::run::actions::Edit;

use super::{RELEASED, no_reaction, suggestion_of, unfinished_trials};
use crate::actions::{DelegatedRemoval, Recheck, RemovalPatch};
use crate::model::kinds::Job;
use crate::model::kinds::experiment::Experiment;
use crate::plan::planner::{Planner, Removal, mark_on};

/// None if there is nothing to stop, or it must stay.
pub fn stop_service<'a>(
    planner: &mut Planner<'a>,
    job: &'a Job,
    above: &[Recheck],
) -> Option<Removal<'a>> {
    let inventory = planner.inventory;
    let suggestion = suggestion_of(inventory, job)?;
    let served = inventory
        .children(suggestion)
        .filter(|child| child.is::<Deployment>() || child.is::<Service>())
        .collect_vec();
    if served.is_empty() {
        return None;
    }
    let experiment = Experiment::of(&job.object).ok()?;

    let veto = match suggestion.status::<SuggestionStatus>() {
        Err(unreadable) => Some(unreadable.to_string()),
        // With the mark in place, all that is left is to wait for Katib.
        Ok(status) if status.is_succeeded() => untouchable(suggestion, &status),
        Ok(status) => {
            untouchable(suggestion, &status).or_else(|| in_use(planner, job, &experiment))
        }
    };
    if let Some(reason) = veto.or_else(|| planner.obstacle_to_delegating(&served)) {
        planner.plan.keep(suggestion, reason);
        return None;
    }
    if let Some(outage) = &planner.inventory.katib_is_down {
        planner.plan.warnings.push(outage.clone());
        planner.refuse(suggestion, "the Katib controller is not running".into());
        return None;
    }

    let mut reason = job.statement();
    if experiment.is_resumable()
        && let Some(loss) = experiment.loss_on_release()
    {
        reason += &format!("; {loss}");
        planner.plan.warnings.push(Notice::new(format!("{}: {loss}", job.object)));
    }
    let trials = planner.indexes.no_unfinished_trial(&job.object);
    let patch = RemovalPatch {
        object: suggestion.clone(),
        subresource: Some("status"),
        edit: mark_succeeded,
        stall: no_reaction(suggestion, "remove its Deployment and Service"),
    };
    let action = DelegatedRemoval::new(
        patch,
        &served,
        inventory,
        above.iter().cloned().chain(trials).collect(),
    );
    let step = Step::new(Verb("release", "released"), suggestion, reason, action)
        .optional("idle suggestion Deployments stay");
    Some(Removal::new(step, served.iter().flat_map(|object| inventory.pods(object)).collect()))
}

/// What deleting the Experiment relies on, or why it must stay.
pub fn may_delete(planner: &mut Planner, job: &Job) -> Result<Option<Recheck>, String> {
    let is_forced = planner.selection.is_forced();
    let experiment = Experiment::of(&job.object).map_err(|error| error.to_string())?;
    if !is_forced && let Some(reason) = in_use(planner, job, &experiment) {
        return Err(reason);
    }
    if let Some(outage) = &planner.inventory.katib_is_down {
        planner.plan.warnings.push(outage.clone());
        return Err("the Katib controller is not running, so its finalizer would hold it".into());
    }
    Ok(if is_forced { None } else { planner.indexes.no_unfinished_trial(&job.object) })
}

/// The suggestion pod serves early stopping to running Trials, and new Trials after a resume.
fn in_use(planner: &Planner, job: &Job, experiment: &Experiment) -> Option<String> {
    let mut kinds = job.kind.through.iter();
    if let Some(kind) = kinds.find(|kind| planner.inventory.is_unseen(kind)) {
        Some(format!("its {kind}s could not be listed"))
    } else if let Some(trials) = unfinished_trials(planner.inventory, job, experiment) {
        Some(format!("the Experiment has {trials}"))
    } else {
        (experiment.is_resumable() && !planner.options.release_resumable)
            .then(|| "the Experiment could still be resumed; pass --release-resumable".into())
    }
}

fn untouchable(suggestion: &Object, status: &SuggestionStatus) -> Option<String> {
    if let Some(mark) = mark_on(suggestion) {
        Some(mark)
    } else if suggestion.meta.is_terminating() {
        Some("it is being deleted".into())
    } else {
        status.is_restarting().then(|| "it is restarting".into())
    }
}

fn mark_succeeded(suggestion: &Object) -> anyhow::Result<Edit> {
    let mut status: SuggestionStatus = suggestion.status()?;
    if status.is_succeeded() {
        return Ok(Edit::Unneeded);
    }
    if let Some(reason) = untouchable(suggestion, &status) {
        return Ok(Edit::Spare(reason));
    }
    let message = "Released by kubectl tfclean; kubectl tfclean resume undoes it";
    status.mark_succeeded(Cause { reason: RELEASED, message, at: Timestamp::now() });
    Ok(Edit::Merge(json!({"status": status})))
}
