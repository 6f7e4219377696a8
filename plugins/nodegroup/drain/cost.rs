//! How much draining one node would hurt.

use jiff::Timestamp;
use teardown::object::Usage;

use super::DrainFlags;
use super::fate::{Fate, fate};
use crate::survey::Snapshot;
use crate::world::Node;

/// Compared field by field.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    blocked: bool,
    awaited_jobs: usize,
    pods: usize,
    requests: (i128, i128, i128),
}

pub fn cost(node: &Node, snapshot: &Snapshot, flags: &DrainFlags, now: Timestamp) -> Cost {
    let world = &snapshot.world;
    let running = world.pods_on(node).filter(|pod| !pod.finished);
    let fates = running.map(|pod| (pod, fate(world, pod, flags, now)));
    let fates: Vec<_> = fates.filter(|(_, fate)| !matches!(fate, Fate::Stay(_))).collect();
    let closed = |pod| world.budgets_of(pod).iter().any(|it| super::guards::slack(world, it) == 0);
    Cost {
        blocked: node.is_control_plane()
            || snapshot.host.is_on(node, world)
            || fates.iter().any(|(pod, fate)| matches!(fate, Fate::Block(_)) || closed(pod)),
        awaited_jobs: fates.iter().filter(|(_, fate)| *fate == Fate::Await).count(),
        pods: fates.len(),
        requests: fates.iter().map(|(pod, _)| &pod.requests).sum::<Usage>().cost(),
    }
}
