//! What the garbage collector would take along, and what it would not.

use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::Cluster;
use crate::support::objects::*;

/// An add-on with one Widget, which is returned too.
fn with_widget(scope: &str) -> (Cluster, Value) {
    let cluster = Cluster::exclusive();
    install(&cluster, &[widget_crd().set("/spec/scope", scope), widget("main")]);
    cluster.restart_controllers();
    let main = cluster.get("Widget", "main");
    (cluster, main)
}

#[test]
fn a_crd_that_a_custom_resource_owns_is_guarded_like_any_other() {
    let (cluster, main) = with_widget("Cluster");
    cluster.install(crd("made.test/v1", "Database").owned_by(&main));
    cluster.create(object("made.test/v1", "Database", "orders"));

    uninstall(&cluster, "-f addon.yaml --yes").run().exits(3).stderr_has("1 Database: 1 in apps");
    uninstall(&cluster, "-f addon.yaml --yes --keep-crds")
        .run()
        .exits(3)
        .stderr_has("Widget main would stay");
    assert_eq!(writes(&cluster), [""; 0]);

    uninstall(&cluster, "-f addon.yaml --yes --delete-custom-resources").succeeds();
    assert!(cluster.list(CRD).is_empty());
}

#[test]
fn a_namespace_that_a_custom_resource_owns_goes_only_if_it_holds_nothing_else() {
    let (cluster, main) = with_widget("Cluster");
    cluster.create_all(["empty", "tenant"].map(|name| namespace(name).owned_by(&main)));
    cluster.within("tenant").create(secret("theirs"));

    uninstall(&cluster, "-f addon.yaml --yes").succeeds().stdout_has("it also holds Secret theirs");

    let tenant = cluster.get("Namespace", "tenant");
    assert!(tenant["metadata"]["ownerReferences"].is_null() && !is_terminating(&tenant));
    assert!(!cluster.exists("Namespace", "empty") && cluster.list(CRD).is_empty());
}

#[test]
fn a_cluster_wide_object_goes_although_its_owner_in_a_namespace_cannot_take_it() {
    let (cluster, main) = with_widget("Namespaced");
    cluster.create(role("ClusterRole", "made", vec![]).owned_by(&main));

    uninstall(&cluster, "-f addon.yaml --yes").succeeds().stdout_has("owned by Widget apps/main");

    assert!(!cluster.exists("ClusterRole", "made"));
}

#[test]
fn a_keep_mark_is_seen_below_any_kind_of_owner() {
    let cluster = Cluster::shared();
    release(&cluster, &[config_map("settings"), service("web"), account("agent")]);
    let marked = |object: Object, kind, owner| {
        object.label("teardown/keep", "true").owned_by(&cluster.get(kind, owner))
    };
    cluster.create_all([
        marked(secret("key"), "ConfigMap", "settings"),
        marked(role("Role", "reader", vec![]), "Service", "web"),
    ]);

    let report = uninstall(&cluster, "addon --yes -o json").succeeds().json();

    assert_eq!(kept(&report), ["ConfigMap settings", "Service web"]);
    assert!(cluster.exists("Secret", "key") && !cluster.exists("ServiceAccount", "agent"));
}

#[test]
fn a_keep_mark_is_seen_below_a_webhook_that_only_evidence_leads_to() {
    let cluster = Cluster::exclusive();
    install(&cluster, &[service("hook")]);
    let made = cluster.create(webhooks("made", [webhook("apps", "hook")]));
    cluster.within("default").create(secret("key").label("teardown/keep", "true").owned_by(&made));

    uninstall(&cluster, "-f addon.yaml --yes")
        .succeeds()
        .stdout_has("it would take along Secret default/key");

    assert!(cluster.exists(WEBHOOKS, "made") && !cluster.exists("Service", "hook"));
}

#[test]
fn detaching_one_owner_leaves_the_other_references_as_they_were() {
    let cluster = Cluster::shared();
    install(&cluster, &[config_map("going")]);
    let others = cluster.create_all(["blocking", "plain"].map(config_map));
    let plain = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "plain", "uid": uid_of(&others[1])});
    let going =
        Object::from(owner_reference(&cluster.get("ConfigMap", "going"))).set("/controller", false);
    let staying = [owner_reference(&others[0]), plain];
    cluster.create(
        claim("data").set("/metadata/ownerReferences", json!([staying[0], *going, staying[1]])),
    );

    uninstall(&cluster, "-f addon.yaml --yes").succeeds();

    let claim = cluster.get("PersistentVolumeClaim", "data");
    assert_eq!(claim["metadata"]["ownerReferences"], json!(staying));
}
