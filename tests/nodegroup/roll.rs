//! What `roll` does alike on every provider, tried on one.

use std::sync::Once;

use serde_json::json;

use super::gcp::Zonal;
use super::providers::{Platform, Scene};
use super::scene::*;
use crate::support::objects::*;
use crate::support::relay::Fault;
use crate::support::{kubelet, wait};

fn alone(size: usize) -> Scene<Zonal> {
    let scene = Scene::<Zonal>::with_old([size, 1, size]);
    scene.cluster.delete("Node", "spare-1");
    scene
}

#[test]
fn the_plan_shows_the_batches() {
    let scene = alone(3);
    scene.run_on(&["old-1"], [stateful_set("db", 2)], 2);

    let plan = scene.nodegroup("roll old --max-surge 2 --dry-run").succeeds();

    plan.stdout_has(
        "old     1       old-2          eu-a    0\nold     2       old-3, old-1   eu-a    2\n",
    );
    assert!(scene.cluster.writes().is_empty());
}

#[test]
fn bad_arguments_change_nothing() {
    let scene = alone(2);
    for flags in ["--max-surge 0", "--max-surge -1", "--max-surge 0%", "--max-surge half", "-l =x"]
    {
        scene.nodegroup(&format!("roll old --yes {flags}")).run().exits(2);
    }
    scene.nodegroup("roll old --yes -l size=huge").succeeds();

    assert!(scene.cluster.writes().is_empty());
    assert_eq!(scene.platform.machines("old"), ["old-1", "old-2"]);
}

#[test]
fn a_blocker_in_the_last_batch_is_found_before_the_first_launch() {
    let scene = alone(3);
    scene.run_on(&["old-3"], [stateful_set("db", 1), pdb("db", "maxUnavailable", 0)], 1);

    scene.nodegroup("roll old --yes").run().exits(3).stderr_has("PodDisruptionBudget");
    assert!(scene.cluster.writes().is_empty());

    scene.nodegroup("roll old --yes -l kubernetes.io/hostname!=old-3").succeeds();
    assert_eq!(scene.platform.machines("old"), ["old-3", "old-4", "old-5"]);
}

#[test]
fn a_blocker_that_comes_later_stops_the_roll_with_the_waiting_nodes_open() {
    let scene = alone(3);
    scene.run_on(&["old-1"], [deployment("a", 1)], 1);
    scene.run_on(&["old-2"], [deployment("b", 2)], 3);
    scene.run_on(&["old-3"], [deployment("c", 3)], 6);
    let (api, once) = (scene.cluster.api(), Once::new());
    let relay = scene.cluster.relay(move |request| {
        if request.is("POST", "/eviction") {
            once.call_once(|| _ = api.create(pod("debug").on_node("old-2")));
        }
        Fault::Pass
    });

    scene.nodegroup("roll old --yes").via(&relay).run().exits(1).stderr_has("debug");
    assert_eq!((cordoned(&scene.cluster), pods_on(&scene.cluster, "old-2").len()), (vec![], 3));

    scene.cluster.delete("Pod", "debug");
    scene.nodegroup("roll old --yes").succeeds();
    assert_eq!(scene.cluster.names("Node"), ["old-4", "old-5", "old-6"]);
    assert_eq!(scene.platform.size("old"), Some([3, 1, 3]));
}

#[test]
fn a_new_node_takes_over_only_with_its_daemons_and_without_start_up_taints() {
    let scene = alone(1);
    let agent = daemon_set("agent").pod_set("/spec/tolerations/-", json!({"operator": "Exists"}));
    scene.cluster.create_all([agent, stateful_set("db", 1)]);
    scene.cluster.wait_for_ready_pods(2);
    let never_ready = |value: Option<&str>| {
        let template = json!({"metadata": {"annotations": {kubelet::NEVER_READY: value}}});
        let spec = json!({"updateStrategy": {"type": "OnDelete"}, "template": template});
        scene.cluster.patch("DaemonSet", "agent", json!({"spec": spec}));
        scene.cluster.wait_for("DaemonSet", "agent", |it| {
            it["status"]["observedGeneration"] == it["metadata"]["generation"]
        });
    };
    never_ready(Some("true"));
    let taint =
        |taints| _ = scene.cluster.patch("Node", "old-2", json!({"spec": {"taints": taints}}));

    let mut roll = scene.nodegroup("roll old --yes").spawn();
    wait::until("the new node", || scene.cluster.exists("Node", "old-2"));
    roll.expect("Node old-2 waits for Pod");
    taint(json!([{"key": "node.cilium.io/agent-not-ready", "effect": "NoSchedule"}]));
    never_ready(None);
    scene.cluster.delete("Pod", &pods_on(&scene.cluster, "old-2")[0]);
    scene.cluster.wait_for_ready_pods(3);
    roll.expect("still has the taint node.cilium.io/agent-not-ready");
    assert!(cordoned(&scene.cluster).is_empty());
    taint(json!(null));
    roll.wait().success();

    assert!(pods_on(&scene.cluster, "old-2").contains(&"db-0".into()));
}

#[test]
fn a_cloud_group_that_cluster_api_owns_is_drained_but_not_changed() {
    let scene = Scene::<Zonal>::with_old([2, 0, 4]);
    let owner = json!({"metadata": {"annotations": {"cluster.x-k8s.io/cluster-name": "prod"}}});
    scene.cluster.patch("Node", "old-1", owner);

    for command in ["roll old", "scale old --by 1", "remove-node old-2", "delete old"] {
        scene.nodegroup(&format!("{command} --yes")).run().exits(3).stderr_has("Cluster API");
    }
    scene.nodegroup("drain old --yes").succeeds();

    assert!(scene.platform.can_launch("old"));
}
