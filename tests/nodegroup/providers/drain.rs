//! `drain` on any provider.

use super::{Platform, Scene};
use crate::support::objects::*;

pub fn a_drain_stops_launches_until_it_is_undone_or_the_group_is_resized<P: Platform>() {
    let scene = Scene::<P>::with_old([2, 1, 4]);
    scene.run_on(&["old-1"], [deployment("web", 1)], 1);
    let relay = scene.before_evicting(|platform| assert!(!platform.can_launch("old")));

    let drained = scene.nodegroup("drain old --yes").via(&relay).succeeds();
    drained.stderr_has("Launches stay stopped in old").stderr_has("/old --undo");
    scene.nodegroup("list").succeeds().stdout_has("LaunchesStopped");
    scene.nodegroup("drain old --undo --yes").succeeds();
    assert_eq!(
        (scene.platform.size("old"), scene.platform.can_launch("old")),
        (Some([2, 1, 4]), true)
    );
    scene.nodegroup("list").succeeds().never_prints("LaunchesStopped");

    scene.nodegroup("drain old --yes").succeeds();
    scene.nodegroup("scale old --nodes 1 --yes").succeeds();
    assert_eq!(
        (scene.platform.size("old"), scene.platform.can_launch("old")),
        (Some([1, 1, 4]), true)
    );
}
