//! What is particular to Karpenter.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use super::Karpenter;
use super::stand_in::KARPENTER;
use crate::nodegroup::providers::{Platform, Scene};
use crate::support::kubelet;
use crate::support::objects::*;
use crate::support::relay::Fault;

/// `spot` follows demand, and has two nodes.
fn with_spot() -> Scene<Karpenter> {
    let scene = Scene::<Karpenter>::with_old([0, 0, 1]);
    let limits = json!({"cpu": 100, "memory": "1Ti"});
    let pool = scene.cluster.create(KARPENTER.bare_group("spot").set("/spec/limits", limits));
    scene.platform.0.change(|it| (0..2).for_each(|_| it.launch(&pool)));
    scene
}

#[test]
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
fn a_run_that_fails_between_the_claim_and_the_size_is_finished() {
    let scene = Scene::<Karpenter>::with_old([3, 0, 6]);
    let (api, deletes) = (scene.cluster.api(), AtomicUsize::new(0));
    // The write that would lower the size is refused.
    let relay = scene.cluster.relay(move |request| {
        if request.is("DELETE", "/nodeclaims/") {
            deletes.fetch_add(1, SeqCst);
        } else if request.is("PATCH", "/nodepools/") && deletes.load(SeqCst) > 0 {
            api.wait_until_gone("NodeClaim", "old-2");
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
fn orphaned_claims_are_drained_and_deleted() {
    let scene = with_spot();
    for claim in ["spot-1", "spot-2"] {
        scene.cluster.patch("NodeClaim", claim, json!({"metadata": {"ownerReferences": null}}));
    }
    scene.cluster.delete("NodePool", "spot");
    scene.run_on(&["spot-1"], [deployment("web", 1)], 1);

    scene.nodegroup("delete spot --yes").succeeds().stderr_has("evicted");

    assert!(scene.cluster.names("NodeClaim").is_empty());
}
