//! Draining: guards judge a snapshot, the plan forecasts the work, and one [rule](rule::DrainRule) does it.

mod autoscalers;
mod balancers;
pub mod cordon;
mod cost;
mod evict;
mod explain;
mod fate;
mod flags;
mod guards;
mod overview;
mod pace;
mod placement;
mod rule;
mod standing;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use kube::core::{Selector, SelectorExt};
use teardown::error::Notice;
use teardown::object::Uid;
use teardown::plan::{Plan, Start, Step, StepId, Subject, Verb};
use teardown::run::actions::RunRule;
use teardown::text;

pub use self::autoscalers::Autoscalers;
use self::balancers::LoadBalancers;
pub use self::balancers::LocalService;
pub use self::cost::cost;
use self::fate::{PodVerdict, judge_pod};
pub use self::flags::DrainFlags;
use self::guards::Fit;
pub use self::guards::Host;
use self::pace::Limits;
use self::rule::DrainRule;
use crate::groups::{Group, GroupId, Groups, Membership};
use crate::survey::NodeInventory;
use crate::world::{ClusterIndex, Health, Node, Pod};

/// The nodes to drain.
#[derive(Clone)]
pub enum Scope {
    /// With any node that joins them.
    Groups(Vec<GroupId>, Arc<Membership>),
    /// With any node that comes to match.
    Labelled(Selector),
    /// By their [machines](Node::machine), some of which may have no node yet.
    Machines(BTreeSet<String>),
}

impl Scope {
    pub fn of_groups(selected: &[&Group], groups: &Groups) -> Self {
        let ids = selected.iter().map(|group| group.id.clone()).collect();
        Self::Groups(ids, groups.membership.clone())
    }

    pub fn has(&self, node: &Node) -> bool {
        match self {
            Self::Groups(ids, membership) => membership.groups_of(node).any(|id| ids.contains(&id)),
            Self::Labelled(selector) => selector.matches(node.labels()),
            Self::Machines(machines) => machines.contains(node.machine()),
        }
    }

    fn has_group(&self, id: &GroupId) -> bool {
        matches!(self, Self::Groups(ids, _) if ids.contains(id))
    }

    /// What the drain's own step is about, and what it does.
    fn describe(&self) -> (Subject, &'static str) {
        let joiners = "until all are drained; a node that joins is cordoned and drained too";
        match self {
            Self::Groups(ids, _) => {
                (Subject::new("NodeGroup", text::some_of(ids.iter().map(|id| &id.name))), joiners)
            }
            Self::Labelled(selector) => (Subject::new("Nodes", selector.to_string()), joiners),
            Self::Machines(machines) => {
                (Subject::new("Machine", text::some_of(machines)), "until their nodes are drained")
            }
        }
    }
}

/// A drain that a command asks for.
#[derive(Clone)]
pub struct Drain {
    pub scope: Scope,
    pub flags: DrainFlags,
    /// The machines are terminated afterwards.
    removes_machines: bool,
    /// Nodes of which the plan said that they cannot be drained.
    unreachable: HashSet<Uid>,
}

impl Drain {
    pub fn new(scope: Scope, flags: DrainFlags) -> Self {
        Self { scope, flags, removes_machines: false, unreachable: HashSet::new() }
    }

    /// Nothing can be stopped on a node that is unreachable now; terminating its machine will do that.
    pub fn before_removal(scope: Scope, flags: DrainFlags, index: &ClusterIndex) -> Self {
        let dead = index.nodes.values().filter(|node| node.health == Health::Unreachable);
        let unreachable = dead.map(|node| node.object.uid().clone()).collect();
        Self { scope, flags, removes_machines: true, unreachable }
    }

    /// Whether a node's machine can go now, judged afresh after the drain.
    pub fn has_emptied(&self, node: &Node, index: &ClusterIndex) -> bool {
        let may_stay = |pod: &Arc<Pod>| {
            pod.finished
                || matches!(
                    judge_pod(index, pod, &self.flags, Timestamp::now()),
                    PodVerdict::Stay(_)
                )
                || (pod.owner().is_some() && placement::ignores_cordon(index, pod))
        };
        self.skips(node) || (node.cordoned && index.pods_on(node).all(may_stay))
    }

    /// For `--drain=false`: the guards on nodes still hold, and the plan says what dies with them.
    pub fn plan_skipping(
        &self,
        plan: &mut Plan,
        inventory: &NodeInventory,
        groups: &Groups,
        now: Timestamp,
    ) {
        let assessment = Assessment::new(self, inventory, groups, now);
        guards::forbidden_nodes(&assessment, plan);
        let running = assessment
            .pods
            .iter()
            .filter(|(pod, verdict)| !pod.finished && !matches!(verdict, PodVerdict::Stay(_)));
        let pods: Vec<_> = running.map(|(pod, _)| pod).collect();
        plan.warnings.extend((!pods.is_empty()).then(|| {
            let (count, names) = (text::count(pods.len(), "pod"), text::some_of(&pods));
            Notice::new(format!("without a drain, {count} will die with their machines: {names}"))
        }));
    }

    /// One that comes back to life is drained like any other.
    fn skips(&self, node: &Node) -> bool {
        node.health == Health::Unreachable && self.unreachable.contains(node.object.uid())
    }

    /// Adds the drain, its blockers and its warnings to a plan. Returns the step that ends with it.
    pub fn plan(
        &self,
        plan: &mut Plan,
        inventory: &NodeInventory,
        groups: &Groups,
        now: Timestamp,
    ) -> StepId {
        let assessment = Assessment::new(self, inventory, groups, now);
        guards::ALL.iter().for_each(|guard| guard(&assessment, plan));
        plan.overview.push(overview::table(&assessment));

        let rule = DrainRule::new(self.clone(), assessment.limits.clone(), inventory, now);
        let (subject, reason) = self.scope.describe();
        let drain = plan.add(Step::new(Verb::WAIT, subject, reason, RunRule::new(rule)));
        for step in assessment.forecast() {
            plan.add(step.start(Start::ByRule(drain)));
        }
        for (pod, verdict) in &assessment.pods {
            if let PodVerdict::Stay(reason) = verdict {
                plan.keep(&pod.object, *reason);
            }
        }
        drain
    }
}

/// A drain as it looks from a snapshot.
struct Assessment<'a> {
    drain: &'a Drain,
    inventory: &'a NodeInventory,
    groups: &'a Groups,
    now: Timestamp,
    nodes: Vec<&'a Arc<Node>>,
    pods: Vec<(&'a Arc<Pod>, PodVerdict)>,
    limits: Limits,
    fit: Fit<'a>,
}

impl<'a> Assessment<'a> {
    fn new(
        drain: &'a Drain,
        inventory: &'a NodeInventory,
        groups: &'a Groups,
        now: Timestamp,
    ) -> Self {
        let index = &inventory.index;
        let nodes: Vec<_> = index.nodes.values().filter(|node| drain.scope.has(node)).collect();
        let drainable = nodes.iter().filter(|node| !drain.skips(node));
        let pods = drainable.flat_map(|node| index.pods_on(node));
        let pods = pods.map(|pod| (pod, judge_pod(index, pod, &drain.flags, now))).collect();
        let (limits, fit) = (Limits::new(&drain.flags), Fit::default());
        let mut assessment = Self { drain, inventory, groups, now, nodes, pods, limits, fit };
        assessment.fit = Fit::new(&assessment);
        if drain.flags.allow_pending {
            let stranded = assessment.fit.unschedulable.iter().filter(|it| it.autoscaler.is_none());
            assessment.limits.unpaced = stranded.filter_map(|it| it.pod.owner()).cloned().collect();
        }
        assessment
    }

    /// The pods to evict, blocked ones too, so that every blocker is found at once.
    fn evicted(&self) -> impl Iterator<Item = &'a Arc<Pod>> {
        let going = self
            .pods
            .iter()
            .filter(|(_, verdict)| matches!(verdict, PodVerdict::Evict | PodVerdict::Block(_)));
        going.map(|(pod, _)| *pod).filter(|pod| !pod.is_terminating())
    }

    /// Those of them that still run.
    fn moving(&self) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.evicted().filter(|pod| !pod.finished)
    }

    fn forecast(&self) -> Vec<Step> {
        let NodeInventory { index, local_services, .. } = self.inventory;
        let balancers = LoadBalancers::new(index, local_services.as_deref(), &self.drain.scope);
        let nodes = || self.nodes.iter().map(|node| (node, balancers.can_lose(node)));
        let cordons = nodes().filter(|(node, exclude)| cordon::is_needed(node, *exclude));
        let evictions = self.evicted().map(|pod| {
            let workload = index.workload_of(pod);
            let reason = match pod {
                _ if pod.finished => "it has finished".into(),
                _ if pod.owner().is_none() => "it has no controller, and will not come back".into(),
                _ if pod.critical => {
                    format!("of {} {}; system-critical, so last", workload.kind_name, workload.name)
                }
                _ => format!("of {} {}", workload.kind_name, workload.name),
            };
            evict::step(pod, &self.drain.flags, reason)
        });
        let drained = nodes().filter(|(node, _)| !self.drain.skips(node));
        (cordons.map(|(node, exclude)| cordon::cordon(node, exclude)))
            .chain(evictions)
            .chain(drained.map(|(node, _)| cordon::drained(node, false)))
            .collect()
    }
}
