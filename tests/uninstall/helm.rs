//! Releases that the real Helm installed.

use serde_json::json;

use super::fixtures::*;
use crate::support::objects::*;
use crate::support::relay::Fault;
use crate::support::{Cluster, kubelet};

#[test]
fn the_cluster_ends_as_it_began_but_for_what_the_plan_keeps() {
    for (version, driver) in [(3, "secret"), (4, "secret"), (4, "configmap")] {
        let cluster = Cluster::exclusive();
        nodes(&cluster, 2);
        let before = cluster.inventory();
        let mut templates = operator("apps");
        templates.extend([
            daemon_set("agent"),
            stateful_set("store", 1),
            secret("token"),
            claim("data"),
            config_map("precious").annotation("helm.sh/resource-policy", "keep"),
            webhooks("checks", [webhook("apps", "operator")]),
            hook(job("migrate"), "post-install"),
        ]);
        chart(&cluster, "addon", &templates);
        cluster.home().write("addon/crds/widget.yaml", yaml([&widget_crd()]));
        let helm = |arguments| cluster.helm(version, arguments).env("HELM_DRIVER", driver);
        helm("install addon ./addon").succeeds();
        helm("upgrade addon ./addon").succeeds();
        cluster.wait_for_ready_pods(4);

        let report = uninstall(&cluster, "helm/addon --yes -o json").succeeds().json();

        assert_eq!(kept(&report), ["ConfigMap precious", "PersistentVolumeClaim data"]);
        assert_inventory(
            &cluster,
            &before,
            &["ConfigMap apps/precious", "PersistentVolumeClaim apps/data"],
        );
        helm("install addon ./addon").succeeds();
    }
}

#[test]
fn a_dry_run_shows_the_plan_and_writes_nothing() {
    let cluster = Cluster::shared();
    let web = deployment("web", 2).pod_set("/spec/serviceAccountName", "web");
    release(
        &cluster,
        &[web, account("web"), claim("data"), secret("token").set("/stringData/key", "hunter2")],
    );
    cluster.wait_for_ready_pods(2);

    insta::assert_snapshot!(uninstall(&cluster, "addon --dry-run").run(), @"
    --- stdout
    Plan for context test (https://127.0.0.1:[port])

    ACTION   NAMESPACE   KIND                    NAME                          REASON
    mark     ns-NNNN     Secret                  sh.helm.release.v1.addon.v1   the release is being uninstalled
    delete   ns-NNNN     Deployment              web                           in the release; takes 2 Pods, 1 ReplicaSet
    check    -           Leftovers               addon                         once its pods are gone, for webhooks, APIServices and Leases that they left
    delete   ns-NNNN     Secret                  token                         in the release
    delete   ns-NNNN     ServiceAccount          web                           in the release
    check    -           AddOn                   addon                         nothing is left or terminating
    delete   ns-NNNN     Secret                  sh.helm.release.v1.addon.v1   the release's record, once all else has gone
    keep     ns-NNNN     PersistentVolumeClaim   data                          it holds data; --delete-data deletes it
    --- stderr
    Dry run: nothing was changed.
    --- exit 0
    ");
    uninstall(&cluster, "addon --dry-run=server -v").succeeds().never_prints("hunter2");
    uninstall(&cluster, "addon").run().exits(3);
    assert_eq!(writes(&cluster), [""; 0]);
}

#[test]
fn list_shows_releases_and_a_wrong_name_gets_a_hint() {
    let cluster = Cluster::shared();
    release(&cluster, &[config_map("settings")]);

    let items = uninstall(&cluster, "list -o json").succeeds().json()["items"].take();
    assert_eq!((&items[0]["name"], &items[0]["chart"]), (&json!("addon"), &json!("addon-1.0.0")));
    uninstall(&cluster, "list").succeeds().stdout_has("helm/addon   deployed");
    uninstall(&cluster, "adon --yes").run().exits(1).stderr_has("did you mean addon?");
    uninstall(&cluster, "adon --yes --ignore-not-found").succeeds();
    uninstall(&cluster, "helm/a,owner=helm --yes").run().exits(2);
    uninstall(&cluster, "--yes").run().exits(2);
    assert_eq!(writes(&cluster), [""; 0]);
}

#[test]
fn live_marks_protect_an_object_of_the_release() {
    let cluster = Cluster::shared();
    release(&cluster, &["policy", "marked", "adopted", "replaced", "plain"].map(config_map));
    let annotate = |name, key: &str, value| {
        cluster.patch("ConfigMap", name, json!({"metadata": {"annotations": {key: value}}}))
    };
    annotate("policy", "helm.sh/resource-policy", "Keep");
    annotate("marked", "teardown/keep", "true");
    annotate("adopted", "meta.helm.sh/release-name", "other");
    cluster.delete("ConfigMap", "replaced");
    cluster.create(config_map("replaced"));

    uninstall(&cluster, "addon --yes").succeeds();

    assert_eq!(
        cluster.names("ConfigMap"),
        ["adopted", "kube-root-ca.crt", "marked", "policy", "replaced"]
    );
}

#[test]
fn a_crd_that_another_release_ships_stays_until_that_one_goes() {
    let cluster = Cluster::exclusive();
    for name in ["first", "second"] {
        chart(&cluster, name, &[config_map(name)]);
        cluster.home().write(&format!("{name}/crds/widget.yaml"), yaml([&widget_crd()]));
        cluster
            .helm(3, &format!("install {name} ./{name} -n {name} --create-namespace"))
            .succeeds();
    }

    uninstall(&cluster, "first -n first --yes").succeeds().stdout_has("second/second ships it too");
    assert!(cluster.exists(CRD, "widgets.gizmo.test") && cluster.exists("Namespace", "first"));

    cluster.forget_requests();
    uninstall(&cluster, "second -n second --yes --delete-namespace").succeeds();
    assert!(!cluster.exists(CRD, "widgets.gizmo.test") && !cluster.exists("Namespace", "second"));
    assert_order(
        &cluster,
        &["delete secrets/sh.helm.release.v1.second.v1", "delete namespaces/second"],
    );
}

#[test]
fn a_kind_that_is_no_longer_served_counts_as_gone() {
    let cluster = Cluster::exclusive();
    release_that_helm_cannot_uninstall(&cluster);

    uninstall(&cluster, "addon --yes").succeeds();

    assert_eq!((releases(&cluster), cluster.exists("ConfigMap", "settings")), ("".into(), false));
}

#[test]
fn a_failed_upgrade_leaves_objects_of_both_revisions() {
    let cluster = Cluster::shared();
    release(&cluster, &[config_map("old")]);
    chart(&cluster, "addon", &[config_map("new"), service("invalid").set("/spec/ports/0/port", 0)]);
    cluster.helm(3, "upgrade addon ./addon").run().exits(1);
    assert_eq!(cluster.names("ConfigMap"), ["kube-root-ca.crt", "new", "old"]);

    uninstall(&cluster, "addon --yes").succeeds();

    assert_eq!((releases(&cluster), cluster.names("ConfigMap").len()), ("".into(), 1));
}

#[test]
fn the_record_outlasts_a_stall_and_a_rerun_waits_for_the_pods() {
    let cluster = Cluster::shared();
    release(&cluster, &[deployment("web", 1).pod_set("/metadata/finalizers/0", "other.test/hold")]);
    let pod = cluster.wait_for_ready_pods(1).remove(0);

    for _ in 0..2 {
        let mut run = uninstall(&cluster, "addon --yes").spawn();
        run.expect("held by the finalizer other.test/hold").interrupt().wait().exits(130);
        cluster.helm(4, "status addon").succeeds().stdout_has("STATUS: uninstalling");
    }
    cluster.patch("Pod", name_of(&pod), json!({"metadata": {"finalizers": null}}));

    uninstall(&cluster, "addon --yes").succeeds();
    assert_eq!((releases(&cluster), cluster.names("ConfigMap").len()), ("".into(), 1));
}

#[test]
fn history_is_kept_in_a_form_that_both_helms_read() {
    let cluster = Cluster::shared();
    release(&cluster, &[config_map("settings")]);

    uninstall(&cluster, "addon --yes --keep-history").succeeds();

    assert!(!cluster.exists("ConfigMap", "settings"));
    for version in [3, 4] {
        assert_eq!(
            cluster.helm(version, "history addon -o json").succeeds().json()[0]["status"],
            "uninstalled"
        );
    }
    cluster.create(config_map("settings"));
    uninstall(&cluster, "addon --yes").succeeds();
    assert_eq!((releases(&cluster), cluster.exists("ConfigMap", "settings")), ("".into(), true));
}

#[test]
fn requests_do_not_grow_with_the_release_but_for_the_deletes() {
    let cluster = Cluster::shared();
    let part = |index| {
        let name = format!("part-{index}");
        [config_map(&name), deployment(&name, 1).pod_annotation(kubelet::STOP_AFTER, "50ms")]
    };
    release(&cluster, &(0..20).flat_map(part).collect::<Vec<_>>());
    cluster.wait_for_ready_pods(20);
    let relay = cluster.relay(|_| Fault::Pass);

    uninstall(&cluster, "addon --yes").via(&relay).succeeds();

    assert!(cluster.list("Pod").is_empty());
    let about_one =
        |it: &&crate::support::relay::Request| it.method == "GET" && it.path.contains("/part-");
    let requests = relay.requests();
    let reads = requests.iter().filter(|it| it.method != "DELETE" && !about_one(it)).count();
    // Half are the one list of each namespaced kind.
    assert!(reads < 62, "{reads} requests besides the deletes");
    assert!(requests.iter().filter(about_one).all(|it| it.path.contains("/deployments/")));
}
