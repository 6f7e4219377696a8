//! What is particular to Karpenter.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use super::Karpenter;
use crate::nodegroup::providers::{Platform, Scene};
use crate::nodegroup::scene::*;
use crate::support::api::has_condition;
use crate::support::controllers::karpenter::{POOL_LABEL, node_pool};
use crate::support::objects::*;
use crate::support::relay::Fault;
use crate::support::{kubelet, wait};

/// `spot` follows demand, and has two empty nodes.
fn with_spot() -> Scene<Karpenter> {
    let scene = Scene::<Karpenter>::with_old([0, 0, 1]);
    scene
        .platform
        .create(node_pool("spot", &[8]).set("/spec/limits", json!({"cpu": 100, "memory": "1Ti"})));
    let demand = apart(deployment("demand", 2), HOST)
        .pod_set("/spec/nodeSelector", json!({POOL_LABEL: "spot"}));
    scene.cluster.create(demand);
    scene.platform.wait_for_nodes("spot", 2);
    scene.cluster.delete("Deployment", "demand");
    wait::until("the pods to go", || scene.cluster.list("Pod").is_empty());
    scene
}

#[test]
#[ignore = "needs root, for a real controller"]
fn a_pool_that_follows_demand_has_no_size_but_loses_nodes_and_goes() {
    let scene = with_spot();
    scene.run_on(&["spot-2"], [deployment("web", 2)], 2);

    scene.nodegroup("scale spot --nodes 3 --yes").run().exits(3).stderr_has("on demand");
    scene.nodegroup("remove-node spot-1 --yes").succeeds();
    assert_eq!(scene.platform.machines("spot"), ["spot-2"]);

    scene.cluster.forget_requests();
    scene.nodegroup("delete spot --yes").succeeds();
    let writes = scene.cluster.writes().into_iter();
    let writes = writes.filter(|it| it.group == "karpenter.sh" || it.subresource == "eviction");
    let order: Vec<_> = writes.map(|it| format!("{} {}", it.verb, it.resource)).collect();
    assert_eq!(order, ["patch nodepools", "create pods", "create pods", "delete nodepools"]);
    assert!(scene.cluster.names("NodeClaim").is_empty());
}

#[test]
#[ignore = "needs root, for a real controller"]
fn undo_restores_the_limits_exactly() {
    let scene = with_spot();
    let limits = || scene.cluster.get("NodePool", "spot")["spec"]["limits"].clone();
    scene.run_on(&["spot-1"], [deployment("slow", 1).pod_annotation(kubelet::STOP_AFTER, "1h")], 1);

    scene.nodegroup("delete spot --yes").spawn().expect("evicted").kill().wait();
    assert_eq!(limits(), json!({"cpu": "0", "memory": "1Ti"}));

    scene.nodegroup("drain spot --undo --yes").succeeds();
    assert_eq!(limits(), json!({"cpu": 100, "memory": "1Ti"}));
}

#[test]
#[ignore = "needs root, for a real controller"]
fn a_run_that_fails_between_the_claim_and_the_size_is_finished() {
    let scene = Scene::<Karpenter>::with_old([3, 0, 6]);
    let claim = scene.platform.machine("old-2");
    let (api, deletes) = (scene.cluster.api(), AtomicUsize::new(0));
    // The write that would lower the size is refused.
    let relay = scene.cluster.relay(move |request| {
        if request.is("DELETE", "/nodeclaims/") {
            deletes.fetch_add(1, SeqCst);
        } else if request.is("PATCH", "/nodepools/") && deletes.load(SeqCst) > 0 {
            assert!(
                !api.exists("NodeClaim", &claim),
                "the size falls while Karpenter may count the claim"
            );
            return Fault::status(403);
        }
        Fault::Pass
    });
    scene.nodegroup("remove-node old-2 --yes").via(&relay).run().exits(1);
    scene.nodegroup("remove-node old-1 --yes").run().exits(3).stderr_has("unfinished run");

    scene.nodegroup("remove-node old-2 --yes").succeeds();

    assert_eq!(scene.platform.machines("old"), ["old-1", "old-3"]);
    assert_eq!(scene.platform.size("old"), Some([2, 0, 6]));
}

#[test]
#[ignore = "needs root, for a real controller"]
fn orphaned_claims_are_drained_and_deleted() {
    let scene = with_spot();
    for claim in scene.cluster.names("NodeClaim") {
        scene.cluster.patch("NodeClaim", &claim, json!({"metadata": {"ownerReferences": null}}));
    }
    scene.cluster.delete("NodePool", "spot");
    scene.run_on(&["spot-1"], [deployment("web", 1)], 1);

    scene.nodegroup("delete spot --yes").succeeds().stderr_has("evicted");

    assert!(scene.cluster.names("NodeClaim").is_empty());
}

#[test]
#[ignore = "needs root, for a real controller"]
fn a_node_that_is_not_to_be_disrupted_is_shrunk_last_and_not_rolled() {
    let scene = Scene::<Karpenter>::with_old([2, 0, 4]);
    scene.run_on(&["old-2"], [deployment("web", 1)], 1);
    let annotations = json!({"karpenter.sh/do-not-disrupt": "true"});
    scene.cluster.patch("Node", "old-1", json!({"metadata": {"annotations": annotations}}));

    scene.nodegroup("roll old --yes").run().exits(3).stderr_has("--ignore-do-not-disrupt");
    scene.nodegroup("scale old --by -1 --yes").succeeds();

    assert_eq!(scene.platform.machines("old"), ["old-1"]);
}

fn drift(scene: &Scene<Karpenter>, budgets: serde_json::Value) {
    let spec = json!({"disruption": {"budgets": budgets}, "template": {"metadata": {"labels": {"image": "v2"}}}});
    scene.cluster.patch("NodePool", "old", json!({"spec": spec}));
    for node in ["old-1", "old-2"] {
        scene.cluster.wait_for("NodeClaim", &scene.platform.machine(node), |it| {
            has_condition(it, "Drifted")
        });
    }
}

#[test]
#[ignore = "needs root, for a real controller"]
fn a_pool_in_which_karpenter_replaces_drifted_nodes_is_left_to_it() {
    let scene = Scene::<Karpenter>::with_old([2, 0, 4]);
    scene.platform.hold_boots(true);
    drift(&scene, json!([{"nodes": "1"}]));

    scene.nodegroup("roll old --outdated --yes").run().exits(3).stderr_has("nodes of old itself");
    wait::until("its replacement", || scene.platform.machines("old").len() == 3);
    scene
        .nodegroup("scale old --nodes 1 --yes")
        .run()
        .exits(3)
        .stderr_has("Karpenter is replacing");

    assert!(scene.cluster.writes().is_empty());
}

#[test]
#[ignore = "needs root, for a real controller"]
fn drift_that_a_budget_holds_back_is_rolled() {
    let scene = Scene::<Karpenter>::with_old([2, 0, 2]);
    drift(&scene, json!([{"nodes": "0", "reasons": ["Drifted"]}]));

    scene.nodegroup("roll old --outdated --yes").succeeds();

    assert_eq!(
        nodes_where(&scene.cluster, |node| node["metadata"]["labels"]["image"] == "v2"),
        ["old-3", "old-4"]
    );
    assert_eq!(
        (scene.platform.machines("old").len(), scene.platform.size("old")),
        (2, Some([2, 0, 2]))
    );
}

#[test]
#[ignore = "needs root, for a real controller"]
fn a_pool_that_is_built_into_auto_mode_is_drained_but_never_edited() {
    let scene = with_spot();
    let labels = json!({"app.kubernetes.io/managed-by": "eks"});
    scene.cluster.patch("NodePool", "spot", json!({"metadata": {"labels": labels}}));

    scene.nodegroup("delete spot --yes").run().exits(3).stderr_has("update-cluster-config");
    scene
        .nodegroup("drain spot --yes")
        .succeeds()
        .stderr_has("spot may launch nodes during the drain");

    assert!(scene.cluster.writes().iter().all(|it| it.resource != "nodepools"));
}
