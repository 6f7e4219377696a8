//! What is particular to GKE's node pools.

use serde_json::json;

use super::Gke;
use super::fake::Mishap;
use super::project::PROJECT;
use crate::nodegroup::providers::{Platform, Scene};

/// `wide` has three zones, each with limits of 1 and 4.
fn with_wide(targets: [usize; 3]) -> Scene<Gke> {
    let scene = Scene::<Gke>::with_old([1, 0, 4]);
    scene.platform.fake.change(|project| project.add_pool("wide", &targets, [1, 4]));
    scene
}

fn targets(scene: &Scene<Gke>) -> Vec<usize> {
    scene.platform.fake.service().project.migs_of("wide").map(|(_, mig)| mig.target).collect()
}

#[test]
fn sizes_are_totals_though_gke_counts_by_zone() {
    let scene = with_wide([1, 1, 1]);
    let listed = scene.nodegroup("list wide -o json").succeeds().json();
    assert_eq!(listed["items"][0]["size"], json!({"target": 3, "min": 3, "max": 12}));

    scene.nodegroup("scale wide --nodes 5 --yes").run().exits(3).stderr_has("3 or 6");
    scene.nodegroup("scale wide --nodes 6 --nodes-max 10 --yes").succeeds();
    assert_eq!(targets(&scene), [2, 2, 2]);
    let limits = scene.platform.fake.service().project.pools["wide"].autoscaling.clone();
    assert_eq!(limits, json!({"enabled": true, "totalMinNodeCount": 3, "totalMaxNodeCount": 10}));

    scene.nodegroup("scale wide --nodes 3 --yes").succeeds();
    assert_eq!(targets(&scene), [1, 1, 1]);
    assert_eq!(scene.platform.fake.calls("nodePools.setSize").len(), 1);
}

#[test]
fn growing_never_lowers_the_fullest_zone() {
    let scene = with_wide([3, 1, 1]);

    let refused = scene.nodegroup("scale wide --nodes 6 --yes").run().exits(3);

    refused.stderr_has("undrained").stderr_has("the nearest that it can have: 9");
}

#[test]
fn a_cluster_runs_one_operation_at_a_time() {
    let scene = with_wide([1, 1, 1]);
    let fake = &scene.platform.fake;
    let refusal = (400, "Cluster is running incompatible operation of somebody else");
    fake.suffer(Mishap { method: "nodePools.delete", refusal, applied: false });

    scene.nodegroup("delete old wide --yes").succeeds();

    let tries = ["nodePools.setAutoscaling", "nodePools.delete"].map(|it| fake.calls(it).len());
    assert_eq!(tries, [2, 3]);
    assert_eq!(scene.cluster.names("Node"), ["spare-1"]);
}

#[test]
fn a_failed_deletion_is_reported_and_tried_again() {
    let scene = Scene::<Gke>::with_old([1, 0, 4]);
    scene.platform.fake.service().next_failure = Some("a disk is in use");
    let delete = scene.nodegroup("delete old --drain=false --yes");

    delete.clone().run().exits(1).stderr_has("a disk is in use");
    delete.succeeds();

    assert_eq!(scene.platform.size("old"), None);
}

#[test]
fn a_pools_instance_group_cannot_be_declared() {
    let scene = Scene::<Gke>::with_old([1, 0, 4]);
    let name = "gke-prod-old-a-grp";
    let group = format!("--group 0:4:{PROJECT}/zones/eu-a/instanceGroups/{name}");

    let refused = scene.nodegroup(&format!("delete {name} --yes {group}")).run().exits(3);

    refused.stderr_has("is part of GKE's node pool old");
}

#[test]
fn a_cluster_with_no_nodes_is_known_by_its_context() {
    let scene = Scene::<Gke>::with_old([0, 0, 4]);
    let mut kubeconfig = scene.cluster.kubeconfig();
    kubeconfig["contexts"][0]["name"] = "gke_shop_eu_prod".into();
    scene.cluster.home().write("gke", kubeconfig.to_string());

    scene.nodegroup("scale old -N 1 --yes --kubeconfig gke --context gke_shop_eu_prod").succeeds();

    assert_eq!(scene.platform.machines("old"), ["old-1"]);
}
