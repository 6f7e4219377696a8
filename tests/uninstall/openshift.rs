//! OpenShift serves Namespaces as Projects, and RBAC a second time. CRDs stand in for its discovery.

use serde_json::json;

use super::fixtures::*;
use crate::support::Cluster;
use crate::support::objects::*;

fn openshift() -> Cluster {
    let cluster = Cluster::exclusive();
    for (api, kind) in [("project", "Project"), ("authorization", "ClusterRole")] {
        cluster.install(crd(&format!("{api}.openshift.io/v1"), kind).set("/spec/scope", "Cluster"));
    }
    cluster
}

fn project(name: &str) -> Object {
    object("project.openshift.io/v1", "Project", name)
}

#[test]
fn a_project_passes_the_guards_of_its_namespace() {
    let cluster = openshift();
    cluster.home().write("addon.yaml", yaml(&["gizmo", "kube-system"].map(project)));
    let gizmo = cluster.create_namespace("gizmo");
    let pullers = binding("Role", "system:image-pullers", json!({"kind": "Group", "name": "all"}));
    gizmo.create_all([account("builder"), account("deployer"), pullers, secret("theirs")]);

    uninstall(&cluster, "-f addon.yaml --yes")
        .run()
        .exits(3)
        .stdout_has("it also holds Secret theirs;")
        .stdout_has("it is part of the cluster itself");
    assert_eq!(writes(&cluster), [""; 0]);

    gizmo.delete("Secret", "theirs");
    uninstall(&cluster, "-f addon.yaml --yes").succeeds();
    assert!(!cluster.exists("Namespace", "gizmo"));
}

#[test]
fn a_role_passes_the_same_guards_under_either_name() {
    let cluster = openshift();
    let own = role("ClusterRole", "own", vec![]);
    release(&cluster, &[role("ClusterRole", "shipped", vec![])]);
    cluster.create_all([own, role("ClusterRole", "marked", vec![]).label("teardown/keep", "true")]);
    let mirrored = |name| object("authorization.openshift.io/v1", "ClusterRole", name);
    cluster.home().write("addon.yaml", yaml(&["own", "marked", "shipped", "view"].map(mirrored)));

    let report = uninstall(&cluster, "-f addon.yaml --yes -o json").succeeds().json();

    assert_eq!(kept(&report), ["ClusterRole marked", "ClusterRole shipped", "ClusterRole view"]);
    assert_eq!(writes(&cluster), ["delete clusterroles/own"]);
    assert_eq!(cluster.writes()[0].group, "rbac.authorization.k8s.io");
}
