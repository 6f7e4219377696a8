//! Helm's delete hooks.

use serde_json::json;

use super::fixtures::*;
use crate::support::objects::*;
use crate::support::relay::{Fault, first};
use crate::support::{Cluster, kubelet};

const POLICY: &str = "helm.sh/hook-delete-policy";

fn creations(cluster: &Cluster) -> Vec<String> {
    let created = cluster.writes().into_iter().filter(|write| write.verb == "create");
    created
        .map(|write| name_of(&write.body).to_owned())
        .filter(|it| !it.starts_with("teardown-"))
        .collect()
}

#[test]
fn hooks_run_by_weight_around_the_deletes_and_leave_nothing() {
    let cluster = Cluster::shared();
    let drain = job("a-drain").pod_set("/spec/containers/0/command", json!(["drain", "--all"]));
    release(
        &cluster,
        &[
            config_map("settings"),
            hook(drain.pod_set("/spec/serviceAccountName", "z-helper"), "pre-delete"),
            hook(account("z-helper"), "pre-delete")
                .annotation("helm.sh/hook-weight", "-1")
                .annotation(POLICY, "hook-succeeded"),
            hook(pod("farewell").annotation(kubelet::COMPLETE, ""), "post-delete"),
        ],
    );
    cluster.create(hook(job("a-drain"), "pre-delete"));

    uninstall(&cluster, "addon --yes")
        .succeeds()
        .stdout_has("a pre-delete hook: drain in localhost/app:1");

    assert_eq!(creations(&cluster), ["z-helper", "a-drain", "farewell"]);
    assert_order(
        &cluster,
        &[
            "create jobs/a-drain",
            "delete serviceaccounts/z-helper",
            "delete configmaps/settings",
            "create pods/farewell",
            "delete pods/farewell",
            "delete secrets/sh.helm.release.v1.addon.v1",
        ],
    );
    assert!(cluster.list("Job").is_empty() && cluster.list("Pod").is_empty());
}

#[test]
fn a_failing_hook_shows_its_log_and_stops_everything() {
    let cluster = Cluster::shared();
    let refusing = job("wipe").set("/spec/backoffLimit", 0).pod_annotation(kubelet::FAIL, "");
    release(
        &cluster,
        &[
            config_map("settings"),
            hook(refusing.pod_annotation(kubelet::LOG, "confirmation is off\n"), "pre-delete"),
            hook(config_map("input"), "pre-delete").annotation(POLICY, "hook-succeeded"),
        ],
    );

    uninstall(&cluster, "addon --yes")
        .run()
        .exits(1)
        .stderr_has("confirmation is off")
        .stderr_has("--no-hooks");

    assert_eq!(cluster.names("ConfigMap"), ["kube-root-ca.crt", "settings"]);
    cluster.helm(4, "status addon").succeeds().stdout_has("STATUS: deployed");
    uninstall(&cluster, "addon --yes --no-hooks").succeeds();
    assert!(cluster.list("Job").is_empty() && releases(&cluster).is_empty());
}

#[test]
fn a_pending_hook_says_why() {
    for (pending, cause) in [
        (
            job("wait").pod_set("/spec/nodeSelector/absent", "true"),
            "cannot be scheduled: 0/3 nodes",
        ),
        (
            job("wait").pod_set("/spec/serviceAccountName", "absent"),
            "serviceaccount \"absent\" not found",
        ),
    ] {
        let cluster = Cluster::shared();
        release(&cluster, &[config_map("settings"), hook(pending, "pre-delete")]);

        uninstall(&cluster, "addon --yes").spawn().expect(cause).interrupt().wait().exits(130);

        assert!(cluster.exists("ConfigMap", "settings"));
    }
}

#[test]
fn a_rerun_does_not_repeat_the_pre_delete_hooks() {
    let cluster = Cluster::shared();
    release(&cluster, &[config_map("settings"), hook(job("drain"), "pre-delete")]);
    let relay =
        cluster.relay(first(1, |request| request.is("DELETE", "/settings"), Fault::status(403)));
    uninstall(&cluster, "addon --yes").via(&relay).run().exits(1);

    uninstall(&cluster, "addon --yes").succeeds();

    assert_eq!(creations(&cluster), ["drain"]);
    assert!(cluster.list("Job").is_empty() && releases(&cluster).is_empty());
}

#[test]
fn a_hook_may_delete_the_kinds_that_the_release_uses() {
    let cluster = Cluster::exclusive();
    nodes(&cluster, 1);
    cluster.install(widget_crd());
    release(&cluster, &[widget("one"), hook(job("wipe"), "pre-delete")]);
    let api = cluster.api();
    let relay = cluster.relay(move |request| {
        if request.is("POST", "/jobs") {
            api.delete(CRD, "widgets.gizmo.test");
            api.wait_until_gone(CRD, "widgets.gizmo.test");
        }
        Fault::Pass
    });

    uninstall(&cluster, "addon --yes").via(&relay).succeeds();

    assert_eq!(releases(&cluster), "");
}

#[test]
fn hooks_need_a_decision_while_custom_resources_are_kept() {
    let cluster = Cluster::exclusive();
    nodes(&cluster, 1);
    let subject =
        serde_json::json!({"kind": "ServiceAccount", "name": "default", "namespace": "apps"});
    cluster.create(binding("ClusterRole", "cluster-admin", subject).set("/metadata/name", "wipe"));
    release(&cluster, &[widget_crd(), hook(job("wipe"), "pre-delete")]);
    cluster.install(widget_crd());
    cluster.create(widget("users"));

    uninstall(&cluster, "addon --yes --keep-crds")
        .run()
        .exits(3)
        .stderr_has("--no-hooks or --run-hooks");
    uninstall(&cluster, "addon --yes --keep-crds --run-hooks").succeeds();

    assert_eq!(
        (creations(&cluster), cluster.names("Widget")),
        (vec!["wipe".into()], vec!["users".into()])
    );
}

#[test]
fn a_hook_is_neither_replaced_nor_removed_while_it_owns_something_marked() {
    let cluster = Cluster::shared();
    let export = hook(job("export"), "pre-delete");
    release(&cluster, &[config_map("settings"), export.clone()]);
    let stale = cluster.create(export);
    cluster.create(secret("exported").label("teardown/keep", "true").owned_by(&stale));

    let output = uninstall(&cluster, "addon --yes").run().exits(1);
    output.stderr_has("exported, which is marked teardown/keep").stderr_has("--no-hooks");
    uninstall(&cluster, "addon --yes --no-hooks").succeeds();

    assert_eq!(uid_of(&cluster.get("Job", "export")), uid_of(&stale));
    assert!(cluster.exists("Secret", "exported") && !cluster.exists("ConfigMap", "settings"));
}
