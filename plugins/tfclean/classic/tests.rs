//! The rules for classic clusters, on the pure planner.

use clap::Parser;
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Service;
use serde_json::{Value, json};
use teardown::object::{Object, Resource};
use teardown::plan::Plan;

use crate::args::Args;
use crate::survey::{Selecting, Snapshot, Workload, workload_kinds};

fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"kind": kind, "metadata": {"name": name, "namespace": "ml", "uid": format!("{kind}/{name}")}, "spec": spec})
}

fn controller(name: &str, labels: Value) -> Value {
    object("ReplicationController", name, json!({"template": {"metadata": {"labels": labels}}}))
}

fn service(name: &str, selector: Value) -> Value {
    object("Service", name, json!({"selector": selector}))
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

fn with(mut object: Value, field: &str, value: Value) -> Value {
    object["metadata"][field] = value;
    object
}

/// A task of the ecosystem generator, with its Service.
fn ecosystem(cluster: &str) -> Vec<Value> {
    let (name, labels) =
        (format!("{cluster}-ps-0"), json!({"name": cluster, "job": "ps", "task": "0"}));
    vec![controller(&name, labels.clone()), service(&name, labels)]
}

fn try_plan(objects: &[Value], arguments: &str) -> anyhow::Result<Plan> {
    let args = Args::try_parse_from(["tfclean"].into_iter().chain(arguments.split_whitespace()))?;
    let namespace = (!args.scope.all_namespaces).then(|| "ml".into());
    let mut snapshot =
        Snapshot { namespace, listed: workload_kinds().into(), ..Snapshot::default() };
    for value in objects {
        match workload_kinds().into_iter().find(|resource| value["kind"] == resource.kind) {
            Some(resource) => {
                snapshot.workloads.push(Workload::of(Object::from_value(resource, value)?)?)
            }
            None => snapshot
                .services
                .push(Selecting::of(Object::from_value(Resource::of::<Service>(), value)?)?),
        }
    }
    crate::plan::plan(&snapshot, &args.selection, Timestamp::UNIX_EPOCH)
}

fn plan(objects: &[Value], arguments: &str) -> Plan {
    try_plan(objects, arguments).expect("a plan")
}

/// Each as the first letter of its kind and its name.
fn deleted(objects: &[Value], arguments: &str) -> String {
    plan(objects, arguments)
        .steps()
        .map(|step| format!("{}:{}", &step.subject.kind[..1], step.subject.name))
        .join(" ")
}

fn kept(objects: &[Value], arguments: &str) -> Vec<String> {
    plan(objects, arguments).kept.into_iter().map(|kept| kept.reason).collect()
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
        "it selects ReplicationController ml/tf-ps0, which stays",
        "it would take along Pod ml/tf-ps0-x, which is marked teardown/keep",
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
        json!({"meta.helm.sh/release-name": "lab"}),
    );
    let objects = [pod_of("Workflow", "nightly", json!({"tf-ps": "1"})), helm];
    assert_eq!(
        kept(&objects, "--running"),
        ["it belongs to Workflow nightly", "Helm release lab would make it again"]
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
