//! Objects and helpers for testing the pure planner.

use clap::Parser;
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use proptest::test_runner::{Config as ProptestConfig, RngSeed};
use serde_json::{Value, json};
use teardown::Plan;
use teardown::cluster::{Discovery, Query, Served};
use teardown::inventory::{Catalog, Cause, Gap, Inventory};
use teardown::object::{Object, Resource};

use crate::args::Args;
use crate::model::inventory::PARTS;
use crate::model::kinds::KINDS;
use crate::model::{Options, TrainingInventory, WORKLOAD_KINDS};
use crate::plan::Found;
use crate::plan::entry::Entry;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() }
}

pub fn hours_ago(hours: i64) -> Timestamp {
    NOW - SignedDuration::from_hours(hours)
}

fn resource(kind: &str) -> Resource {
    let custom = KINDS.iter().map(|kind| (kind.group, kind.name)).chain(PARTS);
    let group = custom.filter(|(_, name)| *name == kind).map(|(group, _)| group).next();
    let built_in = WORKLOAD_KINDS.iter().find(|resource| resource.kind == kind).cloned();
    built_in.unwrap_or_else(|| {
        Resource::new(group.unwrap_or_default(), "v1", kind, &format!("{kind}s").to_lowercase())
    })
}

/// Thirty days old, in namespace `ml`.
pub fn object(kind: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "ml", "uid": format!("{kind}/{name}"), "creationTimestamp": hours_ago(720)});
    json!({"apiVersion": resource(kind).api_version(), "kind": kind, "metadata": metadata, "spec": spec})
}

pub fn parsed(value: &Value) -> Object {
    Object::from_value(resource(value["kind"].as_str().expect("a kind")), value).expect("an object")
}

/// Sets a field of the metadata.
pub fn with(mut object: Value, field: &str, value: Value) -> Value {
    object["metadata"][field] = value;
    object
}

pub fn with_status(mut object: Value, status: Value) -> Value {
    object["status"] = status;
    object
}

pub fn marked(object: Value) -> Value {
    with(object, "annotations", json!({"teardown/keep": "true"}))
}

pub fn owned(owner: &Value, object: Value) -> Value {
    let (kind, metadata) = (&owner["kind"], &owner["metadata"]);
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": kind, "name": metadata["name"], "uid": metadata["uid"], "controller": true});
    with(object, "ownerReferences", json!([reference]))
}

pub fn service(name: &str, selector: Value) -> Value {
    object("Service", name, json!({"selector": selector}))
}

/// On a node, with one GPU.
pub fn pod(name: &str, phase: &str) -> Value {
    let container = json!({"name": "main", "resources": {"limits": {"nvidia.com/gpu": "1"}}});
    let pod = object("Pod", name, json!({"nodeName": "a", "containers": [container]}));
    with_status(pod, json!({"phase": phase}))
}

/// A status in which each of the space-separated conditions has been true for two hours.
pub fn conditions(types: &str) -> Value {
    let condition = |it| json!({"type": it, "status": "True", "lastTransitionTime": hours_ago(2)});
    json!({"conditions": types.split_whitespace().map(condition).collect_vec()})
}

pub fn job(kind: &str, name: &str, types: &str) -> Value {
    with_status(object(kind, name, json!({})), conditions(types))
}

/// Among the arguments, `!JobKind` stands for a kind that the user may not list.
fn survey(objects: &[Value], arguments: &str) -> anyhow::Result<(TrainingInventory, Options)> {
    let (unseen, words): (Vec<_>, Vec<_>) =
        arguments.split_whitespace().partition(|word| word.starts_with('!'));
    let args = Args::try_parse_from(["tfclean"].into_iter().chain(words))?;
    let unseen = unseen.iter().map(|word| resource(&word[1..])).collect_vec();
    let custom = KINDS.iter().map(|kind| kind.name).chain(PARTS.map(|(_, kind)| kind));
    let kinds = custom.chain(["Service"]).unique().map(resource).chain(WORKLOAD_KINDS.clone());
    let served = kinds.map(|resource| Served {
        resource,
        namespaced: true,
        verbs: vec!["list".into(), "delete".into()],
    });
    let catalog =
        Catalog::new(Discovery { served: served.collect(), ..Discovery::default() }.into());
    let seen = objects.iter().map(parsed).filter(|object| !unseen.contains(&object.resource));
    let mut all = Inventory::complete(catalog, seen)?;
    for kind in unseen {
        all.record(Query::new(kind.clone(), None), Some(Gap::new(&kind, None, Cause::Forbidden)));
    }
    let namespace = if args.scope.all_namespaces { None } else { Some("ml") };
    Ok((TrainingInventory::new(all, namespace), args.options()?))
}

pub fn try_plan(objects: &[Value], arguments: &str) -> anyhow::Result<Plan> {
    let (inventory, options) = survey(objects, arguments)?;
    crate::plan::plan(&inventory, &options, NOW)
}

pub fn plan(objects: &[Value], arguments: &str) -> Plan {
    try_plan(objects, arguments).expect("a plan")
}

pub fn listed(objects: &[Value]) -> Vec<Entry> {
    let (inventory, options) = survey(objects, "").expect("an inventory");
    Found::new(&inventory, &options.selection).entries(NOW)
}

/// Each step as the first letter of its kind and its name.
pub fn deleted(objects: &[Value], arguments: &str) -> String {
    plan(objects, arguments)
        .steps()
        .map(|step| format!("{}:{}", &step.subject.kind[..1], step.subject.name))
        .join(" ")
}

/// Each step as its verb, kind and name.
pub fn steps(objects: &[Value], arguments: &str) -> String {
    plan(objects, arguments).steps().join(", ").replace("ml/", "")
}

pub fn kept(objects: &[Value], arguments: &str) -> Vec<String> {
    plan(objects, arguments).kept.into_iter().map(|kept| kept.reason).collect()
}

/// Why the object of this kind and name is kept.
pub fn why_kept(objects: &[Value], arguments: &str, kind: &str, name: &str) -> String {
    let mut kept = plan(objects, arguments).kept.into_iter();
    kept.find(|it| it.subject.kind == kind && it.subject.name == name).expect("it is kept").reason
}
