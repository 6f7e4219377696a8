//! `list` and `delete` on any provider.

use serde_json::json;

use super::{Platform, Scene};
use crate::nodegroup::scene::*;
use crate::support::kubelet;
use crate::support::objects::*;

pub fn groups_are_listed_with_their_sizes_even_when_empty<P: Platform>() {
    let scene = Scene::<P>::with_old([2, 1, 4]);
    scene.platform.add_group("idle", [0, 0, 3]);

    let listed = scene.nodegroup("list -o json").succeeds().json();

    let said = |index: usize| {
        json!(["name", "provider", "totalNodes", "size"].map(|key| &listed["items"][index][key]))
    };
    assert_eq!(said(0), json!(["idle", P::PROVIDER, 0, {"target": 0, "min": 0, "max": 3}]));
    assert_eq!(said(1), json!(["old", P::PROVIDER, 2, {"target": 2, "min": 1, "max": 4}]));
    scene.nodegroup("describe old").succeeds().stdout_has("old-2");
}

pub fn groups_are_drained_together_and_then_deleted<P: Platform>() {
    let scene = Scene::<P>::with_old([2, 1, 4]);
    scene.platform.add_group("older", [1, 1, 1]);
    scene.platform.add_group("idle", [0, 0, 1]);
    scene.run_on(&["old-1"], [deployment("web", 3), pdb("web", "minAvailable", 2)], 3);

    scene.nodegroup("delete old older --yes").succeeds().stderr_has("2 NodeGroups");

    assert_eq!(
        ["old", "older", "idle"].map(|name| scene.platform.size(name)),
        [None, None, Some([0, 0, 1])]
    );
    assert_eq!((evictions(&scene.cluster).len(), pods_on(&scene.cluster, "spare").len()), (3, 3));
    assert_eq!((scene.cluster.names("Node"), scene.journals()), (vec!["spare-1".into()], vec![]));
}

pub fn a_blocker_or_a_dry_run_changes_nothing<P: Platform>() {
    let scene = Scene::<P>::with_old([1, 1, 4]);
    scene.run_on(&["old-1"], [pod("debug")], 1);

    scene.nodegroup("delete old --yes").run().exits(3).stderr_has("--force");
    scene.nodegroup("delete old --force").run().exits(3).stderr_has("no terminal");
    scene.nodegroup("delete old --force --dry-run").succeeds();
    scene.nodegroup("delete old --force --dry-run=server").succeeds();
    scene
        .nodegroup("delete old spare --force --yes")
        .run()
        .exits(3)
        .stderr_has("kubectl nodegroup drain");

    assert!(scene.cluster.writes().is_empty() && scene.platform.can_launch("old"));
    assert_eq!(scene.platform.machines("old"), ["old-1"]);

    scene.cluster.forget_requests();
    scene.nodegroup("delete old --drain=false --yes").succeeds().stderr_has("1 pod will die");
    assert_eq!((scene.platform.size("old"), evictions(&scene.cluster).len()), (None, 0));
}

pub fn the_last_group_has_one_blocker<P: Platform>() {
    let scene = Scene::<P>::with_old([1, 1, 4]);
    scene.run_on(&["old-1"], [replica_set("web", 2), pdb("web", "minAvailable", 2)], 2);
    // While a node remains, the flag lifts nothing.
    scene.nodegroup("delete old --last-group --yes").run().exits(3).stderr_has("can never allow");
    scene.cluster.delete("Node", "spare-1");

    let refused =
        scene.nodegroup("delete old --yes -o json").run().exits(3).stderr_has("--last-group");
    assert_eq!(refused.json()["blockers"].as_array().map(Vec::len), Some(1));

    scene.nodegroup("delete old --last-group --yes").succeeds();
    let writes = scene.cluster.writes();
    let deletes: Vec<_> = writes.iter().filter(|it| it.resource == "pods").collect();
    assert!(deletes.len() == 2 && deletes.iter().all(|it| it.body["gracePeriodSeconds"].is_null()));
    assert_eq!(scene.platform.size("old"), None);
}

pub fn launches_stop_before_the_drain_and_undo_resumes_them<P: Platform>() {
    let scene = Scene::<P>::with_old([1, 1, 4]);
    scene.run_on(&["old-1"], [deployment("slow", 1).pod_annotation(kubelet::STOP_AFTER, "1h")], 1);
    let relay = scene.before_evicting(|platform| assert!(!platform.can_launch("old")));

    let mut delete = scene.nodegroup("delete old --yes").via(&relay).spawn();
    delete.expect("evicted").interrupt().wait().exits(130);
    assert_eq!(scene.platform.machines("old"), ["old-1"]);

    scene.nodegroup("drain old --undo --yes").succeeds();
    assert!(scene.platform.can_launch("old") && cordoned(&scene.cluster).is_empty());
}

pub fn a_rerun_finishes_a_deletion_that_was_only_started<P: Platform>() {
    let scene = Scene::<P>::with_old([1, 1, 4]);
    scene.platform.hold_departures(true);

    scene
        .nodegroup("delete old --wait=false --yes")
        .succeeds()
        .stderr_has("NodeGroup old deletion started");
    let mut waiting = scene.nodegroup("delete old --yes").spawn();
    waiting.expect("Waiting:").kill().wait();
    assert!(scene.cluster.exists("Node", "old-1"));

    scene.platform.hold_departures(false);
    scene.nodegroup("delete old --yes").succeeds();
    assert_eq!((scene.cluster.names("Node"), scene.journals()), (vec!["spare-1".into()], vec![]));
    scene.nodegroup("delete old --yes").run().exits(1).stderr_has("no node group is named");
}
