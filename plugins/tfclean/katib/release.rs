//! When a finished Experiment may give up its suggestion service, and the step that has it do so.

use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Service;
use serde_json::json;
use teardown::conditions::{Cause, SuggestionStatus};
use teardown::error::Notice;
use teardown::object::Object;
use teardown::plan::{Step, Verb};
use teardown::run::actions::{Edit, Patch};

use super::{RELEASED, no_reaction, suggestion_of, unfinished_trials};
use crate::actions::{Handover, Recheck};
use crate::planner::{Planner, Removal, mark_on};
use crate::workloads::experiment::Experiment;
use crate::workloads::{Job, TRIAL};

/// None if there is nothing to release, or it must stay.
pub fn release<'a>(
    planner: &mut Planner<'a>,
    job: &'a Job,
    above: &[Recheck],
) -> Option<Removal<'a>> {
    let tree = planner.tree;
    let (suggestion, status) = suggestion_of(tree, job)?;
    let served = tree.children(suggestion).filter(|it| it.is::<Deployment>() || it.is::<Service>());
    let served = Some(served.collect_vec()).filter(|served| !served.is_empty())?;
    let experiment = Experiment::of(&job.object).ok()?;

    // With the mark in place, all that is left is to wait for Katib.
    let in_use = || in_use(planner, job, &experiment).filter(|_| !status.is_succeeded());
    let veto = untouchable(suggestion, &status).or_else(in_use).or_else(|| {
        served.iter().find_map(|it| Some(format!("{it} stays: {}", planner.obstacle(it)?)))
    });
    if let Some(reason) = veto {
        planner.plan.keep(suggestion, reason);
        return None;
    }
    if let Some(outage) = &planner.snapshot.katib_is_down {
        planner.plan.warnings.push(outage.clone());
        planner.refuse(suggestion, "the Katib controller is not running".into());
        return None;
    }

    let mut reason = job.statement();
    if let Some(loss) = experiment.loss_on_release().filter(|_| experiment.is_resumable()) {
        reason += &format!("; {loss}");
        planner.plan.warnings.push(Notice::new(format!("{}: {loss}", job.object)));
    }
    let rechecks = above.iter().cloned().chain(no_unfinished_trial(planner, job)).collect();
    let patch = Patch::new(suggestion, mark_succeeded).subresource("status");
    let stall = no_reaction(suggestion, "remove its Deployment and Service");
    let action = Handover::new(patch, &served, tree, rechecks, stall);
    let step = Step::new(Verb("release", "released"), suggestion, reason, action)
        .optional("idle suggestion Deployments stay");
    Some(Removal::new(step, served.iter().flat_map(|it| tree.pods(it)).collect()))
}

/// What deleting the Experiment relies on, or why it must stay.
pub fn may_delete(planner: &mut Planner, job: &Job) -> Result<Option<Recheck>, String> {
    let is_forced = planner.selection.running && planner.selection.is_by_name();
    let experiment = Experiment::of(&job.object).map_err(|error| error.to_string())?;
    if let Some(kind) = experiment.trial_kind().filter(|it| planner.snapshot.unseen.contains(*it)) {
        return Err(format!("its {kind}s could not be listed"));
    }
    if !is_forced {
        in_use(planner, job, &experiment).map_or(Ok(()), Err)?;
    }
    if let Some(outage) = &planner.snapshot.katib_is_down {
        planner.plan.warnings.push(outage.clone());
        return Err("the Katib controller is not running, so its finalizer would hold it".into());
    }
    Ok(no_unfinished_trial(planner, job).filter(|_| !is_forced))
}

/// The suggestion pod serves early stopping to running Trials, and new Trials after a resume.
fn in_use(planner: &Planner, job: &Job, experiment: &Experiment) -> Option<String> {
    let mut kinds = job.kind.through.iter();
    if let Some(kind) = kinds.find(|kind| planner.snapshot.unseen.contains(**kind)) {
        Some(format!("its {kind}s could not be listed"))
    } else if let Some(trials) = unfinished_trials(planner.tree, job, experiment) {
        Some(format!("the Experiment has {trials}"))
    } else {
        (experiment.is_resumable() && !planner.extent.release_resumable)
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

fn no_unfinished_trial(planner: &Planner, job: &Job) -> Option<Recheck> {
    let (query, uid) = (planner.snapshot.query(TRIAL.group, TRIAL.name)?, job.object.uid().clone());
    Some(Recheck::new(query, move |feed| {
        let is_ours = |trial: &Arc<Object>| trial.meta.owner().is_some_and(|it| it.uid == uid);
        let mut trials = feed.objects().into_iter().filter(is_ours);
        let unfinished = trials.find(|trial| !TRIAL.progress(trial).phase.is_finished())?;
        Some(format!("{unfinished} has not finished"))
    }))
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
