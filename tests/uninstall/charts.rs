//! Where a release's record and the cluster differ: `crds/`, subcharts, lists and odd histories.

use serde_json::json;

use super::fixtures::*;
use crate::support::objects::*;
use crate::support::relay::Fault;
use crate::support::{Cluster, wait};

const POLICY: &str = "helm.sh/resource-policy";

fn list_of(items: &[Object]) -> Object {
    object("v1", "List", "")
        .set("/items", items.iter().map(|it| (**it).clone()).collect::<Vec<_>>())
}

#[test]
fn a_subcharts_crds_are_named_and_kept_and_the_printed_way_removes_them() {
    for version in [3, 4] {
        let cluster = Cluster::exclusive();
        let charts = [("other", "Neighbour"), ("addon", "Widget"), ("addon/charts/sub", "Gadget")];
        for (folder, kind) in charts {
            chart(&cluster, folder, &[config_map(&kind.to_lowercase())]);
            let definition = crd("gizmo.test/v1", kind);
            cluster.home().write(&format!("{folder}/crds/all.yaml"), yaml([&definition]));
        }
        cluster.home().write("addon/templates/operator.yaml", yaml(&operator("apps")));
        cluster.helm(version, "install other ./other").succeeds();
        cluster.helm(version, "install addon ./addon").succeeds();

        let output = uninstall(&cluster, "addon --yes -o json").succeeds();

        let report = output.stderr_has("kubectl uninstall crd/gadgets.gizmo.test ").json();
        assert_eq!(kept(&report), ["CustomResourceDefinition gadgets.gizmo.test"]);
        assert_eq!(cluster.names(CRD), ["gadgets.gizmo.test", "neighbours.gizmo.test"]);
        assert_eq!(cluster.names("ConfigMap"), ["kube-root-ca.crt", "neighbour"]);

        uninstall(&cluster, "crd/gadgets.gizmo.test --yes").succeeds();
        assert_eq!(cluster.names(CRD), ["neighbours.gizmo.test"]);
    }
}

#[test]
fn what_was_there_before_the_charts_crds_folder_stays() {
    for version in [3, 4] {
        let cluster = Cluster::exclusive();
        let theirs = [widget_crd(), role("ClusterRole", "theirs", vec![rule("get", "", "pods")])];
        install(&cluster, &theirs);
        // The server records whole seconds.
        let later = jiff::Timestamp::now().as_second() + 2;
        wait::until("a later second", || jiff::Timestamp::now().as_second() >= later);
        chart(&cluster, "addon", &[config_map("settings")]);
        cluster.home().write("addon/crds/all.yaml", yaml(&theirs));
        cluster.helm(version, "install addon ./addon").succeeds();

        uninstall(&cluster, "addon --yes").succeeds().stdout_has("it was not installed by Helm");

        assert!(
            cluster.exists(CRD, "widgets.gizmo.test") && cluster.exists("ClusterRole", "theirs")
        );
    }
}

#[test]
fn whatever_policy_makes_helm_leave_an_object_keeps_it_but_for_delete() {
    let cluster = Cluster::shared();
    let templates = [
        list_of(&[config_map("in-kept-list")]).annotation(POLICY, "keep"),
        list_of(&[config_map("in-plain-list")]),
        config_map("misspelt").annotation(POLICY, "retain"),
        config_map("unwanted").annotation(POLICY, "delete"),
    ];
    release(&cluster, &templates);
    cluster.helm(4, "uninstall addon").succeeds();
    let left_by_helm = ["in-kept-list", "kube-root-ca.crt", "misspelt", "unwanted"];
    assert_eq!(cluster.names("ConfigMap"), left_by_helm);
    release(&cluster, &templates);

    uninstall(&cluster, "addon --yes").succeeds();

    assert_eq!(cluster.names("ConfigMap"), left_by_helm[..3]);
}

#[test]
fn a_hook_that_is_a_list_runs_and_goes_and_one_without_a_name_needs_no_hooks() {
    let cluster = Cluster::shared();
    release(&cluster, &[hook(list_of(&[job("drain")]), "pre-delete")]);
    uninstall(&cluster, "addon --yes").succeeds();
    assert_order(&cluster, &["create jobs/drain", "delete jobs/drain"]);

    let nameless = job("drain").set("/metadata", json!({"generateName": "drain-"}));
    release(&cluster, &[config_map("settings"), hook(nameless, "pre-delete")]);
    uninstall(&cluster, "addon --yes").run().exits(3).stderr_has("metadata.name is missing");
    uninstall(&cluster, "addon --yes --no-hooks").succeeds();
    assert_eq!(releases(&cluster), "");
}

#[test]
fn a_failed_rollback_leaves_objects_of_a_superseded_revision() {
    let cluster = Cluster::shared();
    release(&cluster, &[service("old")]);
    chart(&cluster, "addon", &[config_map("new")]);
    cluster.helm(3, "upgrade addon ./addon").succeeds();
    let refusing = cluster.relay(|request| {
        let refuses = request.is("POST", "/services") || request.is("DELETE", "/configmaps/new");
        if refuses { Fault::status(403) } else { Fault::Pass }
    });
    cluster.helm(3, "rollback addon 1").via(&refusing).run().exits(1);
    let history = cluster.helm(3, "history addon -o json").succeeds().json();
    assert!(history[1]["status"] == "superseded" && cluster.exists("ConfigMap", "new"));

    uninstall(&cluster, "addon --yes").via(&refusing).run().exits(1);
    uninstall(&cluster, "addon --yes").succeeds();

    assert_eq!((releases(&cluster), cluster.names("ConfigMap").len()), ("".into(), 1));
}

#[test]
fn a_record_that_is_filed_in_another_namespace_leads_to_its_objects() {
    let cluster = Cluster::shared();
    release(&cluster, &[config_map("settings")]);
    let (storage, name) = (cluster.extra_namespace("storage"), "sh.helm.release.v1.addon.v1");
    let record = cluster.get("Secret", name);
    let metadata = json!({"name": name, "labels": record["metadata"]["labels"]});
    storage.create_all([Object::from(record).set("/metadata", metadata), config_map("settings")]);
    cluster.delete("Secret", name);

    uninstall(&cluster, "addon --yes -n").arg(storage.namespace()).succeeds();

    assert!(!cluster.exists("ConfigMap", "settings") && storage.exists("ConfigMap", "settings"));
}

#[test]
fn an_object_that_lost_helms_label_is_shown_as_kept_and_no_crd_is_read() {
    let cluster = Cluster::shared();
    release(&cluster, &["a", "b", "c"].map(config_map));
    cluster.patch("ConfigMap", "b", json!({"metadata": {"labels": null}}));

    uninstall(&cluster, "addon --yes").succeeds().stdout_has("Helm's marks were taken off it");

    assert_eq!(cluster.names("ConfigMap"), ["b", "kube-root-ca.crt"]);
    assert!(cluster.requests().iter().all(|it| it.resource != "customresourcedefinitions"));
}
