//! A drain as it looks from an inventory: what the guards, the overview and the forecast go by.

use std::sync::Arc;

use super::fit::{self, Unschedulable};
use crate::model::{Drain, DrainOptions, Node, NodeInventory, Pod, PodVerdict, Scope};

pub struct Assessment<'a> {
    pub inventory: &'a NodeInventory,
    pub drain: Drain,
    pub nodes: Vec<&'a Arc<Node>>,
    pub pods: Vec<(&'a Arc<Pod>, PodVerdict)>,
    pub unschedulable: Vec<Unschedulable<'a>>,
}

impl<'a> Assessment<'a> {
    pub fn new(inventory: &'a NodeInventory, scope: Scope, options: DrainOptions) -> Self {
        let index = &inventory.index;
        let drain = Drain::new(index, scope, options);
        let nodes: Vec<_> = index.nodes.values().filter(|node| drain.scope.has(node)).collect();
        let pods =
            nodes.iter().filter(|node| !drain.skips(node)).flat_map(|node| index.pods_on(node));
        let judge = |pod: &Pod| drain.options.judge(index, pod, inventory.read_at);
        let pods = pods.map(|pod| (pod, judge(pod))).collect();
        let mut new = Self { inventory, drain, nodes, pods, unschedulable: Vec::new() };
        new.unschedulable = fit::unschedulable(inventory, &new.drain.scope, new.moving());
        if new.drain.options.allow_pending {
            let for_good = new.unschedulable.iter().filter(|pending| pending.autoscaler.is_none());
            new.drain.unpaced.extend(for_good.filter_map(|pending| pending.pod.owner()).cloned());
        }
        new
    }

    /// The pods to evict, blocked ones too, so that every blocker is found at once.
    pub fn evicted(&self) -> impl Iterator<Item = &'a Arc<Pod>> {
        let going = self.pods.iter().filter(|(pod, verdict)| {
            !pod.is_terminating() && matches!(verdict, PodVerdict::Evict | PodVerdict::Block(_))
        });
        going.map(|(pod, _)| *pod)
    }

    /// Those of them that still run.
    pub fn moving(&self) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.evicted().filter(|pod| !pod.finished)
    }
}
