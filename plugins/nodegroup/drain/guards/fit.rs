//! Whether the evicted pods have somewhere to go.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use teardown::error::Notice;
use teardown::object::Usage;
use teardown::plan::Plan;
use teardown::text;

use crate::drain::Assessment;
use crate::drain::pace::Limit;
use crate::drain::placement::{NodeRequirements, UnfitReason};
use crate::world::{ClusterIndex, Node, Pod, WorkloadKind};

/// A pod whose replacement fits on no remaining node.
pub struct Unschedulable<'a> {
    pub pod: &'a Arc<Pod>,
    unfit: UnfitReason,
    /// The autoscaler that could add a node for it.
    pub autoscaler: Option<&'static str>,
}

#[derive(Default)]
pub struct Fit<'a> {
    pub unschedulable: Vec<Unschedulable<'a>>,
}

/// What is left of a node.
struct Capacity {
    free: Usage,
    pods: i128,
}

impl Capacity {
    fn of<'a>(node: &Node, residents: impl Iterator<Item = &'a Arc<Pod>>) -> Self {
        let mut capacity =
            Self { free: node.allocatable.clone(), pods: node.allocatable.get("pods") / 1000 };
        residents
            .filter(|pod| !pod.finished && !pod.is_terminating())
            .for_each(|pod| capacity.take(pod));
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

impl<'a> Fit<'a> {
    /// Packs the pods with the fewest choices first, and among those the largest.
    pub fn new(assessment: &Assessment<'a>) -> Self {
        let index = &assessment.inventory.index;
        let open = |node: &&Arc<Node>| node.takes_pods() && !assessment.drain.scope.has(node);
        let nodes = index.nodes.values().filter(open).collect_vec();
        let mut capacities =
            nodes.iter().map(|node| Capacity::of(node, index.pods_on(node))).collect_vec();
        let mut batches = batches(assessment, &nodes);
        batches
            .sort_by_key(|batch| (batch.candidates.len(), Reverse(batch.pods[0].requests.cost())));

        let mut new_nodes = None;
        let mut unschedulable = Vec::new();
        for Batch { requirements, pods, candidates, unfit } in batches {
            // A node that is too full for one of them is too full for the rest.
            let mut candidates = candidates.into_iter().peekable();
            let left = pods.into_iter().filter(|pod| {
                while candidates.next_if(|node| !capacities[*node].holds(pod)).is_some() {}
                candidates.peek().map(|node| capacities[*node].take(pod)).is_none()
            });
            let left = left.collect_vec();
            let Some(first) = left.first() else { continue };
            let new_nodes = new_nodes.get_or_insert_with(|| NewNodes::new(assessment, &nodes));
            let autoscaler = new_nodes.find(index, first, &requirements);
            unschedulable.extend(left.into_iter().map(|pod| Unschedulable {
                pod,
                unfit,
                autoscaler,
            }));
        }
        Self { unschedulable }
    }
}

fn batches<'a>(assessment: &Assessment<'a>, nodes: &[&Arc<Node>]) -> Vec<Batch<'a>> {
    let inventory = assessment.inventory;
    let replaced =
        assessment.moving().filter(|it| inventory.index.workload_of(it).kind != WorkloadKind::Bare);
    let mut batches = Vec::<Batch>::new();
    for pod in replaced.sorted_by_key(|pod| inventory.index.workload_of(pod)) {
        let requirements = NodeRequirements::of(pod, &inventory.index, &inventory.volumes);
        match batches.last_mut() {
            Some(last)
                if last.requirements == requirements && last.pods[0].requests == pod.requests =>
            {
                last.pods.push(pod);
            }
            _ => {
                let verdicts =
                    nodes.iter().map(|node| requirements.check(node.as_ref())).collect_vec();
                let candidates = verdicts.iter().positions(Result::is_ok).collect();
                // The rule that stopped the node which came closest.
                let unfit =
                    verdicts.iter().map(|it| it.err().unwrap_or(UnfitReason::Capacity)).max();
                batches.push(Batch {
                    requirements,
                    pods: vec![pod],
                    candidates,
                    unfit: unfit.unwrap_or(UnfitReason::NoNode),
                });
            }
        }
    }
    batches
}

/// The nodes that autoscalers could add.
struct NewNodes<'a> {
    /// cluster-autoscaler adds copies of a group's nodes.
    templates: Vec<&'a Node>,
    pools: Vec<&'a crate::drain::autoscalers::KarpenterPool>,
}

impl<'a> NewNodes<'a> {
    fn new(assessment: &Assessment<'a>, nodes: &[&'a Arc<Node>]) -> Self {
        let (inventory, scope) = (assessment.inventory, &assessment.drain.scope);
        let runs = inventory.autoscalers.cluster_autoscaler_runs(&inventory.index, scope);
        let growable = nodes.iter().filter(|node| runs && assessment.groups.can_grow(node));
        Self {
            templates: growable.copied().map(Arc::as_ref).collect(),
            pools: inventory.autoscalers.open_pools(&inventory.index, scope),
        }
    }

    fn find(
        &self,
        index: &ClusterIndex,
        pod: &Pod,
        requirements: &NodeRequirements,
    ) -> Option<&'static str> {
        let copy_would_do = |node: &&Node| {
            let daemons =
                index.pods_on(node).filter(|it| index.workload_of(it).kind == WorkloadKind::Daemon);
            requirements.check(*node).is_ok() && Capacity::of(node, daemons).holds(pod)
        };
        let karpenter = self.pools.iter().any(|pool| requirements.check(*pool).is_ok());
        (self.templates.iter().any(copy_would_do).then_some("cluster-autoscaler"))
            .or(karpenter.then_some("Karpenter"))
    }
}

pub fn check(assessment: &Assessment, plan: &mut Plan) {
    let index = &assessment.inventory.index;
    let mut grouped = BTreeMap::<_, Vec<&Pod>>::new();
    for Unschedulable { pod, unfit, autoscaler } in &assessment.fit.unschedulable {
        grouped.entry((*unfit, *autoscaler)).or_default().push(pod);
    }
    for ((unfit, autoscaler), pods) in grouped {
        let workloads =
            text::some_of(pods.iter().map(|pod| index.workload_of(pod)).sorted().dedup());
        let (count, names) = (text::count(pods.len(), "pod"), text::some_of(&pods));
        let message =
            format!("no remaining node fits {count} of {workloads} ({}): {names}", unfit.reason());
        let budgets = pods.iter().filter_map(|pod| match assessment.limits.of(index, pod) {
            Limit::Budget(budget) => Some(budget.object.to_string()),
            _ => None,
        });
        let notice = Notice::new(match text::some_of(budgets.unique()) {
            budgets if budgets.is_empty() => message,
            budgets => format!("{message}; while they are Pending, {budgets} may hold the drain"),
        });
        match autoscaler {
            Some(name) => {
                plan.warnings.push(notice.hint(format!("{name} can add a node that fits")))
            }
            None if assessment.drain.flags.allow_pending => plan.warnings.push(notice),
            None => plan.blockers.push(
                notice.hint("add nodes first, or pass --allow-pending to leave them Pending"),
            ),
        }
    }
}
