//! Users who are no cluster administrators.

use super::fixtures::*;
use crate::support::objects::*;
use crate::support::{Cluster, wait};

#[test]
fn rights_in_one_namespace_are_enough_for_an_add_on_there() {
    let cluster = Cluster::shared();
    release(&cluster, &[deployment("web", 1), service("web"), config_map("settings")]);
    cluster.wait_for_ready_pods(1);
    let tenant = cluster.tenant();
    cluster.grant(&tenant, [rule("get list watch", "*", "*"), rule("*", "", "*")]);

    uninstall(&cluster, "addon --yes")
        .user(&tenant)
        .run()
        .exits(3)
        .stderr_has("you may not delete deployments.apps");
    assert_eq!(writes(&cluster), [""; 0]);

    cluster.grant(&tenant, [rule("delete", "apps", "deployments")]);
    uninstall(&cluster, "addon --yes")
        .user(&tenant)
        .succeeds()
        .stderr_has("so those were not checked");
    assert!(cluster.list("Pod").is_empty() && releases(&cluster).is_empty());
}

#[test]
fn a_crd_stays_if_its_instances_cannot_be_seen() {
    let cluster = Cluster::exclusive();
    install(&cluster, &[widget_crd(), config_map("settings")]);
    let tenant = cluster.tenant();
    cluster.grant(&tenant, [rule("*", "*", "*")]);
    cluster.grant_everywhere(&tenant, [rule("*", "apiextensions.k8s.io", "*")]);

    let command = uninstall(&cluster, "-f addon.yaml --yes -o json").user(&tenant);

    command.clone().run().exits(3).stderr_has("you may not list widgets").stderr_has("--keep-crds");
    assert_eq!(writes(&cluster), [""; 0]);
    let report = command.arg("--keep-crds").succeeds().json();

    assert_eq!(kept(&report), ["CustomResourceDefinition widgets.gizmo.test"]);
    assert!(!cluster.exists("ConfigMap", "settings"));
}

#[test]
fn the_binding_that_gives_the_caller_its_rights_goes_last() {
    let cluster = Cluster::shared();
    let tenant = cluster.tenant();
    let rights =
        [role("Role", "own", vec![rule("*", "*", "*")]), binding("Role", "own", tenant.subject())];
    release(&cluster, &[&rights[..], &[deployment("web", 1)]].concat());
    cluster.wait_for_ready_pods(1);
    wait::until("the rights", || cluster.kubectl("get pods").user(&tenant).run().code == 0);

    uninstall(&cluster, "addon --yes").user(&tenant).succeeds();

    assert_eq!(writes(&cluster).last().unwrap(), "delete rolebindings/own");
    assert!(cluster.list("Pod").is_empty() && releases(&cluster).is_empty());
    cluster.wait_until_gone("Role", "own");
}
