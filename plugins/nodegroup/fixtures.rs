//! Small clusters for the planners' tests.

use std::sync::Arc;

use clap::Parser;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde_json::{Value, json};
use teardown::inventory::Seen;
use teardown::object::{Object, Resource};

use crate::args::{Args, Command};
use crate::model::{DrainOptions, Groups, IndexEntry, NodeInventory, Surroundings};

pub const NOW: Timestamp = Timestamp::constant(1_900_000_000, 0);
pub const POOL: &str = "eks.amazonaws.com/nodegroup";

/// An object under construction. Its UID is its name.
#[derive(Clone)]
pub struct Draft(Resource, pub Value);

impl Draft {
    fn new<K: k8s_openapi::Resource>(name: &str, namespace: Option<&str>) -> Self {
        let metadata = json!({"name": name, "uid": name, "namespace": namespace});
        Self(Resource::of::<K>(), json!({"metadata": metadata}))
    }

    /// Applies a JSON merge patch.
    pub fn with(mut self, patch: Value) -> Self {
        fn merge(target: &mut Value, patch: Value) {
            match patch {
                Value::Object(fields) => {
                    fields.into_iter().for_each(|(key, value)| merge(&mut target[key], value))
                }
                other => *target = other,
            }
        }
        merge(&mut self.1, patch);
        self
    }

    pub fn spec(self, spec: Value) -> Self {
        self.with(json!({"spec": spec}))
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    pub fn annotation(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    pub fn owned_by(self, api_version: &str, kind: &str, name: &str) -> Self {
        let owner = json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": true});
        self.with(json!({"metadata": {"ownerReferences": [owner]}}))
    }

    pub fn ready(self, status: &str) -> Self {
        self.with(json!({"status": {"conditions": [{"type": "Ready", "status": status}]}}))
    }

    pub fn requests(self, requests: Value) -> Self {
        self.spec(json!({"containers": [{"name": "main", "resources": {"requests": requests}}]}))
    }

    pub fn object(&self) -> Arc<Object> {
        Object::from_value(self.0.clone(), &self.1).unwrap().into()
    }
}

/// In the group that its name starts with: `old-1` is in `old`.
pub fn node(name: &str) -> Draft {
    let room = json!({"status": {"allocatable": {"cpu": "4", "memory": "16Gi", "pods": "110"}}});
    let group = name.split('-').next().unwrap();
    Draft::new::<Node>(name, None).label(POOL, group).with(room).ready("True")
}

/// Running and ready, with no controller.
pub fn pod(name: &str, node: &str) -> Draft {
    let status =
        json!({"phase": "Running", "startTime": NOW - jiff::SignedDuration::from_hours(50)});
    let spec = json!({"nodeName": node, "containers": []});
    Draft::new::<Pod>(name, Some("apps")).spec(spec).with(json!({"status": status})).ready("True")
}

pub fn replica(app: &str, name: &str, node: &str) -> Draft {
    pod(name, node).label("app", app).owned_by("apps/v1", "ReplicaSet", app)
}

pub fn replica_set(app: &str, replicas: usize) -> Draft {
    Draft::new::<ReplicaSet>(app, Some("apps")).spec(json!({"replicas": replicas}))
}

pub fn stateful_set(app: &str, replicas: usize) -> Draft {
    Draft::new::<StatefulSet>(app, Some("apps")).spec(json!({"replicas": replicas}))
}

pub fn job(name: &str) -> Draft {
    Draft::new::<Job>(name, Some("apps"))
}

/// A ReplicaSet with all of its pods on one node, each changed by `edit`.
pub fn app(name: &str, replicas: usize, node: &str, edit: impl Fn(Draft) -> Draft) -> Vec<Draft> {
    let pods = (0..replicas).map(|index| edit(replica(name, &format!("{name}-{index}"), node)));
    pods.chain([replica_set(name, replicas)]).collect()
}

pub fn budget(name: &str, app: &str, limit: Value) -> Draft {
    let selector = json!({"selector": {"matchLabels": {"app": app}}});
    Draft::new::<PodDisruptionBudget>(name, Some("apps")).spec(selector).spec(limit)
}

pub fn inventory(drafts: impl IntoIterator<Item = Draft>) -> NodeInventory {
    let index = drafts.into_iter().map(|draft| IndexEntry::of(&draft.object()).unwrap()).collect();
    let groups = Groups::new(&index, None, Default::default(), Vec::new());
    let surroundings =
        Surroundings { local_services: Seen::All([].into()), ..Default::default() }.into();
    NodeInventory { groups, surroundings, read_at: NOW, ..NodeInventory::new(index) }
}

/// From the real flags, so that a test can follow a hint.
pub fn drain_options(flags: &str) -> DrainOptions {
    let words = ["nodegroup", "drain", "old"].into_iter().chain(flags.split_whitespace());
    let Command::Drain(args) = Args::parse_from(words).command else { unreachable!() };
    args.command().unwrap().options
}
