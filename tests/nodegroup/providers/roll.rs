//! `roll` on any provider.

use itertools::Itertools;

use super::{Platform, Scene};
use crate::nodegroup::scene::*;
use crate::support::objects::*;
use crate::support::{kubelet, wait};

/// Its pods have nowhere to go but to new machines.
fn alone<P: Platform>(size: usize) -> Scene<P> {
    let scene = Scene::<P>::with_old([size; 3]);
    scene.cluster.delete("Node", "spare-1");
    scene
}

pub fn every_machine_is_replaced_in_batches_and_no_pod_moves_twice<P: Platform>() {
    let scene = alone::<P>(3);
    let apps =
        [apart(stateful_set("db", 3), HOST), pdb("db", "maxUnavailable", 1), deployment("web", 6)];
    scene.cluster.create_all(apps);
    scene.cluster.wait_for_ready_pods(9);
    wait_for_budget(&scene.cluster, "db", 1);
    let platform = scene.platform.clone();
    let (relay, sizes) = before_evictions(&scene.cluster, move |_, _| {
        platform.size("old").map(|[target, ..]| target)
    });

    scene.nodegroup("roll old --max-surge 2 --yes").via(&relay).succeeds();

    assert_eq!(
        sizes.lock().iter().flatten().dedup().collect_vec(),
        [&4, &5],
        "one machine, and then two"
    );
    assert_eq!(scene.cluster.writes().iter().filter(|it| it.subresource == "eviction").count(), 9);
    assert_eq!(scene.cluster.names("Node"), ["old-4", "old-5", "old-6"]);
    assert_eq!((scene.platform.size("old"), scene.journals()), (Some([3; 3]), vec![]));
    assert!(cordoned(&scene.cluster).is_empty() && scene.platform.can_launch("old"));
}

pub fn machines_that_do_not_come_up_are_given_back<P: Platform>() {
    let scene = alone::<P>(2);
    scene.run_on(&["old-1"], [deployment("web", 2)], 2);
    scene.platform.hold_boots(true);

    let failed = scene.nodegroup("roll old --give-up-after 5s --yes").run().exits(1);

    failed.stderr_has("did not become Ready within 5s").stderr_has("/old --undo");
    assert_eq!(scene.platform.machines("old"), ["old-1", "old-2"]);
    assert_eq!(scene.platform.size("old"), Some([2; 3]));
    assert!(cordoned(&scene.cluster).is_empty() && evictions(&scene.cluster).is_empty());
    assert!(scene.platform.can_launch("old"));
}

pub fn a_killed_roll_is_backed_out_or_finished<P: Platform>() {
    let scene = alone::<P>(2);
    scene
        .cluster
        .create(apart(stateful_set("db", 2), HOST).pod_annotation(kubelet::STOP_AFTER, "2s"));
    scene.cluster.wait_for_ready_pods(2);
    let roll = scene.nodegroup("roll old --yes");

    roll.clone().spawn().expect("evicted").kill().wait();
    scene
        .nodegroup("scale old -N 4 -M 4 --yes")
        .run()
        .exits(3)
        .stderr_has("has not finished replacing");
    wait::until("the pod to move", || pods_on(&scene.cluster, "old-3").len() == 1);
    scene.cluster.wait_for_ready_pods(2);
    scene.nodegroup("drain old --undo --yes").succeeds();
    assert_eq!(scene.cluster.names("Node"), ["old-1", "old-2"]);
    assert_eq!((scene.platform.size("old"), scene.journals()), (Some([2; 3]), vec![]));
    assert!(cordoned(&scene.cluster).is_empty() && scene.platform.can_launch("old"));

    roll.clone().spawn().expect("reduced").expect("evicted").kill().wait();
    roll.succeeds().stderr_has("has replaced 1 of 2 machines");
    assert_eq!(scene.cluster.names("Node"), ["old-4", "old-5"]);
    assert_eq!((scene.platform.size("old"), scene.journals()), (Some([2; 3]), vec![]));
}
