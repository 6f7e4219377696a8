//! Where each node and pod of a running drain stands at one moment.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use teardown::error::Notice;
use teardown::object::Uid;

use super::apps::{Apps, Shortfall};
use super::latecomers::Latecomers;
use super::pacer::{Attempt, Pacer};
use super::reservations::Reservations;
use super::surges::Surges;
use super::turns::Turns;
use crate::model::{ClusterIndex, Drain, Limit, Node, Pod, PodVerdict, budgets, placement};

const DEAD_NODE_WAIT: Duration = Duration::from_secs(30);
const DETACH_WAIT: Duration = Duration::from_secs(2 * 60);
/// A scheduler that lags may put a few replacements on a cordoned node. More is a loop.
const MOST_RETURNS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodState {
    /// It does not hold the drain up.
    Stays,
    /// A replacement that ignores the cordon. Like a DaemonSet's pod, it would only come back again.
    Returned,
    Due,
    Leaving,
    Awaited,
    Stuck(Obstacle),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Guard,
    TwoBudgets,
    EvictionFailed,
    KeepsReturning,
    DeadNode,
    /// A replacement in its app has not come.
    AppIsShort,
    /// Only a replacement that starts first could have opened it.
    ClosedBudget,
    /// Its placeholder got no node.
    NoRoom,
}

pub struct NodeState {
    pub node: Arc<Node>,
    pub pods: Vec<(Arc<Pod>, PodState)>,
    /// Volumes still attached although their pods have gone.
    pub attached: Vec<String>,
    pub detach_overdue: bool,
    /// Terminating the machine frees a volume too, so one that is stuck need not stop a removal.
    tolerates_attached: bool,
}

impl NodeState {
    pub fn pods(&self, wanted: PodState) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.iter().filter(move |(_, state)| *state == wanted).map(|(pod, _)| pod)
    }

    fn moving(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods(PodState::Due).chain(self.pods(PodState::Leaving))
    }

    pub fn is_busy(&self) -> bool {
        self.moving().next().is_some()
    }

    /// Pods that may still need the system-critical ones while they stop.
    pub fn has_ordinary_pods(&self) -> bool {
        self.node.is_ready() && self.moving().any(|pod| !pod.critical)
    }

    fn is_empty(&self) -> bool {
        self.pods.iter().all(|(_, state)| matches!(state, PodState::Stays | PodState::Returned))
    }

    pub fn is_drained(&self) -> bool {
        self.is_empty()
            && (self.attached.is_empty() || (self.detach_overdue && self.tolerates_attached))
    }

    /// Whether waiting can still change anything here.
    pub fn can_progress(&self) -> bool {
        self.is_busy()
            || self.pods(PodState::Awaited).next().is_some()
            || (!self.attached.is_empty() && !self.detach_overdue)
    }
}

/// What a running drain knows.
pub struct DrainState {
    pub drain: Drain,
    pub index: ClusterIndex,
    pub pacer: Pacer,
    pub surges: Surges,
    pub apps: Apps,
    pub latecomers: Latecomers,
    pub reservations: Reservations,
    pub turns: Turns,
    /// The latest pod to have left a webhook without any.
    pub moved_alone: Option<Arc<Pod>>,
    /// Controllers that have lost a pod to us, and how many of their new pods came back since.
    pub evicted_from: HashMap<Uid, usize>,
    /// The names of the nodes in its scope.
    pub members: BTreeSet<String>,
    /// Replacements that came back to a cordoned node, each with how many of its controller's had.
    pub returned: HashMap<Uid, usize>,
    /// When a pod on a dead node, or a node's volumes, began to keep us waiting.
    pub waiting_since: HashMap<Uid, Timestamp>,
    pub now: Timestamp,
}

impl DrainState {
    pub fn new(drain: Drain, now: Timestamp) -> Self {
        let (index, pacer, surges, apps, latecomers, reservations, turns) = Default::default();
        let (moved_alone, evicted_from, members, returned, waiting_since) = Default::default();
        Self {
            drain,
            index,
            pacer,
            surges,
            apps,
            latecomers,
            reservations,
            turns,
            moved_alone,
            evicted_from,
            members,
            returned,
            waiting_since,
            now,
        }
    }

    pub fn is_member(&self, pod: &Pod) -> bool {
        pod.node.as_ref().is_some_and(|node| self.members.contains(node))
    }

    /// Notes how the app of a pod that is to move stands now.
    pub fn note_app(&mut self, pod: &Pod) {
        let is_given_up = pod.owner().is_some_and(|owner| self.drain.unpaced.contains(owner));
        if self.index.is_serving(pod)
            && !is_given_up
            && !self.drain.options.judge(&self.index, pod, self.now).stays()
        {
            self.drain.measure(&self.index, pod);
            self.apps.note(&self.index, pod);
        }
    }

    pub fn count_apps(&mut self, states: &[NodeState]) {
        let Self { index, pacer, surges, members, .. } = self;
        let stopping = states.iter().flat_map(|state| state.pods(PodState::Leaving));
        let stopping: HashSet<_> = stopping.map(|pod| pod.uid()).collect();
        let is_ours = |pod: &Pod| pod.node.as_ref().is_some_and(|node| members.contains(node));
        let is_old = |pod: &Pod| pacer.is_leaving(pod) || (surges.is_detached(pod) && is_ours(pod));
        self.apps.count(index, is_old, |pod| stopping.contains(pod.uid()), self.now);
    }

    /// Those that are short, and may still come back.
    pub fn awaited_apps(&self) -> impl Iterator<Item = (&Uid, &Shortfall)> {
        self.apps.short.iter().filter(|(app, _)| !self.latecomers.given_up.contains_key(*app))
    }

    /// Whether a replacement or a placeholder is waiting for a node, or has got only one of ours.
    pub fn is_short_of_nodes(&self) -> bool {
        let mut replacements =
            self.awaited_apps().filter_map(|(_, short)| short.replacement.as_ref());
        !self.drain.reserving.is_empty()
            || replacements.any(|pod| pod.unschedulable || self.is_member(pod))
    }

    /// What is said of those that are short, and no longer waited for.
    pub fn lost_apps(&self) -> impl Iterator<Item = Notice> {
        self.apps.short.keys().filter_map(|app| self.latecomers.given_up.get(app)).cloned()
    }

    pub fn are_apps_back(&self, node: &Node) -> bool {
        let options = &self.drain.options;
        let is_excused = |app| options.allow_pending && self.latecomers.given_up.contains_key(app);
        !options.wait_for_apps
            || self
                .apps
                .of_node(node.name())
                .all(|app| !self.apps.short.contains_key(app) || is_excused(app))
    }

    pub fn since(&self, then: Timestamp) -> Duration {
        self.now.duration_since(then).try_into().unwrap_or_default()
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.members.iter().filter_map(|name| self.index.nodes.get(name))
    }

    pub fn node_states(&self) -> Vec<NodeState> {
        let drainable = self.nodes().filter(|node| !self.drain.skips(node));
        drainable.map(|node| self.state_of(node)).collect()
    }

    pub fn start_clocks(&mut self, states: &[NodeState]) {
        self.surges.start_clocks(self.now);
        for state in states {
            let node = state.node.object.uid();
            if state.attached.is_empty() {
                self.waiting_since.remove(node);
            } else {
                self.waiting_since.entry(node.clone()).or_insert(self.now);
            }
            if !state.node.is_ready() {
                for pod in state.pods(PodState::Leaving) {
                    self.waiting_since.entry(pod.uid().clone()).or_insert(self.now);
                }
            }
        }
    }

    fn state_of(&self, node: &Arc<Node>) -> NodeState {
        let pods = self.index.pods_on(node);
        let mut state = NodeState {
            node: node.clone(),
            pods: pods.map(|pod| (pod.clone(), self.pod_state(pod, node))).collect(),
            attached: Vec::new(),
            detach_overdue: self.is_overdue(node.object.uid(), DETACH_WAIT),
            tolerates_attached: self.drain.options.removes_machines,
        };
        if state.is_empty() {
            state.attached = self.volumes_to_detach(node);
        }
        state
    }

    fn pod_state(&self, pod: &Pod, node: &Node) -> PodState {
        let verdict = self.drain.options.judge(&self.index, pod, self.now);
        if verdict.stays() || self.is_only_a_record(pod) {
            return PodState::Stays;
        }
        if self.pacer.is_leaving(pod) {
            let given_up = !node.is_ready() && self.is_overdue(pod.uid(), DEAD_NODE_WAIT);
            return if given_up { PodState::Stuck(Obstacle::DeadNode) } else { PodState::Leaving };
        }
        let has_failed = matches!(self.pacer.attempt(pod), Some(Attempt::Failed(_)));
        let budgets = || self.drain.budgets_of(&self.index, pod);
        match (verdict, self.returned.get(pod.uid())) {
            (_, Some(_)) if placement::ignores_cordon(&self.index, pod) => PodState::Returned,
            (_, Some(count)) if *count > MOST_RETURNS => PodState::Stuck(Obstacle::KeepsReturning),
            (PodVerdict::Await, _) => PodState::Awaited,
            (PodVerdict::Block(_), _) => PodState::Stuck(Obstacle::Guard),
            _ if has_failed => PodState::Stuck(Obstacle::EvictionFailed),
            _ if budgets().len() > 1 => PodState::Stuck(Obstacle::TwoBudgets),
            _ if self.is_app_given_up(pod) => PodState::Stuck(Obstacle::AppIsShort),
            _ if self.is_shut_in(pod) => PodState::Stuck(Obstacle::ClosedBudget),
            _ if self.reservations.in_vain.contains(pod.uid()) => PodState::Stuck(Obstacle::NoRoom),
            _ => PodState::Due,
        }
    }

    fn is_app_given_up(&self, pod: &Pod) -> bool {
        let given_up = &self.latecomers.given_up;
        !given_up.is_empty()
            && !self.drain.options.allow_pending
            && self.index.app_of(pod).is_some_and(|app| given_up.contains_key(app))
    }

    fn is_shut_in(&self, pod: &Pod) -> bool {
        let index = &self.index;
        pod.ready
            && pod.owner().is_some_and(|owner| self.surges.abandoned.contains_key(owner))
            && matches!(self.drain.limit_of(index, pod), Limit::Budget(budget)
                if budgets::max_disruptions(index, budget) == 0 && !budgets::may_be_lifted(index, budget, pod))
    }

    /// It finished by itself and has been deleted, but a finalizer keeps it. It holds nothing.
    fn is_only_a_record(&self, pod: &Pod) -> bool {
        let evicted = self.pacer.evictions.get(pod.uid());
        pod.finished
            && pod.is_terminating()
            && !pod.meta().finalizers.is_empty()
            && evicted.is_none_or(|eviction| eviction.pod.finished)
    }

    fn volumes_to_detach(&self, node: &Node) -> Vec<String> {
        let staying = self.index.pods_on(node).filter(|pod| !pod.finished);
        let in_use = staying.flat_map(|pod| {
            let claims = pod.claims.iter().chain(&pod.ephemeral_claims);
            claims.filter_map(|claim| self.drain.surroundings.volumes.of_claim(pod, claim))
        });
        let in_use: HashSet<_> = in_use.map(|volume| &volume.name).collect();
        let attached = self.index.attachments_of(node).flat_map(|attachment| &attachment.volume);
        attached.filter(|volume| !in_use.contains(volume)).cloned().collect()
    }

    fn is_overdue(&self, what: &Uid, default: Duration) -> bool {
        let limit = self.drain.options.give_up_after.unwrap_or(default);
        self.waiting_since.get(what).is_some_and(|since| self.since(*since) >= limit)
    }
}
