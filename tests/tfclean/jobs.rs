//! What goes of each kind of job, and what stays.

use serde_json::json;

use super::fixtures::*;
use crate::support::api::has_condition;
use crate::support::objects::*;
use crate::support::{Cluster, kubelet};

const NONE: [&str; 0] = [];

#[test]
fn a_finished_job_gives_up_its_parameter_server_and_keeps_the_rest() {
    let cluster = training_cluster();
    let job = with_replicas(&cluster, in_state("TFJob", "mnist", "Succeeded"));
    cluster.create(custom("PodGroup", "mnist").owned_by(&job));

    insta::assert_snapshot!(cluster.kubectl("tfclean --dry-run").run(), @"
    --- stdout
    Plan for context test (https://127.0.0.1:[port]), namespace ns-NNNN

    NAME    KIND    STATE       FINISHED   PODS   CPU   MEMORY   ACCELERATORS       AGE
    mnist   TFJob   Succeeded   [time]   1      1     1Gi      1 nvidia.com/gpu   [time]

    ACTION   KIND       NAME           REASON
    delete   Pod        mnist-ps       TFJob mnist has succeeded
    delete   Service    mnist-ps       TFJob mnist has succeeded
    delete   Service    mnist-worker   TFJob mnist has succeeded
    delete   PodGroup   mnist          TFJob mnist has succeeded
    keep     TFJob      mnist          it has succeeded; --delete-jobs deletes it
    --- stderr
    Dry run: nothing was changed.
    --- exit 0
    ");
    let output = cluster.kubectl("tfclean --yes").succeeds();

    output.stderr_has(
        "Deleted 1 Pod, 1 PodGroup, 2 Services. Freed 1 CPU, 1Gi memory, 1 nvidia.com/gpu.",
    );
    assert_eq!(cluster.names("Pod"), ["mnist-worker"]);
    assert_eq!([cluster.names("Service"), cluster.names("PodGroup")].concat(), NONE);
    assert_eq!(cluster.get("TFJob", "mnist"), job);
    cluster.kubectl("tfclean --yes").succeeds().stderr_has("Nothing to remove");
}

#[test]
fn every_kubeflow_kind_is_found_in_its_own_version() {
    let cluster = training_cluster();
    let kinds = ["TFJob", "PyTorchJob", "XGBoostJob", "PaddleJob", "JAXJob", "MPIJob"];
    for kind in kinds {
        with_replicas(&cluster, in_state(kind, &kind.to_lowercase(), "Succeeded"));
    }

    cluster.kubectl("tfclean --delete-jobs --older-than 2d --yes").succeeds();

    for kind in kinds.into_iter().chain(["Pod", "Service"]) {
        assert_eq!(cluster.names(kind), NONE);
    }
}

#[test]
fn list_counts_real_pods_and_puts_waste_first() {
    let cluster = training_cluster();
    let none_active = json!({"Worker": {"active": 0, "succeeded": 3}});
    let done =
        in_state("PyTorchJob", "bert", "Succeeded").set("/status/replicaStatuses", none_active);
    let (done, busy) = (cluster.create(done), cluster.create(in_state("TFJob", "busy", "Running")));
    cluster.create_all(["a", "b", "c"].into_iter().flat_map(|it| replica(&done, it, "Running")));
    cluster
        .create_all(["a", "b", "c", "d"].into_iter().flat_map(|it| replica(&busy, it, "Running")));
    let queued = custom("JobSet", "next").set("/spec/suspend", true);
    cluster.create(queued.label("kueue.x-k8s.io/queue-name", "gpus"));

    insta::assert_snapshot!(cluster.kubectl("tfclean list").run(), @"
    --- stdout
    NAME   KIND         STATE       FINISHED   PODS   CPU   MEMORY   ACCELERATORS       AGE
    bert   PyTorchJob   Succeeded   [time]   3      3     3Gi      3 nvidia.com/gpu   [time]
    busy   TFJob        Running     <none>     4      4     4Gi      4 nvidia.com/gpu   [time]
    next   JobSet       Queued      <none>     0      0     0        0                  [time]
    --- exit 0
    ");
    cluster.kubectl("tfclean --yes").succeeds().stderr_has("3 nvidia.com/gpu");
    assert_eq!(listed(&cluster, "bert")["livePods"], 0);
}

#[test]
fn a_failure_with_no_completion_time_ages_from_its_condition() {
    let cluster = training_cluster();
    with_replicas(&cluster, in_state("MPIJob", "evicted", "Failed"));

    let young = cluster.kubectl("tfclean --older-than 1h --failed-older-than 7d --yes").succeeds();
    young.prints("it finished less than 7d ago");
    assert_eq!(writes(&cluster), NONE);

    cluster.kubectl("tfclean --older-than 2d --yes").succeeds();
    assert_eq!(cluster.names("Pod"), ["evicted-worker"]);
}

#[test]
fn a_running_evaluator_is_spared() {
    let cluster = training_cluster();
    let job = with_replicas(&cluster, in_state("TFJob", "a", "Succeeded"));
    cluster.create_all(replica(&job, "evaluator", "Running"));

    cluster.kubectl("tfclean --yes").succeeds().prints("it is an evaluator at work");

    assert_eq!(cluster.names("Pod"), ["a-evaluator", "a-worker"]);
    assert_eq!(cluster.names("Service"), ["a-evaluator"]);
}

#[test]
fn an_unfinished_job_is_untouched_until_it_is_named_and_then_goes_whole() {
    let cluster = training_cluster();
    // Its pods are named like those of a stock classic cluster.
    with_replicas(&cluster, in_state("TFJob", "tf", "Running"));

    cluster.kubectl("tfclean --running --delete-jobs --yes").succeeds().prints("it is running");
    cluster.kubectl("tfclean tfjob/tf --yes").run().exits(3).stderr_has("pass --running");
    assert_eq!(writes(&cluster), NONE);

    let output = cluster.kubectl("tfclean tfjob/tf --running --yes -o json").succeeds();
    assert_eq!(writes(&cluster), ["delete tfjobs/tf"]);
    assert_eq!(cluster.names("Pod"), NONE);
    assert!(backed_up(&output, "objects.yaml").unwrap().contains("kind: TFJob"));
}

#[test]
fn a_job_past_its_ttl_is_flagged_and_its_name_is_free_once_it_is_deleted() {
    let cluster = training_cluster();
    let job =
        in_state("MPIJob", "a", "Succeeded").set("/spec/runPolicy/ttlSecondsAfterFinished", 60);
    let created = cluster.create(job.clone());
    let slow = |it: Object| it.annotation(kubelet::STOP_AFTER, "1s");
    cluster.create_all(replica(&created, "worker", "Running").map(slow));
    assert_eq!(listed(&cluster, "a")["note"], "overdue: its TTL of 1m has passed");

    let output = cluster.kubectl("tfclean --delete-jobs --older-than 1d --yes -o json").succeeds();

    let again = cluster.create(job);
    cluster.create_all(replica(&again, "worker", "Running"));
    assert!(backed_up(&output, "finished.yaml").unwrap().contains("type: Succeeded"));
    assert_eq!(backed_up(&output, "objects.yaml"), None);
}

#[test]
fn a_train_job_is_released_and_deleted_without_deleting_its_job_set() {
    let cluster = training_cluster();
    let top = cluster.create(in_state("TrainJob", "llm", "Complete"));
    let set = cluster.create(in_state("JobSet", "llm", "Completed").owned_by(&top));
    cluster.create(custom("PodGroup", "llm").owned_by(&top).status(json!({"phase": "Inqueue"})));
    active_batch_job(&cluster, &set, "llm-node");

    cluster.kubectl("tfclean --yes").succeeds();
    assert_eq!(writes(&cluster), ["delete jobs/llm-node", "delete podgroups/llm"]);
    // A batch Job would orphan its pods unless the delete names a policy.
    assert_eq!(cluster.names("Pod"), NONE);

    cluster.forget_requests();
    cluster.kubectl("tfclean jobset/llm --delete-jobs --yes").succeeds();
    assert_eq!(writes(&cluster), ["delete trainjobs/llm"]);
    assert_eq!(cluster.names("JobSet"), NONE);
}

#[test]
fn a_batch_job_loses_its_live_pods_and_keeps_its_finished_ones() {
    let cluster = training_cluster();
    let done = half_finished_batch_job(&cluster);

    cluster.kubectl("tfclean --yes").succeeds();

    assert_eq!(writes(&cluster), ["patch jobs/a-node"]);
    assert_eq!(cluster.names("Pod"), [done]);
}

#[test]
fn a_ray_jobs_own_cluster_goes_and_a_shared_one_stays() {
    let cluster = training_cluster();
    let own = finished_ray_job(&cluster, "own");
    cluster.create(job("own").owned_by(&own));
    cluster.wait_for("Job", "own", |job| has_condition(job, "Complete"));
    finished_ray_job(&cluster, "lent");
    cluster.create_all([custom("RayCluster", "team"), borrower("guest", "lent-cluster")]);
    cluster.create(borrower("done", "team").status(json!({"jobDeploymentStatus": "Complete"})));

    cluster.kubectl("tfclean --yes").succeeds().prints("selected by RayJob guest");

    assert_eq!(writes(&cluster), ["delete rayclusters/own-cluster"]);
    assert!(!cluster.exists("Pod", "own-head") && cluster.exists("Job", "own"));
}

#[test]
fn stuck_jobs_are_reported_and_left_running() {
    let cluster = training_cluster();
    let meshed = cluster.create(in_state("PyTorchJob", "meshed", "Running"));
    let container = |name, state| json!({"name": name, "image": "localhost/a", "state": state});
    let states = [
        container("main", json!({"terminated": {"exitCode": 0}})),
        container("istio-proxy", json!({"running": {}})),
    ];
    let [pod, _] = replica(&meshed, "master", "Running");
    let pod = pod.set("/spec/containers/-", json!({"name": "istio-proxy", "image": "localhost/a"}));
    cluster.create(pod.set("/status/containerStatuses", json!(states)));
    let headless = cluster.create(borrower("headless", "lost"));
    cluster.create(job("headless").owned_by(&headless));
    cluster.wait_for("Job", "headless", |job| has_condition(job, "Complete"));

    let output = cluster.kubectl("tfclean --delete-jobs --yes").succeeds();

    output
        .prints("only a sidecar still runs in pod meshed-master")
        .prints("its submitter has ended");
    assert_eq!(writes(&cluster), NONE);
    cluster.kubectl("tfclean meshed --running --yes").succeeds();
    assert!(!cluster.exists("Pod", "meshed-master"));
}

#[test]
fn a_volume_or_a_marked_dependent_keeps_its_job() {
    let cluster = training_cluster();
    let jobs = cluster.create_all(["data", "marked"].map(|it| in_state("JobSet", it, "Completed")));
    cluster.create(claim("checkpoints").owned_by(&jobs[0]));
    cluster.create(config_map("results").label("teardown/keep", "true").owned_by(&jobs[1]));

    let output = cluster.kubectl("tfclean --delete-jobs --yes").succeeds();
    output
        .prints("checkpoints, which holds data; pass --delete-data")
        .prints("results, which is marked");
    assert_eq!(writes(&cluster), NONE);

    cluster.kubectl("tfclean --delete-jobs --delete-data --yes").succeeds();
    assert_eq!(cluster.names("JobSet"), ["marked"]);
    assert_eq!(cluster.names("PersistentVolumeClaim"), NONE);
}

#[test]
fn orphans_go_even_where_their_kind_is_no_longer_installed() {
    let cluster = Cluster::shared();
    let gone = custom("TFJob", "old").set("/metadata/uid", "gone");
    cluster.create_all(
        [replica(&gone, "ps", "Running"), loose_replica(&gone, "chief", "Running")].concat(),
    );
    cluster.create(pod_in("Running", "report").label("job-name", "old"));
    assert_eq!(listed(&cluster, "old")["livePods"], 2);

    cluster.kubectl("tfclean --yes").succeeds().prints("TFJob old is gone");

    assert_eq!([cluster.names("Pod"), cluster.names("Service")].concat(), ["report"]);
}

#[test]
fn a_parameter_server_with_no_operator_goes_only_on_request() {
    let cluster = training_cluster();
    let labels = json!({"name": "mnist", "job": "ps", "task": "0"});
    let task = replica_set("mnist-ps-0", 1).set("/spec/selector/matchLabels", labels.clone());
    let front = service("mnist-ps-0").set("/spec/selector", labels.clone());
    cluster.create_all([task.pod_set("/metadata/labels", labels), front]);
    cluster.wait_for_ready_pods(1);

    cluster
        .kubectl("tfclean --older-than 0 --yes")
        .succeeds()
        .prints("a sweep takes only finished");
    assert_eq!(writes(&cluster), NONE);

    cluster.kubectl("tfclean mnist --yes").succeeds();
    assert_eq!([cluster.names("Pod"), cluster.names("Service")].concat(), NONE);
}

#[test]
fn a_plan_over_the_cap_or_a_server_dry_run_changes_nothing() {
    let cluster = training_cluster();
    with_replicas(&cluster, in_state("TFJob", "a", "Failed"));

    let refused = cluster.kubectl("tfclean --max-deletions 2 --yes").run().exits(3);
    refused.stderr_has("the plan has 3 deletions, and --max-deletions allows 2");
    cluster.kubectl("tfclean --max-deletions 3 --dry-run=server").succeeds();

    assert_eq!(cluster.requests().iter().filter(|it| it.is_dry_run()).count(), 3);
    assert_eq!(writes(&cluster), NONE);
}

#[test]
fn the_number_of_reads_does_not_grow_with_the_jobs() {
    let reads = |jobs: usize| {
        let cluster = training_cluster();
        for index in 0..jobs {
            with_replicas(&cluster, in_state("TFJob", &format!("job{index}"), "Failed"));
        }
        cluster.kubectl("tfclean --dry-run").succeeds();
        cluster.requests().len()
    };
    assert_eq!(reads(1), reads(12));
}

#[test]
fn a_marked_secret_keeps_its_ray_cluster() {
    let cluster = training_cluster();
    finished_ray_job(&cluster, "a");
    let owner = cluster.get("RayCluster", "a-cluster");
    cluster.create(secret("token").label("teardown/keep", "true").owned_by(&owner));

    cluster.kubectl("tfclean --yes").succeeds().prints("token, which is marked");

    assert_eq!(writes(&cluster), NONE);
}
