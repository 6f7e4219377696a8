//! `--purge`, and finding later what a removal has left.

use itertools::Itertools;
use serde_json::json;

use super::fixtures::*;
use crate::support::Cluster;
use crate::support::objects::*;

fn kept_by_helm(object: Object) -> Object {
    object.annotation("helm.sh/resource-policy", "keep")
}

/// A release with something of each kind that Helm leaves.
fn with_release() -> Cluster {
    let cluster = Cluster::exclusive();
    cluster.create_namespace("team");
    chart(&cluster, "addon/charts/kinds", &[config_map("of-subchart")]);
    let unrelated = crd("other.test/v1", "Gadget");
    cluster.home().write("addon/charts/kinds/crds/all.yaml", yaml([&widget_crd(), &unrelated]));
    let parts = operator_with("apps", vec![rule("create", "", "configmaps secrets")]);
    release(&cluster, &[parts, vec![kept_by_helm(config_map("history"))]].concat());
    for made in
        ["configmap root-ca -n team", "secret generic own-key", "secret generic users-tls -n team"]
    {
        as_program(&cluster, &format!("create {made} --from-literal a=b")).succeeds();
    }
    cluster
}

#[track_caller]
fn assert_purged(cluster: &Cluster) {
    let team = cluster.within("team");
    assert_eq!(cluster.names(CRD), ["gadgets.other.test"]);
    assert!(!cluster.exists("ConfigMap", "history") && !team.exists("ConfigMap", "root-ca"));
    assert_eq!((cluster.names("Secret"), team.names("Secret")), (vec![], vec!["users-tls".into()]));
}

#[test]
fn purge_removes_what_helm_would_leave_and_nothing_of_other_peoples() {
    let cluster = with_release();
    cluster.create(widget("users"));
    uninstall(&cluster, "addon --purge --yes").run().exits(3).stderr_has("1 Widget");
    cluster.delete("Widget", "users");

    uninstall(&cluster, "addon --purge --yes").succeeds().stdout_has("users-tls");

    assert_purged(&cluster);
}

#[test]
fn a_plain_run_ends_with_the_command_that_does_the_same() {
    let cluster = with_release();

    let ran = uninstall(&cluster, "addon --yes").succeeds().stderr_has("it has left 4 objects");
    let command = &ran.stderr[ran.stderr.rfind("kubectl uninstall").expect("a command")..];
    follow(&cluster, command.trim()).arg("--yes").succeeds();

    assert_purged(&cluster);
}

#[test]
fn purge_leaves_the_key_to_data_that_stays() {
    let cluster = Cluster::exclusive();
    release(&cluster, &[kept_by_helm(secret("password")), kept_by_helm(claim("data"))]);

    let report = uninstall(&cluster, "addon --purge --yes -o json").succeeds().json();

    assert_eq!(kept(&report), ["PersistentVolumeClaim data", "Secret password"]);
}

#[test]
fn leftovers_are_found_only_once_their_add_on_has_gone_and_each_command_removes_its_group() {
    let cluster = Cluster::exclusive();
    nodes(&cluster, 2);
    cluster.home().write("addon/crds/all.yaml", yaml([&widget_crd()]));
    let parts = operator_with("apps", vec![]);
    release(&cluster, &[parts, vec![kept_by_helm(config_map("history"))]].concat());
    cluster.create(role("ClusterRole", "widget-reader", vec![rule("get", GROUP, "widgets")]));
    bind(&cluster, claim("data-db-0").label("app.kubernetes.io/instance", "addon"));
    cluster.create(claim("unrelated"));
    cluster.wait_for_ready_pods(1);
    as_program(&cluster, "taint node node-1 gizmod.test/busy=1:PreferNoSchedule").succeeds();
    cluster.kubectl("taint node node-2 team.test/own=1:PreferNoSchedule").succeeds();
    uninstall(&cluster, "leftovers").succeeds().stderr_has("No leftovers found");

    cluster.helm(4, "uninstall addon --wait").succeeds();
    cluster.wait_for_ready_pods(0);
    cluster.patch(
        "PersistentVolume",
        "data-db-0",
        json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}),
    );
    let commands = || {
        let found = uninstall(&cluster, "leftovers -o json").succeeds().json()["items"].take();
        let items = found.as_array().cloned().unwrap_or_default();
        items
            .iter()
            .filter_map(|item| {
                Some(item["command"].as_str()?.strip_suffix(" --context=test")?.to_owned())
            })
            .collect_vec()
    };
    crate::support::wait::until("the pod to go", || cluster.names("Pod").is_empty());
    let found = commands();
    assert_eq!(
        found,
        [
            "kubectl uninstall helm/addon -n apps --purge",
            "kubectl uninstall pvc/apps/data-db-0 --delete-data",
            "kubectl uninstall clusterroles.rbac.authorization.k8s.io/widget-reader crd/widgets.gizmo.test",
            "kubectl taint nodes node-1 gizmod.test/busy-",
        ]
    );
    uninstall(&cluster, "helm/addon --yes").run().exits(3).stderr_has("--purge removes it");

    for command in found {
        follow(&cluster, &command)
            .args(command.contains("uninstall").then_some("--yes"))
            .succeeds();
    }
    cluster.wait_for("PersistentVolume", "data-db-0", |it| it["status"]["phase"] == "Released");
    assert_eq!(commands(), ["kubectl uninstall pv/data-db-0 --delete-data"]);
}

#[test]
fn a_bad_name_of_an_object_changes_nothing() {
    let cluster = Cluster::exclusive();
    cluster.create(config_map("settings"));
    for name in ["gadget/x", "node/apps/x", "configmap/", "configmap/../x", "configmap/a/b/c"] {
        uninstall(&cluster, &format!("configmap/settings {name} --yes")).run().exits(2);
    }
    uninstall(&cluster, "configmap/typo?x=1 --yes")
        .run()
        .exits(1)
        .stderr_has("there is no ConfigMap");
    uninstall(&cluster, "namespace/kube-system --yes")
        .run()
        .exits(3)
        .stderr_has("part of the cluster");

    assert!(writes(&cluster).is_empty());
}
