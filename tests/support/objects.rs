//! Builders for Kubernetes objects. One without a namespace is created in the test's.

use std::ops::Deref;

use serde_json::{Value, json};

use super::kubelet;
use super::rest::text;

const RBAC: &str = "rbac.authorization.k8s.io";

#[derive(Clone, Debug)]
pub struct Object(Value);

impl Object {
    /// Sets the value at a JSON pointer, creating what leads to it. `-` appends to an array.
    pub fn set(mut self, pointer: &str, value: impl Into<Value>) -> Self {
        let steps =
            pointer.strip_prefix('/').expect("a JSON pointer starts with a slash").split('/');
        *steps.fold(&mut self.0, descend) = value.into();
        self
    }

    pub fn namespace(self, namespace: &str) -> Self {
        self.set("/metadata/namespace", namespace)
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.set(&format!("/metadata/labels/{}", escape(key)), value)
    }

    pub fn annotation(self, key: &str, value: &str) -> Self {
        self.set(&format!("/metadata/annotations/{}", escape(key)), value)
    }

    pub fn finalizer(self, name: &str) -> Self {
        self.set("/metadata/finalizers/-", name)
    }

    /// `owner` must have been created, since a reference needs its UID.
    pub fn owned_by(self, owner: &Value) -> Self {
        self.set("/metadata/ownerReferences/-", owner_reference(owner))
    }

    pub fn status(self, status: Value) -> Self {
        self.set("/status", status)
    }

    /// Like [`Self::set`], on a pod or on a workload's pod template.
    pub fn pod_set(self, pointer: &str, value: impl Into<Value>) -> Self {
        let template = if self["kind"] == "Pod" { "" } else { "/spec/template" };
        self.set(&format!("{template}{pointer}"), value)
    }

    pub fn pod_label(self, key: &str, value: &str) -> Self {
        self.pod_set(&format!("/metadata/labels/{}", escape(key)), value)
    }

    pub fn pod_annotation(self, key: &str, value: &str) -> Self {
        self.pod_set(&format!("/metadata/annotations/{}", escape(key)), value)
    }

    /// Bypasses the scheduler.
    pub fn on_node(self, node: &str) -> Self {
        self.pod_set("/spec/nodeName", node)
    }

    pub fn provider_id(self, id: &str) -> Self {
        self.set("/spec/providerID", id)
    }

    /// Sets a node's capacity, all of it allocatable.
    pub fn capacity(self, resource: &str, quantity: &str) -> Self {
        let resource = escape(resource);
        self.set(&format!("/status/capacity/{resource}"), quantity)
            .set(&format!("/status/allocatable/{resource}"), quantity)
    }

    pub fn gpus(self, count: u32) -> Self {
        self.capacity("nvidia.com/gpu", &count.to_string())
    }
}

fn descend<'a>(parent: &'a mut Value, step: &str) -> &'a mut Value {
    if parent.is_null() && matches!(step, "-" | "0") {
        *parent = json!([]);
    }
    match parent {
        Value::Array(items) => {
            let index =
                if step == "-" { items.len() } else { step.parse().expect("an array index") };
            items.resize(items.len().max(index + 1), Value::Null);
            &mut items[index]
        }
        fields => &mut fields[step.replace("~1", "/").replace("~0", "~")],
    }
}

fn escape(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl From<Value> for Object {
    fn from(value: Value) -> Self {
        Self(value)
    }
}

impl From<Object> for Value {
    fn from(object: Object) -> Self {
        object.0
    }
}

pub fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn uid_of(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

pub fn owner_reference(owner: &Value) -> Value {
    json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name_of(owner), "uid": uid_of(owner),
        "controller": true, "blockOwnerDeletion": true})
}

pub fn object(api_version: &str, kind: &str, name: &str) -> Object {
    Object(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}))
}

pub fn config_map(name: &str) -> Object {
    object("v1", "ConfigMap", name)
}

pub fn secret(name: &str) -> Object {
    object("v1", "Secret", name)
}

/// A ready node, run by the stand-in kubelet.
pub fn node(name: &str) -> Object {
    object("v1", "Node", name)
        .annotation(kubelet::SIMULATED, "true")
        .label("kubernetes.io/hostname", name)
        .label("kubernetes.io/os", "linux")
        .capacity("cpu", "64")
        .capacity("memory", "256Gi")
        .capacity("pods", "250")
        .set("/status/conditions/-", json!({"type": "Ready", "status": "True"}))
}

pub fn pod(name: &str) -> Object {
    with_container(object("v1", "Pod", name))
}

fn with_container(object: Object) -> Object {
    object.pod_set("/spec/containers/0", json!({"name": "main", "image": "localhost/app:1"}))
}

/// It and its pods are labelled `app=<name>`.
fn workload(api_version: &str, kind: &str, name: &str) -> Object {
    with_container(object(api_version, kind, name)).label("app", name).pod_label("app", name)
}

fn apps_workload(kind: &str, name: &str) -> Object {
    workload("apps/v1", kind, name).set("/spec/selector/matchLabels/app", name)
}

pub fn deployment(name: &str, replicas: u32) -> Object {
    apps_workload("Deployment", name).set("/spec/replicas", replicas)
}

pub fn replica_set(name: &str, replicas: u32) -> Object {
    apps_workload("ReplicaSet", name).set("/spec/replicas", replicas)
}

pub fn stateful_set(name: &str, replicas: u32) -> Object {
    apps_workload("StatefulSet", name)
        .set("/spec/replicas", replicas)
        .set("/spec/serviceName", name)
}

pub fn daemon_set(name: &str) -> Object {
    apps_workload("DaemonSet", name)
}

pub fn replication_controller(name: &str, replicas: u32) -> Object {
    workload("v1", "ReplicationController", name).set("/spec/replicas", replicas)
}

pub fn job(name: &str) -> Object {
    workload("batch/v1", "Job", name).pod_set("/spec/restartPolicy", "Never")
}

/// Selects `app=<name>`.
pub fn service(name: &str) -> Object {
    object("v1", "Service", name)
        .set("/spec", json!({"selector": {"app": name}, "ports": [{"port": 80}]}))
}

/// A PodDisruptionBudget on `app=<name>`, as in `pdb("web", "minAvailable", 2)`.
pub fn pdb(name: &str, limit: &str, value: impl Into<Value>) -> Object {
    object("policy/v1", "PodDisruptionBudget", name)
        .set("/spec/selector/matchLabels/app", name)
        .set(&format!("/spec/{limit}"), value)
}

/// A schemaless, namespaced kind with a status subresource. Its plural just adds an `s`.
pub fn crd(api_version: &str, kind: &str) -> Object {
    let (group, version) = api_version.split_once('/').expect("a group and a version");
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": version, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("{plural}.{group}"))
        .annotation("api-approved.kubernetes.io", "unapproved, only a test") // Groups under k8s.io need it.
        .set("/spec", json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}))
        .set("/spec/versions/-", version)
}

/// An RBAC rule, as in `rule("get list", "apps", "deployments replicasets")`.
pub fn rule(verbs: &str, group: &str, resources: &str) -> Value {
    let words = |list: &str| Value::from_iter(list.split_whitespace());
    json!({"verbs": words(verbs), "apiGroups": [group], "resources": words(resources)})
}

/// `kind` is `Role` or `ClusterRole`.
pub fn role(kind: &str, name: &str, rules: Vec<Value>) -> Object {
    object(&format!("{RBAC}/v1"), kind, name).set("/rules", rules)
}

/// Binds the `Role` or `ClusterRole` of the same name.
pub fn binding(role_kind: &str, name: &str, subject: Value) -> Object {
    object(&format!("{RBAC}/v1"), &format!("{role_kind}Binding"), name)
        .set("/roleRef", json!({"apiGroup": RBAC, "kind": role_kind, "name": name}))
        .set("/subjects/-", subject)
}
