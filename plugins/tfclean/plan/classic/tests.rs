//! The rules for classic clusters, on the pure planner.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::fixtures::*;

fn controller(name: &str, labels: Value) -> Value {
    object("ReplicationController", name, json!({"template": {"metadata": {"labels": labels}}}))
}

fn pod_of(kind: &str, owner: &str, labels: Value) -> Value {
    let reference = json!([{"apiVersion": "v1", "kind": kind, "name": owner, "uid": format!("{kind}/{owner}"), "controller": true}]);
    with(
        with(
            object("Pod", &format!("{owner}-x"), json!({"containers": []})),
            "ownerReferences",
            reference,
        ),
        "labels",
        labels,
    )
}

/// A task of the ecosystem generator, with its Service.
fn ecosystem(cluster: &str) -> Vec<Value> {
    let (name, labels) =
        (format!("{cluster}-ps-0"), json!({"name": cluster, "job": "ps", "task": "0"}));
    vec![controller(&name, labels.clone()), service(&name, labels)]
}

#[test]
fn only_the_stock_cluster_goes_unasked() {
    let objects = [vec![controller("tf-ps0", json!({}))], ecosystem("mnist")].concat();
    assert_eq!(deleted(&objects, ""), "R:tf-ps0");
    assert_eq!(deleted(&objects, "mnist"), "S:mnist-ps-0 R:mnist-ps-0");
    assert_eq!(deleted(&objects, "--running"), "S:mnist-ps-0 R:mnist-ps-0 R:tf-ps0");
    assert_eq!(deleted(&objects, "-A"), "");
    assert_eq!(deleted(&objects, "-A --prefix tf-"), "");
    assert_eq!(deleted(&objects, "-A --running"), deleted(&objects, "--running"));
}

#[test]
fn a_service_goes_before_its_controller() {
    let plan = plan(&ecosystem("mnist"), "mnist");
    let (service, controller) = plan.graph().map(|(id, _)| id).collect_tuple().unwrap();
    assert!(plan.precedes(service, controller));
}

#[test]
fn a_service_with_a_finalizer_goes_with_its_controller() {
    let mut objects = ecosystem("mnist");
    objects[1]["metadata"]["finalizers"] = json!(["service.kubernetes.io/load-balancer-cleanup"]);
    let plan = plan(&objects, "mnist");
    let (service, controller) = plan.graph().map(|(id, _)| id).collect_tuple().unwrap();
    assert!(!plan.precedes(service, controller));
}

#[test]
fn a_service_that_also_selects_something_else_stays() {
    let shared = || json!({"team": "vision"});
    let objects =
        [controller("tf-ps0", shared()), controller("web", shared()), service("tf-ps0", shared())];
    assert_eq!(deleted(&objects, ""), "R:tf-ps0");
    assert_eq!(
        kept(&objects, ""),
        ["it selects ReplicationController ml/web, which is no TensorFlow task"]
    );
    assert_eq!(deleted(&objects[1..], "--running"), "", "a task's name alone is not enough");
}

#[test]
fn a_service_whose_pods_are_gone_still_counts() {
    let objects = [
        service("tf-worker3", json!({"a": "b"})),
        ecosystem("mnist").remove(1),
        service("db", json!({"a": "b"})),
    ];
    assert_eq!(deleted(&objects, "--running"), "S:mnist-ps-0 S:tf-worker3");
}

#[test]
fn stock_clusters_whose_services_overlap_are_told_apart() {
    let task = |prefix: &str| {
        let name = format!("{prefix}-ps0");
        [
            controller(&name, json!({"tf-ps": "0", "name-prefix": prefix})),
            service(&name, json!({"tf-ps": "0"})),
        ]
    };
    let objects =
        [&task("a")[..], &task("b"), &[service("any-ps", json!({"tf-ps": "0"}))]].concat();
    assert_eq!(deleted(&objects, "a"), "S:a-ps0 R:a-ps0");
    assert_eq!(deleted(&objects, "b"), "S:b-ps0 R:b-ps0");
    assert!(deleted(&objects, "a b").contains("S:any-ps"));
}

#[test]
fn a_marked_pod_protects_its_controller_and_its_service() {
    let labels = || json!({"tf-ps": "0"});
    let pod = with(
        pod_of("ReplicationController", "tf-ps0", labels()),
        "annotations",
        json!({"teardown/keep": "true"}),
    );
    let objects = [controller("tf-ps0", labels()), pod, service("tf-ps0", labels())];
    let reasons = [
        "it would take along Pod ml/tf-ps0-x, which is marked teardown/keep",
        "it selects ReplicationController ml/tf-ps0, which stays",
    ];
    assert_eq!(kept(&objects, ""), reasons);
    assert_eq!(deleted(&objects, "--prefix tf-ps"), "S:tf-ps0");
    assert_eq!(plan(&objects, "tf").blockers[0].message, "all of cluster ml/tf is kept");
}

#[test]
fn what_something_else_would_make_again_stays() {
    let helm = with(
        controller("tf-ps0", json!({})),
        "annotations",
        json!({"meta.helm.sh/release-name": "study"}),
    );
    let objects = [pod_of("Workflow", "nightly", json!({"tf-ps": "1"})), helm];
    assert_eq!(
        kept(&objects, "--running"),
        ["it belongs to Workflow nightly", "Helm release study would make it again"]
    );
    assert_eq!(deleted(&objects, "--running"), "");
}

#[test]
fn a_pod_that_outlived_its_controller_is_found_again() {
    assert_eq!(
        deleted(&[pod_of("ReplicationController", "tf-ps0", json!({}))], "tf"),
        "P:tf-ps0-x"
    );
}

#[test]
fn a_selector_picks_tasks_by_their_pods_labels() {
    let objects = [ecosystem("a"), ecosystem("b")].concat();
    assert_eq!(deleted(&objects, "--running -l name=a"), "S:a-ps-0 R:a-ps-0");
    assert_eq!(deleted(&objects, "--running -l name!=a"), "S:b-ps-0 R:b-ps-0");
}

#[test]
fn a_prefix_replaces_the_evidence() {
    let api = with(service("kubernetes", json!(null)), "namespace", json!("default"));
    let objects = [
        controller("k-train", json!({})),
        controller("tf-ps0", json!({})),
        service("k-train", json!({})),
        api,
    ];
    assert_eq!(deleted(&objects, "--prefix k"), "S:k-train R:k-train");
}

#[test]
fn a_name_that_matches_nothing_gets_a_hint() {
    let hint = |name| {
        teardown::error::Notice::of(&try_plan(&ecosystem("mnist"), name).err().unwrap()).hint
    };
    assert_eq!(hint("240"), "to limit the wait, pass --timeout 240s");
    assert_eq!(hint("mnsit"), "did you mean mnist?");
    assert_eq!(deleted(&ecosystem("mnist"), "bert --ignore-not-found"), "");
}

#[test]
fn an_age_makes_a_sweep_and_spares_a_young_cluster() {
    let objects = [controller("tf-ps0", json!({}))];
    for sweep in ["--older-than 1h", "--failed-older-than 1h"] {
        assert_eq!(kept(&objects, sweep), ["a sweep takes only finished work; pass --running"]);
    }
    assert_eq!(deleted(&objects, "--older-than 1h --running"), "R:tf-ps0");
    assert_eq!(kept(&objects, "--older-than 60d --running"), ["it was created less than 60d ago"]);
}

#[test]
fn a_task_that_would_take_a_volume_along_stays() {
    let policy = json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}});
    let set = object("StatefulSet", "tf-ps0", policy);
    let objects = [owned(&set, object("PersistentVolumeClaim", "checkpoints", json!({}))), set];
    assert_eq!(deleted(&objects, ""), "");
    assert_eq!(deleted(&objects[1..], "!PersistentVolumeClaim"), "");
    assert_eq!(deleted(&objects, "--delete-data"), "S:tf-ps0");
    assert!(plan(&objects, "--delete-data").irreversible);
}

#[test]
fn a_service_with_no_pods_stays_while_a_kind_of_controller_is_unseen() {
    let objects = [service("tf-worker3", json!({"a": "b"}))];
    assert_eq!(deleted(&objects, "!Deployment"), "");
    assert_eq!(deleted(&objects, "!Deployment --prefix tf-"), "S:tf-worker3");
}

#[test]
fn the_logs_of_a_task_that_failed_are_saved() {
    let with_end = |end| {
        let task = job("Job", "tf-worker0", end);
        deleted(&[owned(&task, pod("x", "Failed")), task], "")
    };
    assert_eq!(["Failed", "Complete"].map(with_end), ["L:x J:tf-worker0", "J:tf-worker0"]);
}
