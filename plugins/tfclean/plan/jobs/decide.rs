//! Decides for one job whether it stays untouched, gives up what it holds, or goes.

use std::sync::Arc;

use itertools::Itertools;
use teardown::Plan;
use teardown::backup::Section;
use teardown::error::Notice;
use teardown::object::Object;
use teardown::object::marks::Manager;
use teardown::plan::Verb;
use teardown::run::actions::Verdict;
use teardown::text;

use super::{Family, leftovers, remarks};
use crate::actions::Recheck;
use crate::model::kinds::experiment::SUGGESTION;
use crate::model::kinds::{EXPERIMENT, Job, TRIAL, is_evaluator};
use crate::plan::katib;
use crate::plan::planner::{Planner, Removal, mark_on};

pub fn plan<'a>(planner: &mut Planner<'a>, family: &Family<'a>) {
    let job = family.top;
    let remark = remarks::about(planner.inventory, job, planner.now);
    let with_remark = |reason: String| match &remark {
        Some(remark) => format!("{reason} ({remark})"),
        None => reason,
    };
    if let Some(reason) = veto(planner, job) {
        return planner.refuse(&job.object, with_remark(reason));
    }
    if let Some(reason) = too_recent(planner, job) {
        return planner.plan.keep(&job.object, reason);
    }
    let (flag, is_given) = match job.is(&EXPERIMENT) {
        true => ("--delete-experiments", planner.options.delete_experiments),
        false => ("--delete-jobs", planner.options.delete_jobs),
    };
    let state = format!("it {}", job.state.phase.predicate());
    if is_given || !job.is_finished() {
        match delete(planner, job, &[], &with_remark(state)) {
            Ok(removal) => return planner.commit(family.entry(planner.now), vec![removal], false),
            Err(reason) => planner.refuse(&job.object, reason),
        }
    } else {
        planner.plan.keep(&job.object, with_remark(format!("{state}; {flag} deletes it")));
    }
    if job.is_finished() {
        let removals = leftovers::of(planner, job, &[]);
        planner.commit(family.entry(planner.now), removals, false);
    }
}

/// Why neither the job nor anything of it may be touched.
fn veto(planner: &Planner, job: &Job) -> Option<String> {
    let (selection, meta) = (planner.selection, &job.object.meta);
    let state = job.state.phase.predicate();
    let is_protected_experiment = job.is(&EXPERIMENT) && !planner.options.delete_experiments;
    let is_named = selection.names((job.kind.name, &meta.name));
    if let Some(mark) = mark_on(&job.object) {
        Some(mark)
    } else if job.is(&TRIAL) {
        Some("deleting a Trial erases its metrics".into())
    } else if let Some(owner) = meta.owner() {
        Some(format!("it belongs to {} {}", owner.kind, owner.name))
    } else if is_protected_experiment && selection.is_by_name() && !is_named {
        Some("you named a part of it; name the Experiment itself".into())
    } else if job.is_finished() {
        None
    } else if !selection.is_by_name() {
        Some(format!("it {state}"))
    } else if !selection.running {
        Some(format!("it {state}; pass --running to delete it all the same"))
    } else {
        is_protected_experiment.then(|| format!("it {state}; pass --delete-experiments too"))
    }
}

fn too_recent(planner: &Planner, job: &Job) -> Option<String> {
    if job.is_finished() {
        planner.too_recent("finished", job.state.finished, job.has_failed())
    } else {
        planner.too_recent("was created", job.object.meta.creation_timestamp, false)
    }
}

/// Deletes a job with all that it owns, or says why not.
pub(super) fn delete<'a>(
    planner: &mut Planner<'a>,
    job: &'a Job,
    rechecks: &[Recheck],
    reason: &str,
) -> Result<Removal<'a>, String> {
    let object = &job.object;
    // What a job owns inherits its labels, and is not applied by itself.
    if object.meta.owner().is_none()
        && let Some(manager) = Manager::of(&object.meta)
    {
        return Err(format!("{manager} would make it again, and so run it again"));
    }
    let mut rechecks = rechecks.to_vec();
    if job.is(&EXPERIMENT) {
        rechecks.extend(katib::may_delete(planner, job)?);
    }

    let mut delete = planner.delete(object, &rechecks)?.also_recording(results(planner, job));
    planner.plan.irreversible |= job.is(&EXPERIMENT);
    if job.is_finished() {
        let kind = job.kind;
        delete =
            delete.backed_up_in(Some(Section::Finished)).guard(Vec::new(), move |current, _| {
                let phase = kind.state(current).phase;
                let resumed = || Verdict::Spare(format!("it {} now", phase.predicate()));
                Ok(if phase.is_finished() { Verdict::Proceed } else { resumed() })
            });
    }
    let removal = planner.removal(object, delete, reason);
    if removal.pods.iter().any(|pod| pod.is_live_pod() && is_evaluator(&pod.object.meta)) {
        let warning = format!("the evaluator of {object} is still running, and goes with it");
        planner.plan.warnings.push(Notice::new(warning));
    }
    Ok(removal)
}

/// An Experiment's Trials and Suggestion hold its parameters and their outcomes.
fn results(planner: &Planner, job: &Job) -> Vec<Arc<Object>> {
    let children = planner.inventory.children(&job.object);
    children
        .filter(|child| [TRIAL.name, SUGGESTION].contains(&&*child.resource.kind))
        .cloned()
        .collect()
}

pub fn metrics_warning(plan: &Plan) -> Option<Notice> {
    let going = plan
        .steps()
        .filter(|step| step.verb == Verb::DELETE && step.subject.kind == EXPERIMENT.name);
    let names = going.map(|step| &step.subject).collect_vec();
    (!names.is_empty()).then(|| {
        let names = text::some_of(names);
        Notice::new(format!("Katib erases the metrics of {names} from its database, for good"))
            .hint("a backup holds each Trial's parameters and final metrics, and not their history")
    })
}
