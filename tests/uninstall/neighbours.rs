//! What is outside the plan and needs what goes is kept safe, or named.

use serde_json::json;

use super::fixtures::*;
use crate::support::Cluster;
use crate::support::objects::*;

#[test]
fn another_install_keeps_the_role_and_the_crd_that_it_shares() {
    let cluster = Cluster::exclusive();
    install(&cluster, &[vec![widget_crd()], operator("apps")].concat());
    cluster.create_namespace("blue").create(account("operator"));
    let subject = json!({"kind": "ServiceAccount", "name": "operator", "namespace": "blue"});
    cluster.create(binding("ClusterRole", "operator", subject).set("/metadata/name", "blue"));

    let report = uninstall(&cluster, "-f addon.yaml --yes -o json").succeeds().json();

    assert_eq!(
        kept(&report),
        ["ClusterRole operator", "CustomResourceDefinition widgets.gizmo.test"]
    );
    assert!(!cluster.exists("Deployment", "operator"));
}

#[test]
fn a_persons_binding_is_named_and_keeps_nothing() {
    let cluster = Cluster::exclusive();
    install(&cluster, &operator("apps"));
    let subject = json!({"kind": "Group", "name": "admins"});
    cluster.create(binding("ClusterRole", "operator", subject).set("/metadata/name", "admins"));

    uninstall(&cluster, "-f addon.yaml --yes")
        .succeeds()
        .stderr_has("ClusterRoleBinding admins will grant nothing");

    assert!(!cluster.exists("ClusterRole", "operator"));
}

#[test]
fn its_clients_its_injected_pods_and_its_addresses_are_named() {
    let cluster = Cluster::exclusive();
    let mut entry = webhook("apps", "operator");
    entry["rules"][0]["resources"] = json!(["pods"]);
    let injector = webhooks("injector", [entry]).set("/kind", "MutatingWebhookConfiguration");
    let parts = operator_with("apps", vec![rule("update", "", "services/status")]);
    install(&cluster, &[parts, vec![injector]].concat());
    let team = cluster.create_namespace("team");
    let variable = json!({"name": "API", "value": "https://operator.apps.svc:443"});
    team.create_all([
        pod("client").pod_set("/spec/containers/0/env/-", variable),
        pod("meshed").annotation("sidecar.gizmo.test/status", "injected"),
        service("shop").set("/spec/type", "LoadBalancer"),
    ]);
    let address = json!({"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}});
    as_program(&cluster, "patch service shop -n team --subresource status")
        .arg(format!("-p={address}"))
        .succeeds();

    let plan = uninstall(&cluster, "-f addon.yaml --dry-run").succeeds();

    plan.stderr_has("Service apps/operator is still used by Pod team/client")
        .stderr_has("injected parts into Pod team/meshed")
        .stderr_has("the addresses of Service team/shop");
}

#[test]
fn the_operator_of_a_subscription_is_said_to_stay() {
    let cluster = Cluster::exclusive();
    let api = "operators.coreos.com/v1alpha1";
    cluster.install(crd(api, "Subscription"));
    install(&cluster, &[object(api, "Subscription", "db").set("/spec/name", "postgres")]);

    let plan = uninstall(&cluster, "-f addon.yaml --dry-run").succeeds();

    plan.stderr_has("kubectl uninstall -l operators.coreos.com/postgres.apps -n apps");
}

#[test]
fn its_own_taints_labels_and_annotations_go_and_no_others() {
    let cluster = Cluster::exclusive();
    nodes(&cluster, 2);
    let rights = vec![rule("patch", "", "nodes namespaces")];
    install(&cluster, &[vec![widget_crd()], operator_with("apps", rights)].concat());
    cluster.kubectl("taint node node-1 dedicated=db:PreferNoSchedule").succeeds();
    cluster.kubectl("taint node node-2 gizmo.test/gpu=1:PreferNoSchedule").succeeds();
    cluster.kubectl("label node node-1 team=shop").succeeds();
    for edit in [
        "taint node node-1 node.gizmo.test/not-ready=1:NoSchedule",
        "label node node-1 gizmo.test/zone=a gizmo.test/fast=yes topology.kubernetes.io/zone=a",
        "annotate namespace apps gizmo.test/id=7",
    ] {
        as_program(&cluster, edit).succeeds();
    }
    cluster.create(pod("picky").pod_set("/spec/nodeSelector", json!({"gizmo.test/fast": "yes"})));

    uninstall(&cluster, "-f addon.yaml --yes")
        .succeeds()
        .stderr_has("taint nodes node-2 gizmo.test/gpu-");

    let node = cluster.get("Node", "node-1");
    let has = |key: &str| node["metadata"]["labels"][key].is_string();
    assert_eq!(
        ["gizmo.test/zone", "gizmo.test/fast", "topology.kubernetes.io/zone", "team"].map(has),
        [false, true, true, true]
    );
    assert_eq!(
        node["spec"]["taints"],
        json!([{"key": "dedicated", "value": "db", "effect": "PreferNoSchedule"}])
    );
    assert!(cluster.get("Namespace", "apps")["metadata"]["annotations"]["gizmo.test/id"].is_null());

    uninstall(&cluster, "restore --yes").succeeds();
    assert_eq!(cluster.get("Node", "node-1")["metadata"]["labels"]["gizmo.test/zone"], "a");
}
