//! Rolls across zones, and beside Google's own updates.

use itertools::Itertools;
use serde_json::json;

use super::{Gke, Regional, Zonal};
use crate::nodegroup::providers::{Platform, Scene};
use crate::nodegroup::scene::*;
use crate::support::objects::*;

/// Its odd-numbered machines are in `eu-a`, and the others in `eu-b`.
fn across_zones(size: usize) -> Scene<Regional> {
    let scene = Scene::<Regional>::with_old([1, 0, 9]);
    scene.cluster.delete("Node", "spare-1");
    let spread = |mig: &mut super::project::Mig| (mig.spread, mig.target) = (true, size);
    scene.platform.fake.change(|it| it.migs_of("old").for_each(|(_, mig)| spread(mig)));
    scene
}

fn zones<P: Platform>(scene: &Scene<P>, group: &str) -> String {
    let nodes = scene.platform.machines(group).into_iter().map(|it| scene.cluster.get("Node", &it));
    nodes
        .map(|node| node["metadata"]["labels"][ZONE].to_string())
        .sorted()
        .join("")
        .replace(['"', '-'], "")
        .replace("eu", "")
}

#[test]
fn a_regional_group_never_has_cause_to_redistribute() {
    for (size, even) in [(4, "aabb"), (5, "aaabb")] {
        let scene = across_zones(size);
        let old = scene.platform.machines("old");

        scene.nodegroup("roll old --max-surge 2 --yes").succeeds();

        assert!(scene.platform.machines("old").iter().all(|machine| !old.contains(machine)));
        assert_eq!(scene.platform.fake.service().project.migs["old"].worst_skew, 1);
        assert_eq!(zones(&scene, "old"), even);
    }
}

#[test]
fn a_zonal_volume_gets_its_new_node_in_its_zone() {
    let scene = across_zones(2);
    let zone = json!({"key": ZONE, "operator": "In", "values": ["eu-b"]});
    let (modes, size) = (["ReadWriteOnce"], json!({"storage": "1Gi"}));
    let disk = json!({"capacity": size, "accessModes": modes, "csi": {"driver": "example.test", "volumeHandle": "data"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}}});
    let claim =
        json!({"accessModes": modes, "resources": {"requests": size}, "volumeName": "data"});
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
    scene.cluster.create_all([
        object("v1", "PersistentVolume", "data").set("/spec", disk),
        object("v1", "PersistentVolumeClaim", "data").set("/spec", claim),
    ]);
    scene.cluster.wait_for("PersistentVolumeClaim", "data", |it| it["status"]["phase"] == "Bound");
    scene.cluster.create(stateful_set("db", 1).pod_set("/spec/volumes/-", volume));
    scene.cluster.wait_for_ready_pods(1);

    scene.nodegroup("remove-node old-2 --replace --yes").succeeds();

    // Google put `old-3` into the other zone, so it was given back.
    assert_eq!(scene.platform.machines("old"), ["old-1", "old-4"]);
    assert_eq!(pods_on(&scene.cluster, "old-4"), ["db-0"]);
    assert_eq!(scene.platform.fake.service().project.migs["old"].worst_skew, 1);
}

#[test]
fn outdated_instances_are_rolled_unless_google_is_doing_it() {
    let scene = Scene::<Zonal>::with_old([2, 0, 9]);
    let update = |is_proactive| {
        scene.platform.fake.change(|project| {
            let mig = project.migs.get_mut("old").expect("the group");
            (mig.template, mig.target, mig.updates_proactively) = (1, 3, is_proactive);
        });
    };
    let roll = scene.nodegroup("roll old --outdated --yes");

    update(true);
    roll.clone().run().exits(3).stderr_has("stop-proactive-update");
    update(false);
    roll.clone().succeeds();
    roll.succeeds();

    assert_eq!(scene.platform.machines("old"), ["old-3", "old-4", "old-5"]);
}

#[test]
fn each_zone_of_a_pool_replaces_its_own_once_gke_has_finished() {
    let scene = Scene::<Gke>::with_old([1, 0, 4]);
    scene.platform.fake.change(|project| project.add_pool("wide", &[1, 2, 1], [1, 2]));
    let reconcile = |is_on| {
        scene
            .platform
            .fake
            .change(|it| it.pools.get_mut("wide").expect("the pool").reconciling = is_on)
    };
    let roll = scene.nodegroup("roll wide --max-surge 100% --yes");

    reconcile(true);
    roll.clone().run().exits(3).stderr_has("wide is RECONCILING");
    reconcile(false);
    roll.succeeds();

    assert_eq!(scene.platform.machines("wide"), ["wide-5", "wide-6", "wide-7", "wide-8"]);
    assert_eq!(zones(&scene, "wide"), "abbc");
}
