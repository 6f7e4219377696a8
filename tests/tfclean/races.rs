//! The cluster changes between the plan and the run.

use std::sync::Once;

use serde_json::json;

use super::fixtures::*;
use crate::support::Cluster;
use crate::support::api::Api;
use crate::support::output::Output;
use crate::support::relay::Fault;

/// Makes `change` once the plan is made: its rights are checked next. Nothing may then be written.
pub fn skipped_after(
    cluster: &Cluster,
    arguments: &str,
    change: impl Fn(&Api) + Send + Sync + 'static,
) -> Output {
    let (api, once) = (cluster.api(), Once::new());
    let relay = cluster.relay(move |request| {
        if request.is("POST", "selfsubjectaccessreviews") {
            once.call_once(|| change(&api));
        }
        Fault::Pass
    });
    let output = cluster.kubectl(arguments).arg("--yes").via(&relay).succeeds();
    assert_eq!(writes(cluster), [""; 0], "{output:?}");
    output
}

#[test]
fn a_job_that_restarts_is_skipped_at_either_level() {
    for arguments in ["tfclean", "tfclean --delete-jobs"] {
        let cluster = training_cluster();
        with_replicas(&cluster, in_state("TFJob", "a", "Succeeded"));

        let output = skipped_after(&cluster, arguments, |api| {
            api.patch_status("TFJob", "a", since_two_days("Restarting"));
        });

        output.stderr_has("is restarting now");
    }
}

#[test]
fn a_job_that_gets_the_keep_mark_keeps_its_pods() {
    let cluster = training_cluster();
    with_replicas(&cluster, in_state("TFJob", "a", "Succeeded"));

    let output = skipped_after(&cluster, "tfclean", |api| {
        api.patch("TFJob", "a", json!({"metadata": {"labels": {"teardown/keep": "true"}}}));
    });

    output.stderr_has("is marked teardown/keep");
}

#[test]
fn orphans_whose_job_turns_up_are_skipped() {
    let cluster = training_cluster();
    cluster.create_all(loose_replica(&custom("TFJob", "a"), "ps", "Running"));

    let output = skipped_after(&cluster, "tfclean", |api| drop(api.create(custom("TFJob", "a"))));

    output.stderr_has("exists now");
}

#[test]
fn a_ray_cluster_that_a_new_job_selects_is_skipped() {
    let cluster = training_cluster();
    finished_ray_job(&cluster, "a");

    let output =
        skipped_after(&cluster, "tfclean", |api| drop(api.create(borrower("b", "a-cluster"))));

    output.stderr_has("has selected RayCluster");
}

#[test]
fn a_job_that_gains_a_volume_is_skipped() {
    let cluster = training_cluster();
    let job = cluster.create(in_state("JobSet", "a", "Completed"));

    let output = skipped_after(&cluster, "tfclean --delete-jobs", move |api| {
        api.create(claim("data").owned_by(&job));
    });

    output.stderr_has("would take along PersistentVolumeClaim").stderr_has("which holds data");
}

#[test]
fn a_rerun_waits_for_the_pods_of_a_job_that_is_gone() {
    let cluster = training_cluster();
    let job = cluster.create(in_state("TFJob", "a", "Succeeded"));
    let [pod, _] = replica(&job, "ps", "Running");
    cluster.create(pod.finalizer("example.com/hold"));
    let command = cluster.kubectl("tfclean a --delete-jobs --yes");
    command.clone().spawn().expect("finalizer example.com/hold").kill();
    assert!(!cluster.exists("TFJob", "a"));

    let mut rerun = command.spawn();
    rerun.expect("finalizer example.com/hold");
    cluster.patch("Pod", "a-ps", json!({"metadata": {"finalizers": null}}));

    rerun.wait().success();
}
