//! Drains whose pods need nodes that Karpenter has yet to launch.

use serde_json::json;

use super::Karpenter;
use crate::nodegroup::providers::{Platform, Scene};
use crate::nodegroup::scene::*;
use crate::support::api::has_condition;
use crate::support::controllers::karpenter::node_pool;
use crate::support::objects::*;
use crate::support::{Cluster, wait};

/// `old` follows demand, and Karpenter prefers it. Its one node runs four pods that move one at a time.
fn with_web(new: Option<Object>) -> Scene<Karpenter> {
    let cluster = Cluster::exclusive();
    let scene = Scene { platform: Karpenter::start(&cluster).into(), cluster };
    scene.platform.create(node_pool("old", &[8]).set("/spec/weight", 10));
    let web = deployment("web", 4).pod_set("/spec/containers/0/resources/requests/cpu", "1500m");
    scene.cluster.create_all([web, pdb("web", "maxUnavailable", 1)]);
    scene.cluster.wait_for_ready_pods(4);
    scene.platform.wait_for_nodes("old", 1);
    new.into_iter().for_each(|pool| scene.platform.create(pool));
    scene
}

fn wait_until_ready(scene: &Scene<Karpenter>, pool: &str) {
    scene.cluster.wait_for("NodePool", pool, |pool| has_condition(pool, "Ready"));
}

fn launches(scene: &Scene<Karpenter>) -> [usize; 2] {
    ["old", "new"].map(|pool| scene.platform.controller.fleet().launches(pool))
}

fn placeholders(scene: &Scene<Karpenter>) -> usize {
    scene.cluster.within("kube-system").list("Pod").len()
}

#[test]
#[ignore = "needs root, for a real controller"]
fn one_node_for_all_the_pods_comes_before_any_moves() {
    let scene = with_web(Some(node_pool("new", &[2, 4, 8, 16])));
    wait_until_ready(&scene, "new");
    scene.platform.hold_boots(true);
    let before = scene.cluster.names("Pod");

    let mut delete = scene.nodegroup("delete old --yes").spawn();
    delete.expect("Deployment apps/web waits for a node that is on its way");
    assert_eq!(scene.cluster.names("Pod"), before);
    scene.platform.hold_boots(false);
    delete.wait().success();

    assert_eq!((launches(&scene), pods_on(&scene.cluster, "new-1").len()), ([1, 1], 4));
    assert_eq!(scene.cluster.names("Node"), ["new-1"]);
}

#[test]
#[ignore = "needs root, for a real controller"]
fn a_pool_counts_only_if_it_is_ready_and_has_room() {
    let broken = node_pool("new", &[8]).set("/spec/template/spec/nodeClassRef/name", "typo");
    let scene = with_web(Some(broken.set("/spec/limits/cpu", "4")));
    let mend = |spec| _ = scene.cluster.patch("NodePool", "new", json!({"spec": spec}));

    scene.nodegroup("drain old --yes").run().exits(3).stderr_has("no remaining node fits 4 pods");
    mend(json!({"template": {"spec": {"nodeClassRef": {"name": "default"}}}}));
    wait_until_ready(&scene, "new");
    scene.nodegroup("delete old --yes").run().exits(3).stderr_has("no remaining node fits 2 pods");
    assert!(scene.cluster.writes().is_empty());

    mend(json!({"limits": {"cpu": "16"}}));
    scene.nodegroup("drain old --yes").succeeds();
    assert_eq!((launches(&scene), placeholders(&scene)), ([1, 1], 0));
}

#[test]
#[ignore = "needs root, for a real controller"]
fn if_no_node_comes_no_pod_moves_and_no_placeholder_stays() {
    let scene = with_web(Some(node_pool("new", &[1])));
    wait_until_ready(&scene, "new");
    let before = scene.cluster.names("Pod");

    let failed = scene.nodegroup("drain old --give-up-after 5s --yes").run().exits(1);
    failed.stderr_has("Deployment apps/web stays where it is");
    assert_eq!((scene.cluster.names("Pod"), placeholders(&scene)), (before, 0));

    let mut drain = scene.nodegroup("drain old --yes").spawn();
    wait::until("the placeholders", || placeholders(&scene) == 4);
    drain.kill().wait();
    scene.nodegroup("drain old --undo --yes").succeeds();
    assert_eq!(placeholders(&scene), 0);
}

#[test]
#[ignore = "needs root, for a real controller"]
fn nodes_that_are_refilled_stop_the_drain() {
    let scene = with_web(Some(node_pool("new", &[8])));
    wait_until_ready(&scene, "new");

    let failed = scene.nodegroup("drain -l karpenter.sh/nodepool=old --yes").run().exits(1);

    failed.stderr_has("refilled as fast as they are drained");
    assert!(launches(&scene)[0] <= 5, "{:?}", launches(&scene));
    scene.cluster.wait_for_ready_pods(4);
}

#[test]
#[ignore = "needs root, for a real controller"]
fn a_pool_that_follows_demand_is_rolled_through_its_pods() {
    let scene = with_web(None);

    scene.nodegroup("roll old --yes").succeeds();

    assert_eq!(scene.cluster.names("Node"), ["old-2"]);
    assert_eq!(pods_on(&scene.cluster, "old-2").len(), 4);
}
