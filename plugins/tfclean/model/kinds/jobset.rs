//! JobSet: a group of batch Jobs.

use serde::Deserialize;
use teardown::conditions::Conditions;
use teardown::object::{Malformed, Object};

use super::{JobKind, JobState, Phase};

pub const JOB_SET: JobKind = JobKind {
    group: "jobset.x-k8s.io",
    name: "JobSet",
    through: &["Job"],
    state,
    maker: |kind, labels| Some(kind.named(labels.get("jobset.sigs.k8s.io/jobset-name")?)),
};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    suspend: Option<bool>,
    ttl_seconds_after_finished: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Conditions,
    terminal_state: Option<String>,
}

fn state(job: &Object) -> Result<JobState, Malformed> {
    let (spec, status) = job.spec_and_status::<Spec, Status>()?;
    let meanings = [
        ("Failed", Phase::Failed),
        ("Completed", Phase::Succeeded),
        ("Suspended", Phase::Suspended),
        ("RestartingJobSet", Phase::Restarting),
    ];
    let stated = meanings.iter().find(|(name, _)| status.terminal_state.as_deref() == Some(name));
    Ok(JobState::from_conditions(&status.conditions, &meanings)
        .unwrap_or(stated.map_or(Phase::Running, |(_, phase)| *phase).into())
        .with_ttl(spec.ttl_seconds_after_finished)
        .unless_suspended(spec.suspend))
}
