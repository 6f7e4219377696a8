//! `remove-node` on any provider.

use super::{Platform, Scene};
use crate::nodegroup::scene::*;
use crate::support::objects::*;
use crate::support::wait;

pub fn exactly_the_named_node_goes<P: Platform>() {
    let scene = Scene::<P>::with_old([3, 1, 6]);
    scene.run_on(&["old-2"], [deployment("web", 2)], 2);
    scene.platform.hold_departures(true);
    let remove = scene.nodegroup("remove-node old-2 node/old-2 --yes");

    remove.clone().spawn().expect("have not gone yet").kill().wait();
    let mut rerun = remove.clone().spawn();
    rerun.expect("have not gone yet");
    scene.platform.hold_departures(false);
    rerun.wait().success();

    assert_eq!(scene.platform.machines("old"), ["old-1", "old-3"]);
    assert_eq!((scene.platform.size("old"), evictions(&scene.cluster).len()), (Some([2, 1, 6]), 2));
    remove.run().exits(1).stderr_has("no node is named \"old-2\"");
}

pub fn bounds_and_membership_are_checked_before_any_cordon<P: Platform>() {
    let scene = Scene::<P>::with_old([3, 2, 6]);

    scene
        .nodegroup("remove-node old-1 old-2 --yes")
        .run()
        .exits(3)
        .stderr_has("below its minimum of 2");
    scene
        .nodegroup("remove-node old-1 spare-1 --yes")
        .run()
        .exits(3)
        .stderr_has("node spare-1 has no provider");

    assert!(scene.cluster.writes().is_empty());
    assert_eq!(scene.platform.size("old"), Some([3, 2, 6]));
}

pub fn bounds_are_checked_again_before_terminating<P: Platform>() {
    let scene = Scene::<P>::with_old([3, 2, 6]);
    scene.run_on(&["old-1"], [deployment("web", 1)], 1);
    let relay = scene.before_evicting(|platform| platform.autoscale("old", 2));

    scene
        .nodegroup("remove-node old-1 --yes")
        .via(&relay)
        .run()
        .exits(1)
        .stderr_has("below its minimum of 2");

    assert_eq!(scene.platform.machines("old"), ["old-1", "old-2"]);
}

pub fn a_replacement_comes_first_even_in_a_full_group<P: Platform>() {
    let scene = Scene::<P>::with_old([2, 2, 2]);
    scene.cluster.delete("Node", "spare-1");
    scene.run_on(&["old-1"], [apart(stateful_set("db", 1), HOST)], 1);
    scene.run_on(&["old-2"], [pod("twin").label("app", "db")], 2);
    scene.platform.hold_boots(true);

    let mut replace = scene.nodegroup("remove-node old-1 --replace --yes").spawn();
    replace.expect("old has 0 of 1 new nodes ready");
    assert!(cordoned(&scene.cluster).is_empty());
    scene.platform.hold_boots(false);
    replace.wait().success();

    assert_eq!(scene.cluster.names("Node"), ["old-2", "old-3"]);
    assert_eq!((scene.platform.size("old"), scene.journals()), (Some([2, 2, 2]), vec![]));
    assert_eq!(pods_on(&scene.cluster, "old-3"), ["db-0"]);
}

pub fn without_waiting_a_replacement_needs_no_room<P: Platform>() {
    let scene = Scene::<P>::with_old([2, 2, 2]);

    scene.nodegroup("remove-node old-1 --replace --wait=false --yes").succeeds();

    wait::until("the replacement", || scene.cluster.names("Node") == ["old-2", "old-3", "spare-1"]);
    assert_eq!(scene.platform.size("old"), Some([2, 2, 2]));
}

pub fn a_node_that_an_autoscaler_took_first_is_done<P: Platform>() {
    let scene = Scene::<P>::with_old([3, 1, 6]);
    scene.run_on(&["old-3"], [deployment("web", 1)], 1);
    let relay = scene.before_evicting(|platform| platform.autoscale("old", 2));

    scene.nodegroup("remove-node old-3 --yes").via(&relay).succeeds();

    assert_eq!(scene.platform.machines("old"), ["old-1", "old-2"]);
    assert_eq!((scene.platform.size("old"), scene.journals()), (Some([2, 1, 6]), vec![]));
}

pub fn an_unreachable_node_is_deleted_only_after_its_machine<P: Platform>() {
    let scene = Scene::<P>::with_old([2, 1, 6]);
    scene.run_on(&["old-1"], [stateful_set("db", 1)], 1);
    scene.cluster.kill_node("old-1");
    scene.platform.hold_departures(true);

    let mut remove = scene.nodegroup("remove-node old-1 --yes").spawn();
    remove.expect("cannot be drained").expect("have not gone yet");
    assert!(scene.cluster.exists("Node", "old-1") && evictions(&scene.cluster).is_empty());
    scene.platform.hold_departures(false);
    remove.wait().success();

    assert_eq!(scene.cluster.names("Node"), ["old-2", "spare-1"]);
}
