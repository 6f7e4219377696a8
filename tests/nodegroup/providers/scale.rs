//! `scale` on any provider.

use super::{Platform, Scene};
use crate::nodegroup::scene::*;
use crate::support::objects::*;

pub fn growing_checks_the_maximum_and_waits_for_ready_nodes<P: Platform>() {
    let scene = Scene::<P>::with_old([1, 1, 2]);
    scene.nodegroup("scale old --nodes 3 --yes").run().exits(3).stderr_has("--nodes-max");
    scene.nodegroup("scale old --nodes 1 --yes").succeeds().stderr_has("No size needs to change");
    scene.platform.hold_boots(true);

    scene.nodegroup("scale old --nodes 2 --wait=false --yes").succeeds();
    assert_eq!(scene.platform.size("old"), Some([2, 1, 2]));

    let mut grow = scene.nodegroup("scale old --by 1 --nodes-max 3 --yes").spawn();
    grow.expect("old has 1 of 3 nodes");
    scene.platform.hold_boots(false);
    grow.wait().success();
    assert_eq!((scene.platform.size("old"), scene.journals()), (Some([3, 1, 3]), vec![]));
}

pub fn shrinking_drains_and_terminates_the_nodes_that_we_pick<P: Platform>() {
    let scene = Scene::<P>::with_old([4, 3, 6]);
    scene.run_on(&["old-1"], [pod("precious")], 1);
    scene.run_on(&["old-2"], [deployment("light", 1)], 2);
    scene.run_on(&["old-3"], [deployment("heavy", 3)], 5);
    scene.cluster.kill_node("old-4");
    scene.nodegroup("scale old --nodes 2 --yes").run().exits(3).stderr_has("--nodes-min");
    let relay = scene.before_evicting(|platform| assert_eq!(platform.machines("old").len(), 4));

    scene.nodegroup("scale old -N 2 -m 1 -M 2 --yes").via(&relay).succeeds();

    assert_eq!(scene.platform.machines("old"), ["old-1", "old-3"]);
    assert_eq!(scene.cluster.names("Node"), ["old-1", "old-3", "spare-1"]);
    assert_eq!((scene.platform.size("old"), evictions(&scene.cluster).len()), (Some([2, 1, 2]), 1));
}

pub fn a_killed_step_is_finished_and_not_repeated<P: Platform>() {
    let scene = Scene::<P>::with_old([3, 0, 6]);
    scene.platform.hold_departures(true);
    let shrink = scene.nodegroup("scale old --by -1 --yes");
    shrink.clone().spawn().expect("have not gone yet").kill().wait();
    scene.platform.hold_departures(false);

    shrink.clone().succeeds().stderr_has("this finishes an earlier run");
    assert_eq!(
        (scene.platform.size("old"), scene.cluster.names("Node").len()),
        (Some([2, 0, 6]), 3)
    );

    shrink.succeeds();
    assert_eq!(scene.platform.size("old"), Some([1, 0, 6]));
}
