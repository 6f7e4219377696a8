//! Kubeflow Trainer's TrainJob. It runs through a JobSet, which it makes again if that is deleted.

use serde::Deserialize;
use teardown::object::status::Conditioned;
use teardown::object::{Malformed, Object};

use super::{Kind, Phase, Progress};

pub const TRAIN_JOB: Kind = Kind {
    group: "trainer.kubeflow.org",
    name: "TrainJob",
    through: &["JobSet", "Job"],
    progress,
    // Its pods carry the JobSet's labels.
    maker: |_, _| None,
};

#[derive(Default, Deserialize)]
struct Spec {
    suspend: Option<bool>,
}

fn progress(job: &Object) -> Result<Progress, Malformed> {
    let (spec, status) = job.spec_and_status::<Spec, Conditioned>()?;
    let meanings = [
        ("Failed", Phase::Failed),
        ("Complete", Phase::Succeeded),
        ("Suspended", Phase::Suspended),
    ];
    let progress = Progress::from_conditions(&status.conditions, &meanings);
    Ok(progress.unwrap_or(Phase::Running.into()).unless_suspended(spec.suspend))
}
