//! `kubectl tfclean` on classic TensorFlow clusters.

use serde_json::json;

use crate::support::api::Api;
use crate::support::objects::*;
use crate::support::{Cluster, kubelet};

/// Makes workers as TensorFlow's own generator does, and waits for their pods.
pub fn stock_cluster(api: &Api, workers: usize) {
    api.create_all((0..workers).flat_map(|index| {
        let (name, labels) = (format!("tf-worker{index}"), json!({"tf-worker": index.to_string()}));
        let resources = json!({"limits": {"cpu": "500m", "memory": "1Gi", "nvidia.com/gpu": "1"}});
        let controller =
            replication_controller(&name, 1).pod_set("/metadata/labels", labels.clone());
        [
            controller.pod_set("/spec/containers/0/resources", resources),
            service(&name).set("/spec/selector", labels),
        ]
    }));
    api.wait_for_ready_pods(workers);
}

#[track_caller]
pub fn assert_empty(api: &Api) {
    for kind in [
        "Pod",
        "Service",
        "ReplicationController",
        "ReplicaSet",
        "Deployment",
        "StatefulSet",
        "Job",
    ] {
        assert_eq!(api.names(kind), [""; 0], "{kind}s are left");
    }
}

fn with_tf_config(workload: Object) -> Object {
    let variable =
        json!({"name": "TF_CONFIG", "value": r#"{"cluster": {"ps": ["private-host:2222"]}}"#});
    workload.pod_set("/spec/containers/0/env/-", variable).pod_annotation(kubelet::KEEP_RUNNING, "")
}

#[test]
fn the_stock_cluster_goes_and_its_neighbours_stay() {
    let cluster = Cluster::shared();
    stock_cluster(&cluster, 2);
    let neighbours = [
        "ctf-scoreboard",
        "tf-controller",
        "tf-job-operator",
        "tf-notebook",
        "tf-serving",
        "tf-worker",
    ];
    cluster.create_all(neighbours.map(|name| deployment(name, 1)));
    cluster.create_all([service("tf-serving"), pod("vpc-tf-runner")]);
    cluster.wait_for_ready_pods(9);

    let plan = cluster.kubectl("tfclean --dry-run").run();
    insta::assert_snapshot!(plan, @r"
    --- stdout
    Plan for context test (https://127.0.0.1:[port]), namespace ns-NNNN

    NAME   KIND      STATE     TASKS   PODS   CPU   MEMORY   ACCELERATORS       AGE
    tf     Classic   Running   2       2      1     2Gi      2 nvidia.com/gpu   [time]

    ACTION   KIND                    NAME              REASON
    delete   Service                 tf-worker0        selects only tf-worker0
    delete   Service                 tf-worker1        selects only tf-worker1
    delete   ReplicationController   tf-worker0        has a generator's labels, in running cluster tf; takes 1 Pod
    delete   ReplicationController   tf-worker1        has a generator's labels, in running cluster tf; takes 1 Pod
    keep     Deployment              tf-controller     it is Terraform's controller; --prefix selects by name
    keep     Deployment              tf-job-operator   it is the TFJob operator; --prefix selects by name
    keep     Deployment              tf-notebook       it is a notebook; --prefix selects by name
    keep     Deployment              tf-serving        it is TensorFlow Serving; --prefix selects by name
    keep     Deployment              tf-worker         nothing shows that it is a TensorFlow task; --prefix selects by name
    keep     Service                 tf-serving        it is TensorFlow Serving; --prefix selects by name
    --- stderr
    Dry run: nothing was changed.
    --- exit 0
    ");
    let output = cluster.kubectl("tfclean --yes").succeeds();

    let last_line = "Deleted 2 Pods, 2 ReplicationControllers, 2 Services. Freed 1 CPU, 2Gi memory, 2 nvidia.com/gpu.";
    assert_eq!(output.stderr.lines().last(), Some(last_line));
    assert_eq!(cluster.names("Deployment"), neighbours);
    assert_eq!(
        (cluster.names("Service"), cluster.names("Pod").len()),
        (vec!["tf-serving".into()], 7)
    );
    let writes = cluster.writes();
    assert_eq!(writes.len(), 4);
    for write in writes {
        assert!(write.body["preconditions"]["uid"].is_string(), "{write}");
        assert_eq!(write.body["propagationPolicy"], "Background");
    }
    cluster.kubectl("tfclean --yes").succeeds().stderr_has("Nothing to remove");
}

#[test]
fn every_kind_of_controller_is_awaited_with_its_pods() {
    let cluster = Cluster::shared();
    let tasks = [
        replication_controller("bert-worker-0", 1),
        replica_set("bert-worker-1", 1),
        deployment("bert-worker-2", 1),
        stateful_set("bert-ps", 1),
        job("bert-chief"),
        pod("bert-evaluator"),
    ];
    cluster.create_all(
        tasks.map(|task| with_tf_config(task).pod_annotation(kubelet::STOP_AFTER, "1s")),
    );
    cluster.create(service("parameters").set("/spec/selector/app", "bert-ps"));
    cluster.wait_for_ready_pods(6);

    cluster.kubectl("tfclean --yes").succeeds().stdout_has("name it, or pass --running");
    assert!(cluster.writes().is_empty());
    cluster.kubectl("tfclean bert --yes -v -o wide").succeeds().never_prints("private-host");

    assert_empty(&cluster);
}

#[test]
fn list_shows_what_scheduled_pods_hold() {
    let cluster = Cluster::shared();
    cluster.kubectl("tfclean list").succeeds().stderr_has("No training workloads");
    stock_cluster(&cluster, 2);
    let pending = pod("mnist-ps-0").set("/spec/nodeSelector", json!({"no": "where"}));
    cluster.create(with_tf_config(pending).pod_set("/spec/containers/0/resources/limits/cpu", "8"));

    let items = cluster.kubectl("tfclean list -o json").succeeds().json()["items"].take();

    assert_eq!([&items[0]["name"], &items[1]["name"]], ["tf", "mnist"]);
    assert_eq!(items[0]["holds"], json!({"cpu": 1, "memory": 2_u64 << 30, "nvidia.com/gpu": 2}));
    assert_eq!(items[1]["holds"], json!({}));
    cluster.kubectl("tfclean list").succeeds().stdout_has("Running").stdout_has("2 nvidia.com/gpu");
}

#[test]
fn a_name_that_matches_nothing_changes_nothing() {
    let cluster = Cluster::shared();
    stock_cluster(&cluster, 1);
    cluster.kubectl("tfclean 240 --yes").run().exits(1).stderr_has("--timeout");
    cluster.kubectl("tfclean tf bert --yes").run().exits(1);
    cluster.kubectl("tfclean bert --yes --ignore-not-found").succeeds();
    assert!(cluster.writes().is_empty());
}

#[test]
fn a_prefix_selects_by_name() {
    let cluster = Cluster::shared();
    cluster.create_all([deployment("exp-a", 1), service("exp-a"), pod("exp-b"), pod("tf-ps0")]);
    cluster.wait_for_ready_pods(3);
    cluster.kubectl("tfclean --prefix exp- --yes").succeeds();
    assert_eq!(cluster.names("Pod"), ["tf-ps0"]);
    assert!(cluster.names("Service").is_empty());
}

#[test]
fn a_sweep_keeps_classic_clusters_unless_told() {
    let cluster = Cluster::exclusive();
    cluster.create(node("only").gpus(8));
    let other = cluster.within("default");
    stock_cluster(&cluster, 1);
    stock_cluster(&other, 1);

    cluster.kubectl("tfclean -A --yes").succeeds().stdout_has("pass --running");
    assert!(cluster.writes().is_empty());
    cluster.kubectl("tfclean -A --running --yes").succeeds();

    assert!(cluster.list_everywhere("Pod").is_empty());
    assert_eq!(other.names("Service"), ["kubernetes"]);
}

#[test]
fn a_dead_node_and_a_finalizer_are_named() {
    let cluster = Cluster::exclusive();
    cluster.create(node("gpu-1").gpus(8));
    stock_cluster(&cluster, 1);
    cluster.create(service("tf-ps0").finalizer("example.test/hold"));
    cluster.kill_node("gpu-1");

    let output = cluster
        .kubectl("tfclean --yes --timeout 12s")
        .run()
        .exits(1)
        .stderr_has("timed out after 12s");

    for cause in [
        "cannot stop: its node gpu-1 is not ready",
        "tf-ps0 is held by the finalizer example.test/hold",
    ] {
        let labels: Vec<_> = output
            .stderr
            .lines()
            .filter(|line| line.contains(cause))
            .filter_map(|line| line.split_once(':'))
            .map(|(label, _)| label)
            .collect();
        assert_eq!((labels.first(), labels.last()), (Some(&"Waiting"), Some(&"Left")), "{output}");
    }
    output.never_prints("Freed");
}

#[test]
fn what_a_task_or_its_service_owns_is_guarded_and_backed_up() {
    let cluster = Cluster::shared();
    stock_cluster(&cluster, 2);
    let controller = |name| cluster.get("ReplicationController", name);
    let marked = |object: Object| object.annotation("teardown/keep", "true");
    let notes = config_map("notes").owned_by(&controller("tf-worker1"));
    cluster.create_all([
        marked(config_map("results")).owned_by(&controller("tf-worker0")),
        marked(secret("key")).owned_by(&cluster.get("Service", "tf-worker1")),
        notes.set("/metadata/ownerReferences/0/controller", false),
    ]);

    let report = cluster.kubectl("tfclean --yes -o json").succeeds().json();

    assert_eq!(cluster.names("ReplicationController"), ["tf-worker0"]);
    assert_eq!(cluster.names("Service"), ["tf-worker0", "tf-worker1"]);
    assert!(!cluster.exists("ConfigMap", "notes"));
    let backup = format!("{}/objects.yaml", report["backup"].as_str().unwrap());
    assert!(std::fs::read_to_string(backup).unwrap().contains("name: notes"));
}
