//! What the unit tests share.

use std::sync::Arc;

use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use teardown::object::{Object, Resource};

pub fn seeded(cases: u32) -> Config {
    Config { rng_seed: RngSeed::Fixed(1), cases, ..Config::default() }
}

/// An object whose UID is its name. `fields` are added at JSON pointers of one or two steps.
pub fn object(kind: &str, name: &str, fields: Value) -> Arc<Object> {
    let resource = resource(kind);
    let is_namespaced =
        !kind.starts_with("Cluster") && !["Namespace", "CustomResourceDefinition"].contains(&kind);
    let namespace = if is_namespaced { Some("apps") } else { None };
    let mut body = json!({"metadata": {"name": name, "uid": name, "namespace": namespace}});
    for (path, value) in fields.as_object().unwrap() {
        *path.split('/').fold(&mut body, |parent, step| &mut parent[step]) = value.clone();
    }
    Object::from_value(resource, &body).unwrap().into()
}

pub fn resource(kind: &str) -> Resource {
    let group = match kind {
        "Widget" | "Volume" => "gizmo.test",
        "Deployment" | "DaemonSet" | "StatefulSet" => "apps",
        "CustomResourceDefinition" => "apiextensions.k8s.io",
        "ClusterRole" | "ClusterRoleBinding" => "rbac.authorization.k8s.io",
        "Lease" => "coordination.k8s.io",
        _ => "",
    };
    Resource::new(group, "v1", kind, &format!("{}s", kind.to_lowercase()))
}
