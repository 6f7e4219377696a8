//! Kubeflow Trainer's TrainJob. It runs through a JobSet, which it makes again if that is deleted.

use serde::Deserialize;
use teardown::object::status::Conditioned;
use teardown::object::{Malformed, Object};

use super::{JobKind, JobState, Phase};

pub const TRAIN_JOB: JobKind = JobKind {
    group: "trainer.kubeflow.org",
    name: "TrainJob",
    through: &["JobSet", "Job"],
    state,
    // Its pods carry the JobSet's labels.
    maker: |_, _| None,
};

#[derive(Default, Deserialize)]
struct Spec {
    suspend: Option<bool>,
}

fn state(job: &Object) -> Result<JobState, Malformed> {
    let (spec, status) = job.spec_and_status::<Spec, Conditioned>()?;
    let meanings = [
        ("Failed", Phase::Failed),
        ("Complete", Phase::Succeeded),
        ("Suspended", Phase::Suspended),
    ];
    let state = JobState::from_conditions(&status.conditions, &meanings);
    Ok(state.unwrap_or(Phase::Running.into()).unless_suspended(spec.suspend))
}
