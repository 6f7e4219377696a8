//! What is odd about a job. These are only reported.

use jiff::Timestamp;
use teardown::text;

use crate::model::kinds::rayjob::RAY_JOB;
use crate::model::kinds::{Job, Phase, TRIAL};
use crate::model::{Life, TrainingInventory};
use crate::plan::katib;

pub fn about(inventory: &TrainingInventory, job: &Job, now: Timestamp) -> Option<String> {
    going(job)
        .or_else(|| stray_trial(job))
        .or_else(|| overdue(job, now))
        .or_else(|| katib::remark(inventory, job))
        .or_else(|| stuck(inventory, job))
}

fn finalizers(job: &Job) -> String {
    match &job.object.meta.finalizers[..] {
        [] => String::new(),
        names => format!("; it has the finalizer {}", names.join(", ")),
    }
}

fn going(job: &Job) -> Option<String> {
    job.object.meta.is_terminating().then(|| format!("being deleted{}", finalizers(job)))
}

/// Only a top owner is remarked on, and a Trial should never be one.
fn stray_trial(job: &Job) -> Option<String> {
    job.is(&TRIAL).then(|| format!("orphan: its Experiment was not found{}", finalizers(job)))
}

fn overdue(job: &Job, now: Timestamp) -> Option<String> {
    let (finished, ttl) = (job.state.finished?, job.state.ttl?);
    let is_past = finished.checked_add(ttl).ok()? < now;
    is_past.then(|| format!("overdue: its TTL of {} has passed", text::duration(ttl)))
}

fn stuck(inventory: &TrainingInventory, job: &Job) -> Option<String> {
    if job.is_finished() {
        return None;
    }
    if let Some(pod) = inventory.pods(&job.object).find(|pod| pod.life == Life::HeldBySidecar) {
        return Some(format!("stuck: only a sidecar still runs in pod {}", pod.object.name()));
    }
    let mut submitters =
        inventory.children(&job.object).filter_map(|child| inventory.workload(child));
    let is_lost = job.is(&RAY_JOB)
        && job.state.phase == Phase::Running
        && submitters.any(|submitter| submitter.has_ended());
    is_lost.then(|| "stuck: its submitter has ended".into())
}
