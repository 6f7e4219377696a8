//! Whether the evicted pods have somewhere to go.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;
use teardown::object::Usage;

use crate::model::placement::{NodeRequirements, UnfitReason};
use crate::model::{ClusterIndex, KarpenterPool, Node, NodeInventory, Pod, Scope, WorkloadKind};

/// A pod whose replacement fits on no remaining node.
pub struct Unschedulable<'a> {
    pub pod: &'a Arc<Pod>,
    pub unfit: UnfitReason,
    /// The autoscaler that could add a node for it.
    pub autoscaler: Option<&'static str>,
}

/// What is left of a node, as kube-scheduler's NodeResourcesFit counts it.
struct Capacity {
    free: Usage,
    pods: i128,
}

impl Capacity {
    fn of<'a>(node: &Node, residents: impl Iterator<Item = &'a Arc<Pod>>) -> Self {
        let free = node.allocatable.clone();
        let mut capacity = Self { pods: free.get("pods") / 1000, free };
        let running = residents.filter(|pod| !pod.finished && !pod.is_terminating());
        running.for_each(|pod| capacity.take(pod));
        capacity
    }

    fn holds(&self, pod: &Pod) -> bool {
        self.pods > 0 && pod.requests.iter().all(|(name, amount)| amount <= self.free.get(name))
    }

    fn take(&mut self, pod: &Pod) {
        self.free -= &pod.requests;
        self.pods -= 1;
    }
}

/// Pods that ask for the same, and the remaining nodes that would do but for room.
struct Batch<'a> {
    requirements: NodeRequirements<'a>,
    pods: Vec<&'a Arc<Pod>>,
    candidates: Vec<usize>,
    unfit: UnfitReason,
}

/// Packs the pods with the fewest choices first, and among those the largest.
pub fn unschedulable<'a>(
    inventory: &'a NodeInventory,
    scope: &Scope,
    moving: impl Iterator<Item = &'a Arc<Pod>>,
) -> Vec<Unschedulable<'a>> {
    let index = &inventory.index;
    let nodes =
        index.nodes.values().filter(|node| node.takes_pods() && !scope.has(node)).collect_vec();
    let mut left = nodes.iter().map(|node| Capacity::of(node, index.pods_on(node))).collect_vec();
    let mut batches = batches(inventory, moving, &nodes);
    batches.sort_by_key(|batch| (batch.candidates.len(), Reverse(batch.pods[0].requests.cost())));

    let new_nodes = LazyCell::new(|| NewNodes::new(inventory, scope, &nodes));
    let mut unschedulable = Vec::new();
    for Batch { requirements, pods, candidates, unfit } in batches {
        let autoscaler = LazyCell::new(|| new_nodes.find(pods[0], &requirements));
        let mut candidates = candidates.into_iter().peekable();
        for pod in &pods {
            // A node that is too full for one of them is too full for the rest.
            while candidates.next_if(|node| !left[*node].holds(pod)).is_some() {}
            match candidates.peek() {
                Some(node) => left[*node].take(pod),
                None => unschedulable.push(Unschedulable { pod, unfit, autoscaler: *autoscaler }),
            }
        }
    }
    unschedulable
}

fn batches<'a>(
    inventory: &'a NodeInventory,
    moving: impl Iterator<Item = &'a Arc<Pod>>,
    nodes: &[&Arc<Node>],
) -> Vec<Batch<'a>> {
    let replaced = moving.filter(|pod| inventory.index.workload_of(pod).kind != WorkloadKind::Bare);
    let mut batches = Vec::<Batch>::new();
    for pod in replaced.sorted_by_key(|pod| inventory.index.workload_of(pod)) {
        let requirements = NodeRequirements::of(pod, &inventory.index, &inventory.volumes);
        if let Some(last) = batches.last_mut()
            && last.requirements == requirements
            && last.pods[0].requests == pod.requests
        {
            last.pods.push(pod);
            continue;
        }
        let verdicts = nodes.iter().map(|node| requirements.check(node.as_ref())).collect_vec();
        let candidates = verdicts.iter().positions(Result::is_ok).collect();
        // The rule that stopped the node which came closest.
        let reasons = verdicts.iter().map(|fit| fit.err().unwrap_or(UnfitReason::Capacity));
        let unfit = reasons.max().unwrap_or(UnfitReason::NoNode);
        batches.push(Batch { requirements, pods: vec![pod], candidates, unfit });
    }
    batches
}

/// The nodes that autoscalers could add.
struct NewNodes<'a> {
    index: &'a ClusterIndex,
    /// cluster-autoscaler adds copies of a group's nodes.
    templates: Vec<&'a Node>,
    pools: Vec<&'a KarpenterPool>,
}

impl<'a> NewNodes<'a> {
    fn new(inventory: &'a NodeInventory, scope: &Scope, nodes: &[&'a Arc<Node>]) -> Self {
        let runs = inventory.autoscalers.cluster_autoscaler_runs(&inventory.index, scope);
        let growable = nodes.iter().filter(|node| runs && inventory.groups.can_grow(node));
        Self {
            index: &inventory.index,
            templates: growable.copied().map(Arc::as_ref).collect(),
            pools: inventory.autoscalers.open_pools(&inventory.index, scope),
        }
    }

    fn find(&self, pod: &Pod, requirements: &NodeRequirements) -> Option<&'static str> {
        let is_daemon = |pod: &&Arc<Pod>| self.index.workload_of(pod).kind == WorkloadKind::Daemon;
        let copy_would_do = |node: &&Node| {
            let daemons = self.index.pods_on(node).filter(is_daemon);
            requirements.check(*node).is_ok() && Capacity::of(node, daemons).holds(pod)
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
