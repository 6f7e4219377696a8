//! Clusters that other tools have damaged.

use itertools::Itertools;
use serde_json::json;

use super::fixtures::*;
use crate::support::Cluster;
use crate::support::api::has_condition;
use crate::support::objects::*;

fn findings(cluster: &Cluster, flags: &str) -> Vec<String> {
    let report = uninstall(cluster, &format!("doctor -o json {flags}")).run().exits(1).json();
    report["items"]
        .as_array()
        .expect("a list")
        .iter()
        .map(|it| it["name"].as_str().expect("a name").into())
        .sorted()
        .collect()
}

#[test]
fn dead_callers_are_fixed_and_restarting_ones_are_only_reported() {
    let cluster = Cluster::exclusive();
    uninstall(&cluster, "doctor").succeeds().stderr_has("No problems found.");
    cluster.install(converting(widget_crd(), "apps", "absent"));
    cluster.create_all([
        service("restarting"),
        webhooks("dead", [webhook("apps", "absent")]),
        webhooks("mixed", [webhook("apps", "absent"), webhook("apps", "restarting")]),
    ]);

    assert_eq!(findings(&cluster, ""), ["dead", "mixed", "mixed", "widgets.gizmo.test"]);
    uninstall(&cluster, "doctor --fix").run().exits(3);
    assert_eq!(writes(&cluster), [""; 0]);
    uninstall(&cluster, "doctor --fix --yes").succeeds();

    assert_eq!(findings(&cluster, ""), ["mixed"]);
    assert_eq!(
        cluster.get(CRD, "widgets.gizmo.test")["spec"]["conversion"],
        json!({"strategy": "None"})
    );
}

#[test]
fn a_namespace_that_a_dead_api_holds_gets_its_real_cause() {
    let cluster = Cluster::exclusive();
    cluster.create_namespace("empty");
    cluster.create(api_service("apps", "absent"));
    cluster.wait_for("APIService", "v1.meters.test", |it| {
        it["status"]["conditions"][0]["status"] == "False"
    });
    cluster.delete("Namespace", "empty");
    cluster.wait_for("Namespace", "empty", |it| {
        has_condition(it, "NamespaceDeletionDiscoveryFailure")
    });

    uninstall(&cluster, "doctor")
        .run()
        .exits(1)
        .stdout_has("meters.test/v1")
        .stdout_has("calls Service apps/absent");
    uninstall(&cluster, "doctor --fix --yes").succeeds();

    cluster.wait_until_gone("Namespace", "empty");
}

#[test]
fn finalizers_go_only_when_asked_and_a_stuck_release_is_finished() {
    let cluster = Cluster::exclusive();
    release_that_helm_cannot_uninstall(&cluster);
    cluster.create(secret("held").finalizer(FINALIZER));
    cluster.delete("Secret", "held");

    assert_eq!(findings(&cluster, "--stuck-after=0"), ["held", "sh.helm.release.v1.addon.v1"]);
    uninstall(&cluster, "doctor --fix --yes --stuck-after=0").succeeds();
    assert_eq!(
        (cluster.names("Secret"), cluster.exists("ConfigMap", "settings")),
        (vec!["held".into()], false)
    );
    uninstall(&cluster, "doctor --fix --yes --stuck-after=0 --remove-finalizers").succeeds();

    uninstall(&cluster, "doctor --stuck-after=0").succeeds();
}

#[test]
fn a_webhook_that_is_called_by_its_url_may_be_in_another_cluster() {
    let cluster = Cluster::exclusive();
    let mut entry = webhook("", "policy");
    entry["clientConfig"] = serde_json::json!({"url": "https://policy.control-plane.svc/validate"});
    cluster.create(webhooks("hosted", [entry]));

    uninstall(&cluster, "doctor").succeeds().stderr_has("No problems found");
}

#[test]
fn a_release_that_helm_is_uninstalling_is_left_to_helm() {
    let cluster = Cluster::exclusive();
    release(&cluster, &[config_map("settings"), hook(job("tidy"), "pre-delete")]);
    let _helm = cluster.helm(3, "uninstall addon").spawn();
    crate::support::wait::until("Helm's hook", || cluster.exists("Job", "tidy"));
    std::thread::sleep(std::time::Duration::from_secs(2));

    let fixed = uninstall(&cluster, "doctor --fix --stuck-after 1s --yes").succeeds();

    fixed.stderr_has("Helm may still be at it").stderr_has("Nothing that --fix can fix");
}
