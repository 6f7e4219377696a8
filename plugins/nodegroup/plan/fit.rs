//! Whether the evicted pods have somewhere to go, now or on a node that an autoscaler would add.

use std::sync::Arc;

use teardown::object::Usage;

use crate::model::placement::{NodeRequirements, UnfitReason};
use crate::model::scheduler::{Departure, Lingering, Room, Scheduler};
use crate::model::{Autoscaler, Drain, KarpenterPool, Node, NodeInventory, Pod, Scope};

#[derive(Default)]
pub struct Fit<'a> {
    pub unschedulable: Vec<Unschedulable<'a>>,
    pub preempting: Vec<&'a Arc<Pod>>,
}

/// A pod whose replacement fits on no remaining node.
pub struct Unschedulable<'a> {
    pub pod: &'a Arc<Pod>,
    pub unfit: UnfitReason,
    /// The autoscaler that could add a node for it.
    pub autoscaler: Option<Autoscaler>,
}

/// Notes in `drain` the controllers whose replacements cannot start beside their old pods.
pub fn judge<'a>(
    inventory: &'a NodeInventory,
    scheduler: &Scheduler<'a>,
    drain: &mut Drain,
    nodes: &[&'a Arc<Node>],
    moving: Vec<&'a Arc<Pod>>,
) -> Fit<'a> {
    let (index, surroundings) = (&inventory.index, &*inventory.surroundings);
    let departure = Departure {
        nodes: nodes.iter().map(|node| node.name()).collect(),
        pods: moving.iter().map(|pod| pod.uid()).collect(),
    };
    let mut batches = drain.batches(index, surroundings, moving);
    for batch in batches.iter_mut().filter(|batch| batch.surge > 0) {
        if scheduler.waits_for_old_pods(&departure, batch, Lingering::Own) {
            drain.without_surge.extend(batch.pods[0].owner().cloned());
            batch.surge = 0;
        }
    }
    let placing = scheduler.place(&departure, &batches);

    let (mut new_nodes, mut unplaced, mut unschedulable) = (None, placing.unplaced, Vec::new());
    for batch in &batches {
        for (pod, unfit) in
            batch.pods.iter().filter_map(|&pod| Some((pod, unplaced.remove(pod.uid())?)))
        {
            let new_nodes =
                new_nodes.get_or_insert_with(|| NewNodes::new(inventory, &drain.scope, &departure));
            let autoscaler = new_nodes.take_room(pod, &batch.requirements);
            unschedulable.push(Unschedulable { pod, unfit, autoscaler });
        }
    }
    Fit { unschedulable, preempting: placing.preempting }
}

/// The nodes that autoscalers could add.
struct NewNodes<'a> {
    /// cluster-autoscaler adds copies of a group's nodes.
    templates: Vec<(&'a Node, Room)>,
    /// Each with what has been asked of it so far.
    pools: Vec<(&'a KarpenterPool, Usage)>,
}

impl<'a> NewNodes<'a> {
    fn new(inventory: &'a NodeInventory, scope: &Scope, departure: &Departure) -> Self {
        let NodeInventory { index, autoscalers, groups, surroundings, .. } = inventory;
        let runs = autoscalers.cluster_autoscaler_runs(index, scope);
        let is_template = |node: &&Arc<Node>| {
            runs && node.takes_pods()
                && !departure.nodes.contains(node.name())
                && groups.can_grow(node)
        };
        let copy = |node: &'a Arc<Node>| (&**node, Room::of_copy(node, index, &surroundings.slots));
        let pools = autoscalers.open_pools(index, scope).into_iter();
        Self {
            templates: index.nodes.values().filter(is_template).map(copy).collect(),
            pools: pools.map(|pool| (pool, Usage::default())).collect(),
        }
    }

    fn take_room(&mut self, pod: &Pod, requirements: &NodeRequirements) -> Option<Autoscaler> {
        let copy_would_do = |(node, room): &(&Node, Room)| {
            requirements.check(*node).and_then(|()| room.check(pod, &[])).is_ok()
        };
        if self.templates.iter().any(copy_would_do) {
            return Some(Autoscaler::ClusterAutoscaler);
        }
        let (_, asked) = self.pools.iter_mut().find(|(pool, asked)| {
            requirements.check(*pool).is_ok()
                && pool.has_room_for(&[asked, &pod.requests].into_iter().sum())
        })?;
        *asked += &pod.requests;
        Some(Autoscaler::Karpenter)
    }
}
