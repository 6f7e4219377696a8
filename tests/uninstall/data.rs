//! Data behind operators, and the volumes that outlast a claim.

use serde_json::json;

use super::fixtures::*;
use crate::support::objects::*;
use crate::support::{Cluster, wait};

fn policy(cluster: &Cluster, volume: &str) -> serde_json::Value {
    cluster.get("PersistentVolume", volume)["spec"]["persistentVolumeReclaimPolicy"].take()
}

fn wait_until_released(cluster: &Cluster, volume: &str) {
    cluster.wait_for("PersistentVolume", volume, |it| it["status"]["phase"] == "Released");
}

#[test]
fn the_claims_of_an_operators_stateful_set_are_shown_and_their_volumes_retained_first() {
    let cluster = Cluster::exclusive();
    cluster.install(widget_crd());
    let stored = |name| widget(name).set("/spec/volume/size", "1Gi");
    install(&cluster, &[stored("owned"), stored("unowned"), widget("monitor")]);
    cluster.create(with_claims(stateful_set("owned", 0)).owned_by(&cluster.get("Widget", "owned")));
    ["data-owned-0", "data-unowned-0", "data-monitor-0"]
        .map(claim)
        .into_iter()
        .for_each(|it| bind(&cluster, it));

    let report = uninstall(&cluster, "-f addon.yaml --yes -o json").succeeds().json();

    assert_eq!(
        kept(&report),
        ["PersistentVolumeClaim data-owned-0", "PersistentVolumeClaim data-unowned-0"]
    );
    assert_order(&cluster, &["patch persistentvolumes/data-owned-0", "delete widgets/owned"]);
    let policies =
        ["data-owned-0", "data-unowned-0", "data-monitor-0"].map(|it| policy(&cluster, it));
    assert_eq!(policies, ["Retain", "Retain", "Delete"]);
}

#[test]
fn with_delete_data_the_run_and_its_rerun_end_when_the_volume_has_gone() {
    let cluster = Cluster::exclusive();
    cluster.home().write("addon.yaml", yaml([&claim("data")]));
    bind(&cluster, claim("data"));
    let command = uninstall(&cluster, "-f addon.yaml --delete-data --yes");

    command
        .clone()
        .arg("--timeout=3s")
        .run()
        .exits(1)
        .stderr_has("PersistentVolume data still awaits");
    let mut rerun = command.spawn();
    rerun.expect("still awaits its driver");
    cluster.delete("PersistentVolume", "data");

    rerun.wait().success();
}

#[test]
fn a_driver_stays_while_a_released_volume_awaits_it() {
    let cluster = Cluster::exclusive();
    let driver = object("storage.k8s.io/v1", "CSIDriver", DRIVER).set("/spec", json!({}));
    install(&cluster, &[driver, deployment("disks", 1)]);
    bind(&cluster, claim("data"));
    cluster.delete("PersistentVolumeClaim", "data");
    wait_until_released(&cluster, "data");
    let command = uninstall(&cluster, "-f addon.yaml --yes --timeout 3s");

    command.clone().run().exits(1).stderr_has("PersistentVolume data");
    assert!(writes(&cluster).is_empty());

    cluster.patch(
        "PersistentVolume",
        "data",
        json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}),
    );
    command.succeeds();
}

#[test]
fn generated_configuration_goes_with_its_owner_and_a_credential_does_not() {
    let cluster = Cluster::exclusive();
    nodes(&cluster, 1);
    cluster.install(widget_crd());
    cluster.restart_controllers();
    install(&cluster, &[widget("main")]);
    let mount = json!({"name": "config", "secret": {"secretName": "config"}});
    let made = [
        secret("config"),
        secret("password"),
        deployment("server", 1).pod_set("/spec/volumes/-", mount),
    ];
    cluster.create_all(made.map(|it| it.owned_by(&cluster.get("Widget", "main"))));
    cluster.wait_for_ready_pods(1);

    uninstall(&cluster, "-f addon.yaml --yes").succeeds();

    wait::until("the configuration to go", || cluster.names("Secret") == ["password"]);
}

#[test]
fn a_finalizer_is_announced_with_what_it_may_delete() {
    let cluster = Cluster::exclusive();
    cluster.install(widget_crd());
    install(&cluster, &[widget("bucket").finalizer("cloud.test/delete")]);
    cluster.patch_status(
        "Widget",
        "bucket",
        json!({"ackResourceMetadata": {"arn": "arn:aws:s3:::photos"}}),
    );

    let plan = uninstall(&cluster, "-f addon.yaml --dry-run").succeeds();

    plan.stderr_has("will clean up after Widget apps/bucket, and may delete arn:aws:s3:::photos");
}
