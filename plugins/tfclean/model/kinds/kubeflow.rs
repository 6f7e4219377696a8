//! The jobs of Kubeflow's training operator, and the MPI operator's, which share one status.

use jiff::Timestamp;
use serde::Deserialize;
use teardown::conditions::Conditions;
use teardown::object::{Labels, Malformed, Meta, Object};

use super::{JobKind, JobState, Maker, Phase};

pub const fn kind(name: &'static str, through: &'static [&'static str]) -> JobKind {
    JobKind { group: "kubeflow.org", name, through, state, maker }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    run_policy: RunPolicy,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RunPolicy {
    suspend: Option<bool>,
    ttl_seconds_after_finished: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Conditions,
    completion_time: Option<Timestamp>,
}

fn state(job: &Object) -> Result<JobState, Malformed> {
    let (Spec { run_policy }, status) = job.spec_and_status::<Spec, Status>()?;
    // Both ends can be true at once, and Restarting stays true after an end.
    let meanings = [
        ("Failed", Phase::Failed),
        ("Succeeded", Phase::Succeeded),
        ("Suspended", Phase::Suspended),
        ("Restarting", Phase::Restarting),
        ("Running", Phase::Running),
    ];
    Ok(JobState::from_conditions(&status.conditions, &meanings)
        .unwrap_or(Phase::Pending.into())
        .finished_at(status.completion_time)
        .with_ttl(run_policy.ttl_seconds_after_finished)
        .unless_suspended(run_policy.suspend))
}

/// A job's name alone proves nothing: batch Jobs use `job-name` too, and people copy labels.
fn maker<'a>(kind: &JobKind, labels: &'a Labels) -> Option<Maker<'a>> {
    let label = |key| labels.get(key).map(String::as_str);
    let is_tensorflow = kind.name == "TFJob";
    let name = if let Some(name) = label("training.kubeflow.org/job-name") {
        let is_ours = match label("training.kubeflow.org/operator-name") {
            Some("mpi-operator") => kind.name == "MPIJob",
            Some(operator) => operator.strip_suffix("-controller")?.eq_ignore_ascii_case(kind.name),
            None => label("training.kubeflow.org/replica-type").is_some(),
        };
        if is_ours { Some(name) } else { None }
    } else if label("group-name") == Some(kind.group) {
        label("job-name").or(if is_tensorflow { label("tf-job-name") } else { None })
    } else if is_tensorflow && label("runtime_id").is_some() {
        label("tf_job_name")
    } else {
        None
    };
    Some(kind.named(name?))
}

/// A TFJob succeeds when its chief does, while its evaluator still works on the last checkpoint.
pub fn is_evaluator(meta: &Meta) -> bool {
    let keys = ["training.kubeflow.org/replica-type", "replica-type", "tf-replica-type"];
    keys.iter().filter_map(|key| meta.label(key)).any(|role| role.eq_ignore_ascii_case("evaluator"))
}
