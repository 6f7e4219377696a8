//! What cannot be listed is unknown, and never empty.

use serde_json::json;

use super::fixtures::*;
use crate::support::objects::*;
use crate::support::relay::{Fault, Relay};
use crate::support::{Cluster, wait};

/// A gateway that answers for the paths which it `loses` with a 404 of its own.
fn gateway(cluster: &Cluster, loses: fn(&str) -> bool) -> Relay {
    cluster.relay(move |request| {
        let path = request.path.split('?').next().unwrap_or_default();
        if loses(path) { Fault::body(404, "404 page not found") } else { Fault::Pass }
    })
}

#[test]
fn claims_that_cannot_be_listed_block_their_stateful_set_until_they_are_given_up() {
    let cluster = Cluster::shared();
    let set = stateful_set("db", 1)
        .set("/spec/volumeClaimTemplates/0", claim("data"))
        .set("/spec/persistentVolumeClaimRetentionPolicy/whenDeleted", "Delete");
    install(&cluster, &[set, config_map("settings")]);
    cluster.wait_for("PersistentVolumeClaim", "data-db-0", |claim| {
        claim["metadata"]["ownerReferences"].is_array()
    });
    let tenant = cluster.tenant();
    let core = "pods services configmaps secrets replicationcontrollers";
    cluster.grant(&tenant, [rule("*", "apps", "*"), rule("*", "", core)]);
    let command = uninstall(&cluster, "-f addon.yaml --yes").user(&tenant);

    command.clone().run().exits(3).stderr_has("--delete-unseen=persistentvolumeclaims");
    assert_eq!(writes(&cluster), [""; 0]);

    command.arg("--delete-unseen=persistentvolumeclaims").succeeds();
    cluster.wait_until_gone("PersistentVolumeClaim", "data-db-0");
}

#[test]
fn what_an_object_owns_survives_it_if_secrets_cannot_be_listed() {
    let cluster = Cluster::shared();
    install(&cluster, &[config_map("settings")]);
    let owner = cluster.get("ConfigMap", "settings");
    cluster.create(secret("key").label("teardown/keep", "true").owned_by(&owner));
    let tenant = cluster.tenant();
    cluster.grant(&tenant, [rule("*", "", "configmaps")]);

    uninstall(&cluster, "-f addon.yaml --yes").user(&tenant).succeeds();

    assert!(!cluster.exists("ConfigMap", "settings"));
    assert!(cluster.get("Secret", "key")["metadata"]["ownerReferences"].is_null());
}

#[test]
fn a_gateway_that_loses_one_group_costs_neither_a_crd_nor_its_instance() {
    let cluster = Cluster::exclusive();
    install(&cluster, &[widget_crd(), config_map("settings")]);
    cluster.create(widget("users"));
    let gateway = gateway(&cluster, |path| path.starts_with("/apis/gizmo.test/"));

    uninstall(&cluster, "doctor").via(&gateway).run().exits(1).stderr_has("widgets.gizmo.test");
    let output = uninstall(&cluster, "-f addon.yaml --yes --delete-custom-resources").via(&gateway);

    output.run().exits(3).stderr_has("cannot list widgets.gizmo.test");
    assert!(cluster.exists("Widget", "users") && writes(&cluster).is_empty());
    assert!(!is_terminating(&cluster.get(CRD, "widgets.gizmo.test")));
}

#[test]
fn a_gateway_that_loses_every_list_shows_no_empty_or_healthy_cluster() {
    let cluster = Cluster::shared();
    release(&cluster, &[config_map("settings")]);
    let gateway = gateway(&cluster, |path| !["/api", "/apis", "/version"].contains(&path));

    for command in ["doctor", "doctor --fix --yes", "list -A", "addon --ignore-not-found --yes"] {
        uninstall(&cluster, command).via(&gateway).run().exits(1).stderr_has("404");
    }

    assert_eq!(writes(&cluster), [""; 0]);
}

#[test]
fn a_recipe_whose_kind_is_lost_is_not_taken_for_absent() {
    let cluster = Cluster::exclusive();
    cluster.install_crd("submariner.io/v1alpha1", "Submariner");
    let gateway = gateway(&cluster, |path| path.starts_with("/apis/submariner.io/"));

    for (command, code) in [("list -A", 1), ("submariner --yes", 3)] {
        uninstall(&cluster, command).via(&gateway).run().exits(code).stderr_has("submariners");
    }
}

#[test]
fn a_kind_behind_a_dead_conversion_webhook_keeps_its_crd_and_holds_up_nothing_else() {
    let cluster = Cluster::exclusive();
    install(&cluster, &[widget_crd(), config_map("settings")]);
    cluster.create(widget("users"));
    // The instance is stored in a version that nobody can convert from.
    let moved = converting(widget_crd(), "apps", "absent")
        .set("/spec/versions/0/storage", false)
        .set("/spec/versions/1/storage", true);
    cluster.patch(CRD, "widgets.gizmo.test", json!({"spec": moved["spec"]}));
    wait::until("the kind to fail", || {
        let list = "get --raw /apis/gizmo.test/v1beta1/widgets --request-timeout 1s";
        cluster.kubectl(list).run().code != 0
    });
    let command = uninstall(&cluster, "-f addon.yaml --yes --delete-custom-resources");

    command.clone().run().exits(3).stderr_has("cannot list widgets.gizmo.test");
    uninstall(&cluster, "-f addon.yaml --yes --keep-crds").succeeds();
    assert!(!cluster.exists("ConfigMap", "settings"));
    assert!(!is_terminating(&cluster.get(CRD, "widgets.gizmo.test")));

    uninstall(&cluster, "doctor --fix --yes").succeeds();
    wait::until("the kind to answer", || cluster.kubectl("get widgets.gizmo.test").run().code == 0);
    command.succeeds();
    assert!(cluster.list(CRD).is_empty());
}
