//! Whether the evicted pods have somewhere to go, now or on a node that an autoscaler would add.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use crate::model::placement::{NodeRequirements, UnfitReason};
use crate::model::scheduler::{Departure, Lingering, Room, Scheduler};
use crate::model::{
    ClusterIndex, Drain, KarpenterPool, Node, NodeInventory, Pod, Scope, WorkloadKind,
};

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
    pub autoscaler: Option<&'static str>,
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

    let new_nodes = LazyCell::new(|| NewNodes::new(inventory, &drain.scope, &departure));
    let (mut unplaced, mut unschedulable) = (placing.unplaced, Vec::new());
    for batch in &batches {
        let autoscaler = LazyCell::new(|| new_nodes.find(batch.pods[0], &batch.requirements));
        let pods = batch.pods.iter().filter_map(|&pod| Some((pod, unplaced.remove(pod.uid())?)));
        unschedulable.extend(pods.map(|(pod, unfit)| Unschedulable {
            pod,
            unfit,
            autoscaler: *autoscaler,
        }));
    }
    Fit { unschedulable, preempting: placing.preempting }
}

/// The nodes that autoscalers could add.
struct NewNodes<'a> {
    index: &'a ClusterIndex,
    /// cluster-autoscaler adds copies of a group's nodes.
    templates: Vec<&'a Node>,
    pools: Vec<&'a KarpenterPool>,
}

impl<'a> NewNodes<'a> {
    fn new(inventory: &'a NodeInventory, scope: &Scope, departure: &Departure) -> Self {
        let runs = inventory.autoscalers.cluster_autoscaler_runs(&inventory.index, scope);
        let staying = inventory
            .index
            .nodes
            .values()
            .filter(|node| runs && node.takes_pods() && !departure.nodes.contains(node.name()));
        Self {
            index: &inventory.index,
            templates: staying
                .filter(|node| inventory.groups.can_grow(node))
                .map(Arc::as_ref)
                .collect_vec(),
            pools: inventory.autoscalers.open_pools(&inventory.index, scope),
        }
    }

    fn find(&self, pod: &Pod, requirements: &NodeRequirements) -> Option<&'static str> {
        let is_daemon = |pod: &&Arc<Pod>| self.index.workload_of(pod).kind == WorkloadKind::Daemon;
        let copy_would_do = |node: &&Node| {
            let daemons = self.index.pods_on(node).filter(is_daemon);
            requirements.check(*node).is_ok()
                && Room::of(node, daemons, HashMap::new()).check(pod, &[]).is_ok()
        };
        if self.templates.iter().any(copy_would_do) {
            Some("cluster-autoscaler")
        } else if self.pools.iter().any(|pool| requirements.check(*pool).is_ok()) {
            Some("Karpenter")
        } else {
            None
        }
    }
}
