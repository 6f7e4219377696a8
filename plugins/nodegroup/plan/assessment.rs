//! A drain as it looks from an inventory: what the guards, the overview and the forecast go by.

use std::collections::HashSet;
use std::sync::Arc;

use teardown::object::Uid;

use super::fit::{self, Fit};
use crate::model::scheduler::Scheduler;
use crate::model::{Autoscaler, Drain, DrainOptions, Node, NodeInventory, Pod, PodVerdict, Scope};

pub struct Assessment<'a> {
    pub inventory: &'a NodeInventory,
    pub drain: Drain,
    pub nodes: Vec<&'a Arc<Node>>,
    pub pods: Vec<(&'a Arc<Pod>, PodVerdict)>,
    pub fit: Fit<'a>,
}

impl<'a> Assessment<'a> {
    pub fn new(inventory: &'a NodeInventory, scope: Scope, options: DrainOptions) -> Self {
        let nodes = inventory.index.nodes.values().filter(|node| scope.has(node)).collect();
        let scheduler = Scheduler::new(&inventory.index, &inventory.surroundings);
        Self::of_nodes(inventory, &scheduler, Drain::new(inventory, scope, options), nodes)
    }

    /// `nodes` are those in the drain's scope.
    pub fn of_nodes(
        inventory: &'a NodeInventory,
        scheduler: &Scheduler<'a>,
        mut drain: Drain,
        nodes: Vec<&'a Arc<Node>>,
    ) -> Self {
        let index = &inventory.index;
        let pods =
            nodes.iter().filter(|node| !drain.skips(node)).flat_map(|node| index.pods_on(node));
        let pods: Vec<_> =
            pods.map(|pod| (pod, drain.options.judge(index, pod, inventory.read_at))).collect();
        pods.iter().for_each(|(pod, _)| drain.measure(index, pod));
        let mut new = Self { inventory, drain, nodes, pods, fit: Fit::default() };
        let moving = new.moving().collect();
        new.fit = fit::judge(inventory, scheduler, &mut new.drain, &new.nodes, moving);
        for pending in &new.fit.unschedulable {
            let owner = pending.pod.owner().cloned();
            if pending.autoscaler.is_some() {
                new.drain.autoscaled.extend(owner);
            } else if new.drain.options.allow_pending {
                new.drain.unpaced.extend(owner);
            }
        }
        new.drain.reserving = new.in_need_of_placeholders();
        new
    }

    /// Karpenter sizes its nodes by the pods that are Pending, and a paced drain shows it one at a
    /// time. Those that fit somewhere get one too, or the others' placeholders would take their room.
    fn in_need_of_placeholders(&self) -> HashSet<Uid> {
        let (index, unfit) = (&self.inventory.index, &self.fit.unschedulable);
        if !unfit.iter().any(|it| it.autoscaler == Some(Autoscaler::Karpenter)) {
            return HashSet::new();
        }
        let hopeless = unfit.iter().filter(|it| it.autoscaler.is_none());
        let hopeless: HashSet<_> = hopeless.map(|it| it.pod.uid()).collect();
        let replaced = self.moving_if(|pod| {
            index.app_of(pod).is_some()
                && index.pinned_node_of(pod).is_none()
                && !hopeless.contains(pod.uid())
        });
        replaced.into_iter().map(|pod| pod.uid().clone()).collect()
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

    pub fn moving_if(&self, holds: impl Fn(&Pod) -> bool) -> Vec<&'a Arc<Pod>> {
        self.moving().filter(|pod| holds(pod)).collect()
    }

    /// Whether its replacement is ready before it goes.
    pub fn starts_first(&self, pod: &Pod) -> bool {
        let index = &self.inventory.index;
        index.is_serving(pod) && self.drain.surge_of(index, pod).is_some()
    }
}
