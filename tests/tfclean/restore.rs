//! `kubectl tfclean restore` runs no finished job again.

use itertools::Itertools;
use serde_json::json;

use super::fixtures::*;
use crate::support::objects::*;

#[test]
fn a_ray_cluster_comes_back_to_its_job_and_the_submitter_does_not() {
    let cluster = training_cluster();
    let job = finished_ray_job(&cluster, "fit");
    active_batch_job(&cluster, &job, "submitter");
    let clusters = cluster.names("RayCluster");
    cluster.kubectl("tfclean --yes").succeeds();
    assert!(cluster.list("RayCluster").is_empty() && cluster.list("Job").is_empty());

    cluster.kubectl("tfclean restore --yes").succeeds().stdout_has("it is for RayJob fit to run");

    assert_eq!((cluster.names("RayCluster"), cluster.names("Job")), (clusters, vec![]));
    assert_eq!(
        cluster.list("RayCluster")[0]["metadata"]["ownerReferences"],
        json!([owner_reference(&job)])
    );
}

#[test]
fn a_running_job_starts_afresh_and_a_finished_one_stays_in_the_backup() {
    let cluster = training_cluster();
    with_replicas(&cluster, in_state("TFJob", "running", "Running"));
    with_replicas(&cluster, in_state("TFJob", "done", "Succeeded"));
    cluster.kubectl("tfclean running done --running --delete-jobs --yes").succeeds();

    let output = cluster.kubectl("tfclean restore --yes").succeeds();

    output
        .stderr_has("what was running starts afresh: TFJob")
        .stdout_has("it had finished and would run again");
    assert_eq!((cluster.names("TFJob"), cluster.names("Pod")), (vec!["running".into()], vec![]));
}

#[test]
fn a_job_that_was_suspended_for_its_finished_owner_is_not_resumed() {
    let cluster = training_cluster();
    half_finished_batch_job(&cluster);
    cluster.kubectl("tfclean --yes").succeeds().stdout_has("suspend");

    cluster.kubectl("tfclean restore --yes").succeeds().stdout_has("it would run again");

    assert_eq!(cluster.get("Job", "a-node")["spec"]["suspend"], true);
}

#[test]
fn a_jobs_parts_stay_in_a_backup_that_records_no_owners() {
    let cluster = training_cluster();
    let of_ray_job = |part: Object| {
        part.label("ray.io/originated-from-crd", "RayJob")
            .label("ray.io/originated-from-cr-name", "fit")
    };
    let saved =
        [of_ray_job(job("fit")), of_ray_job(custom("RayCluster", "fit")), service("tf-ps0")];
    let documents = saved.map(|it| format!("---\n{}\n", *it.namespace(cluster.namespace())));
    cluster.home().write("old/objects.yaml", documents.iter().join(""));

    cluster.kubectl("tfclean restore old --yes").succeeds().stdout_has("it is part of the job fit");

    assert_eq!(writes(&cluster), ["create services/tf-ps0", "patch services/tf-ps0"]);
}
