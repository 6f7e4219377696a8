//! What each kind means by "finished", and which labels name a job.

use itertools::Itertools;
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, from_value, json};

use super::Phase::*;
use super::*;
use crate::fixtures::*;

fn state(job: &Value) -> JobState {
    let job = parsed(job);
    JobKind::of(&job.resource.group, &job.resource.kind).expect("a known kind").state(&job)
}

#[test]
fn each_kind_has_its_own_word_for_finished() {
    let table = [
        ("TFJob", "", Pending),
        ("TFJob", "Created Running", Running),
        ("TFJob", "Created Restarting", Restarting),
        ("TFJob", "Restarting Failed", Failed),
        ("PyTorchJob", "Succeeded Failed", Failed),
        ("JAXJob", "Succeeded", Succeeded),
        ("MPIJob", "Complete", Pending),
        ("MPIJob", "Suspended", Suspended),
        ("TrainJob", "Complete", Succeeded),
        ("TrainJob", "Succeeded Completed", Running),
        ("JobSet", "Completed", Succeeded),
        ("JobSet", "StartupPolicyCompleted Complete", Running),
        ("JobSet", "RestartingJobSet", Restarting),
        ("JobSet", "RestartingJobSet Failed", Failed),
        ("JobSet", "Failed", Failed),
        ("Experiment", "Restarting Succeeded", Succeeded),
        ("Experiment", "Restarting", Restarting),
        ("Trial", "Running EarlyStopped", Succeeded),
        ("Trial", "Killed", Failed),
        ("Trial", "MetricsUnavailable", Failed),
        ("RayJob", "Succeeded Complete", Pending),
    ];
    for (kind, types, phase) in table {
        let finished = phase.is_finished().then(|| hours_ago(2));
        let expected = JobState { finished, ..phase.into() };
        assert_eq!(state(&job(kind, "a", types)), expected, "{kind} {types}");
    }
}

#[test]
fn a_ray_job_is_judged_by_its_deployment() {
    let table = [
        ("Complete", "SUCCEEDED", Succeeded),
        ("Complete", "FAILED", Failed),
        ("Complete", "STOPPED", Failed),
        ("Failed", "RUNNING", Failed),
        ("Retrying", "FAILED", Restarting),
        ("Running", "SUCCEEDED", Running),
        ("Suspending", "STOPPED", Suspended),
        ("ValidationFailed", "", Pending),
    ];
    for (deployment, own, phase) in table {
        let status =
            json!({"jobDeploymentStatus": deployment, "jobStatus": own, "endTime": hours_ago(5)});
        let read = state(&with_status(object("RayJob", "a", json!({})), status));
        assert_eq!((read.phase, read.finished), (phase, phase.is_finished().then(|| hours_ago(5))));
    }
}

#[test]
fn a_completion_time_counts_unless_it_is_from_before_a_resume() {
    let finished = |kind| {
        let mut job = job(kind, "a", "Failed");
        job["status"]["completionTime"] = json!(hours_ago(9));
        state(&job).finished
    };
    assert_eq!(["TFJob", "Experiment"].map(finished), [9, 2].map(|it| Some(hours_ago(it))));
    let terminal = with_status(job("JobSet", "a", ""), json!({"terminalState": "Completed"}));
    assert_eq!(state(&terminal), Succeeded.into());
}

#[test]
fn a_suspended_job_is_not_finished_whatever_its_status() {
    let spec = json!({"suspend": true, "runPolicy": {"suspend": true}});
    for kind in ["TFJob", "TrainJob", "JobSet", "RayJob"] {
        let job = with_status(object(kind, "a", spec.clone()), conditions("Failed"));
        assert_eq!(state(&job).phase, Suspended, "{kind}");
        let queued = with(job, "labels", json!({"kueue.x-k8s.io/queue-name": "q"}));
        assert_eq!(state(&queued).phase, Queued, "{kind}");
    }
}

#[test]
fn a_false_or_unreadable_condition_is_no_end() {
    let with =
        |conditions| with_status(job("Experiment", "a", ""), json!({"conditions": conditions}));
    assert_eq!(state(&with(json!([{"type": "Succeeded", "status": "False"}]))).phase, Pending);
    assert_eq!(state(&with(json!("Succeeded"))).phase, Unreadable);
}

/// JSON of any shape, made of the words that the kinds look for.
fn any_json() -> impl Strategy<Value = Value> {
    let key = "conditions|type|status|lastTransitionTime|completionTime|endTime|runPolicy|suspend\
        |ttlSecondsAfterFinished|clusterSelector|maxTrialCount|trials|resumePolicy|runSpec|kind";
    let word = "True|Running|Suspended|2020-01-01T00:00:00Z|9999-12-31T23:59:59Z|é|";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        word.prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 24, 4, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Value::from),
            vec((key, inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_job_that_names_no_end_is_kept_whatever_its_form(
        kind in 0..KINDS.len(), spec in any_json(), status in any_json(),
    ) {
        let objects = [with_status(object(KINDS[kind].name, "a", spec), status)];
        prop_assert_eq!(listed(&objects).len(), 1);
        prop_assert_eq!(steps(&objects, "--delete-jobs --delete-experiments"), "");
    }
}

#[test]
fn every_generation_of_labels_names_its_job() {
    let kinds = |labels| makers(&from_value(labels).unwrap()).iter().map(|it| it.kind).join(" ");
    let (name, operator) =
        ("training.kubeflow.org/job-name", "training.kubeflow.org/operator-name");
    let any = "TFJob PyTorchJob XGBoostJob PaddleJob JAXJob MPIJob";
    let table = [
        (json!({name: "a", operator: "pytorchjob-controller"}), "PyTorchJob"),
        (json!({name: "a", operator: "mpi-operator"}), "MPIJob"),
        (json!({name: "a", operator: "mxjob-controller"}), ""),
        (json!({name: "a", "training.kubeflow.org/replica-type": "ps"}), any),
        (json!({name: "a"}), ""),
        (json!({"group-name": "kubeflow.org", "job-name": "a"}), any),
        (json!({"group-name": "kubeflow.org", "tf-job-name": "a"}), "TFJob"),
        (json!({"tf_job_name": "a", "runtime_id": "x"}), "TFJob"),
        (json!({"job-name": "a"}), ""),
        (json!({"jobset.sigs.k8s.io/jobset-name": "a"}), "JobSet"),
        (json!({"ray.io/cluster": "a", "ray.io/node-type": "head"}), "RayCluster"),
        (
            json!({"ray.io/originated-from-crd": "RayJob", "ray.io/originated-from-cr-name": "a"}),
            "RayJob",
        ),
        (
            json!({"ray.io/originated-from-crd": "RayService", "ray.io/originated-from-cr-name": "a"}),
            "",
        ),
    ];
    for (labels, expected) in table {
        assert_eq!(kinds(labels.clone()), expected, "{labels}");
    }
}
