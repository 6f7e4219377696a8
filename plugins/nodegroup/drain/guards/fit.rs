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
use crate::drain::pace::Lane;
use crate::drain::placement::{Demands, Misfit};
use crate::world::{Kind, Node, Pod, World};

/// A pod whose replacement fits on no remaining node.
pub struct Homeless<'a> {
    pub pod: &'a Arc<Pod>,
    misfit: Misfit,
    /// The autoscaler that could add a node for it.
    pub rescuer: Option<&'static str>,
}

#[derive(Default)]
pub struct Fit<'a> {
    pub homeless: Vec<Homeless<'a>>,
}

/// What is left of a node.
struct Room {
    free: Usage,
    pods: i128,
}

impl Room {
    fn of<'a>(node: &Node, residents: impl Iterator<Item = &'a Arc<Pod>>) -> Self {
        let mut room =
            Self { free: node.allocatable.clone(), pods: node.allocatable.get("pods") / 1000 };
        residents
            .filter(|pod| !pod.finished && !pod.is_terminating())
            .for_each(|pod| room.take(pod));
        room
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
    demands: Demands<'a>,
    pods: Vec<&'a Arc<Pod>>,
    sites: Vec<usize>,
    misfit: Misfit,
}

impl<'a> Fit<'a> {
    /// Packs the pods with the fewest choices first, and among those the largest.
    pub fn new(assessment: &Assessment<'a>) -> Self {
        let world = &assessment.snapshot.world;
        let open = |node: &&Arc<Node>| node.takes_pods() && !assessment.drain.scope.has(node);
        let nodes = world.nodes.values().filter(open).collect_vec();
        let mut rooms = nodes.iter().map(|node| Room::of(node, world.pods_on(node))).collect_vec();
        let mut batches = batches(assessment, &nodes);
        batches.sort_by_key(|batch| (batch.sites.len(), Reverse(batch.pods[0].requests.cost())));

        let mut rescuers = None;
        let mut homeless = Vec::new();
        for Batch { demands, pods, sites, misfit } in batches {
            // A node that is too full for one of them is too full for the rest.
            let mut sites = sites.into_iter().peekable();
            let left = pods.into_iter().filter(|pod| {
                while sites.next_if(|site| !rooms[*site].holds(pod)).is_some() {}
                sites.peek().map(|site| rooms[*site].take(pod)).is_none()
            });
            let left = left.collect_vec();
            let Some(first) = left.first() else { continue };
            let rescuers = rescuers.get_or_insert_with(|| Rescuers::new(assessment, &nodes));
            let rescuer = rescuers.find(world, first, &demands);
            homeless.extend(left.into_iter().map(|pod| Homeless { pod, misfit, rescuer }));
        }
        Self { homeless }
    }
}

fn batches<'a>(assessment: &Assessment<'a>, nodes: &[&Arc<Node>]) -> Vec<Batch<'a>> {
    let snapshot = assessment.snapshot;
    let replaced =
        assessment.moving().filter(|it| snapshot.world.workload_of(it).kind != Kind::Bare);
    let mut batches = Vec::<Batch>::new();
    for pod in replaced.sorted_by_key(|pod| snapshot.world.workload_of(pod)) {
        let demands = Demands::of(pod, &snapshot.world, &snapshot.volumes);
        match batches.last_mut() {
            Some(last) if last.demands == demands && last.pods[0].requests == pod.requests => {
                last.pods.push(pod);
            }
            _ => {
                let verdicts = nodes.iter().map(|node| demands.check(node.as_ref())).collect_vec();
                let sites = verdicts.iter().positions(Result::is_ok).collect();
                // The rule that stopped the node which came closest.
                let misfit = verdicts.iter().map(|it| it.err().unwrap_or(Misfit::Room)).max();
                batches.push(Batch {
                    demands,
                    pods: vec![pod],
                    sites,
                    misfit: misfit.unwrap_or(Misfit::NoNode),
                });
            }
        }
    }
    batches
}

/// The nodes that autoscalers could add.
struct Rescuers<'a> {
    /// cluster-autoscaler adds copies of a group's nodes.
    templates: Vec<&'a Node>,
    pools: Vec<&'a crate::drain::autoscalers::Pool>,
}

impl<'a> Rescuers<'a> {
    fn new(assessment: &Assessment<'a>, nodes: &[&'a Arc<Node>]) -> Self {
        let (snapshot, scope) = (assessment.snapshot, &assessment.drain.scope);
        let runs = snapshot.autoscalers.cluster_autoscaler_runs(&snapshot.world, scope);
        let growable = nodes.iter().filter(|node| runs && assessment.groups.can_grow(node));
        Self {
            templates: growable.copied().map(Arc::as_ref).collect(),
            pools: snapshot.autoscalers.open_pools(&snapshot.world, scope),
        }
    }

    fn find(&self, world: &World, pod: &Pod, demands: &Demands) -> Option<&'static str> {
        let copy_would_do = |node: &&Node| {
            let daemons =
                world.pods_on(node).filter(|it| world.workload_of(it).kind == Kind::Daemon);
            demands.check(*node).is_ok() && Room::of(node, daemons).holds(pod)
        };
        let karpenter = self.pools.iter().any(|pool| demands.check(*pool).is_ok());
        (self.templates.iter().any(copy_would_do).then_some("cluster-autoscaler"))
            .or(karpenter.then_some("Karpenter"))
    }
}

pub fn check(assessment: &Assessment, plan: &mut Plan) {
    let world = &assessment.snapshot.world;
    let mut grouped = BTreeMap::<_, Vec<&Pod>>::new();
    for Homeless { pod, misfit, rescuer } in &assessment.fit.homeless {
        grouped.entry((*misfit, *rescuer)).or_default().push(pod);
    }
    for ((misfit, rescuer), pods) in grouped {
        let workloads =
            text::some_of(pods.iter().map(|pod| world.workload_of(pod)).sorted().dedup());
        let (count, names) = (text::count(pods.len(), "pod"), text::some_of(&pods));
        let message =
            format!("no remaining node fits {count} of {workloads} ({}): {names}", misfit.reason());
        let budgets = pods.iter().filter_map(|pod| match assessment.limits.lane(world, pod) {
            Lane::Budget(budget) => Some(budget.object.to_string()),
            _ => None,
        });
        let notice = Notice::new(match text::some_of(budgets.unique()) {
            budgets if budgets.is_empty() => message,
            budgets => format!("{message}; while they are Pending, {budgets} may hold the drain"),
        });
        match rescuer {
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
