//! The running drain: cordon every node, evict as the limits allow, and watch each node empty.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, bail};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::storage::v1::VolumeAttachment;
use teardown::cluster::{Change, Query};
use teardown::error::Notice;
use teardown::object::Uid;
use teardown::plan::Step;
use teardown::run::Outcome;
use teardown::run::actions::{Decision, Rule, Spare};

use super::balancers::{LoadBalancers, LocalService};
use super::pace::{Attempt, Limits, Pacer};
use super::standing::{NodeState, PodState};
use super::{Drain, cordon, evict, explain};
use crate::survey::{self, NodeInventory, Volumes};
use crate::world::{ClusterIndex, Health, IndexEntry, Node, Pod};

/// Watches are not in step with each other: a pod may show before the CronJob's Job that owns it.
const BEFORE_GIVING_UP: SignedDuration = SignedDuration::from_secs(1);

#[derive(Debug)]
pub enum Ticket {
    Cordon(Uid),
    Eviction(Uid),
    Note,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cordon {
    Sent,
    Accepted,
    /// The watch has shown it, so a node that is open again was opened by someone else.
    Seen,
}

pub struct DrainRule {
    pub(super) drain: Drain,
    pub(super) index: ClusterIndex,
    pub(super) pacer: Pacer,
    pub(super) volumes: Arc<Volumes>,
    services: Option<Arc<[LocalService]>>,
    sees_attachments: bool,
    members: BTreeSet<String>,
    cordons: HashMap<Uid, Cordon>,
    /// Nodes that hold one of the `--parallel` turns, or held one.
    begun: HashSet<Uid>,
    drained: HashSet<Uid>,
    /// Controllers that have lost a pod to us, and how many of their new pods came back since.
    evicted_from: HashMap<Uid, usize>,
    /// Those pods, each with its place in that count.
    pub(super) returned: HashMap<Uid, usize>,
    /// When a pod on a dead node, or a node's volumes, began to keep us waiting.
    pub(super) waiting_since: HashMap<Uid, Timestamp>,
    stuck_since: Option<Timestamp>,
    failure: Option<Notice>,
    progressed: bool,
    closed: bool,
    pub(super) now: Timestamp,
}

impl DrainRule {
    pub fn new(drain: Drain, limits: Limits, inventory: &NodeInventory, now: Timestamp) -> Self {
        Self {
            drain,
            index: ClusterIndex::default(),
            pacer: Pacer::new(limits),
            volumes: inventory.volumes.clone(),
            services: inventory.local_services.clone(),
            sees_attachments: inventory.sees_attachments,
            members: BTreeSet::new(),
            cordons: HashMap::new(),
            begun: HashSet::new(),
            drained: HashSet::new(),
            evicted_from: HashMap::new(),
            returned: HashMap::new(),
            waiting_since: HashMap::new(),
            stuck_since: None,
            failure: None,
            progressed: false,
            closed: false,
            now,
        }
    }

    fn nodes(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.members.iter().filter_map(|name| self.index.nodes.get(name))
    }

    pub(super) fn states(&self) -> Vec<NodeState> {
        let drainable = self.nodes().filter(|node| !self.drain.skips(node));
        drainable.map(|node| self.state_of(node)).collect()
    }

    fn balancers(&self) -> LoadBalancers<'_> {
        LoadBalancers::new(&self.index, self.services.as_deref(), &self.drain.scope)
    }

    fn saw_node(&mut self, node: &Node) {
        if !self.drain.scope.has(node) {
            self.members.remove(node.name());
            return;
        }
        self.members.insert(node.name().into());
        match self.cordons.get_mut(node.object.uid()) {
            Some(cordon @ Cordon::Accepted) if node.cordoned => *cordon = Cordon::Seen,
            Some(Cordon::Seen) if !node.cordoned => {
                self.failure = Some(Notice::new(format!("someone has uncordoned {}", node.object)));
            }
            _ => {}
        }
    }

    /// Notices a replacement that lands on a node which is already cordoned.
    fn saw_pod(&mut self, pod: &Pod) {
        let newly_bound = self.index.pod(pod.uid()).is_none_or(|known| known.node.is_none());
        let on_cordoned = self.index.node_of(pod).is_some_and(|node| {
            self.cordons.get(node.object.uid()).is_some_and(|cordon| *cordon != Cordon::Sent)
        });
        let count = pod.owner().and_then(|owner| self.evicted_from.get_mut(owner));
        if let Some(count) = count.filter(|_| newly_bound && on_cordoned) {
            *count += 1;
            self.returned.insert(pod.uid().clone(), *count);
        }
    }

    fn cordon_newcomers(&mut self) -> Vec<(Ticket, Step)> {
        let is_new = |node: &&Arc<Node>| !self.cordons.contains_key(node.object.uid());
        let newcomers: Vec<_> = self.nodes().filter(is_new).cloned().collect();
        if newcomers.is_empty() {
            return Vec::new();
        }
        let balancers = self.balancers();
        let excluded: Vec<_> = newcomers.iter().map(|node| balancers.can_lose(node)).collect();
        let mut steps = Vec::new();
        for (node, exclude) in newcomers.iter().zip(excluded) {
            let (uid, needed) = (node.object.uid(), cordon::is_needed(node, exclude));
            self.cordons.insert(uid.clone(), if needed { Cordon::Sent } else { Cordon::Seen });
            steps.extend(
                needed.then(|| (Ticket::Cordon(uid.clone()), cordon::cordon(node, exclude))),
            );
        }
        steps
    }

    fn start_clocks(&mut self, states: &[NodeState]) {
        for state in states {
            let node = state.node.object.uid();
            if state.attached.is_empty() {
                self.waiting_since.remove(node);
            } else {
                self.waiting_since.entry(node.clone()).or_insert(self.now);
            }
            for pod in state.pods(PodState::Leaving).filter(|_| state.node.health != Health::Ready)
            {
                self.waiting_since.entry(pod.uid().clone()).or_insert(self.now);
            }
        }
    }

    /// The nodes whose turn it is. One that only waits for a job or a volume gives its turn up.
    fn take_turns<'a>(&mut self, states: &'a [NodeState]) -> Vec<&'a NodeState> {
        let mut busy: Vec<_> = states.iter().filter(|state| state.is_busy()).collect();
        busy.sort_by_key(|state| !self.begun.contains(state.node.object.uid()));
        busy.truncate(self.drain.flags.parallel.at_least_one_of(self.members.len()));
        self.begun.extend(busy.iter().map(|state| state.node.object.uid().clone()));
        busy
    }

    fn evict(&mut self, states: &[NodeState]) -> Vec<(Ticket, Step)> {
        let active = self.take_turns(states);
        let critical_may_go = !active.iter().any(|state| state.has_ordinary_pods());
        let due = active.iter().flat_map(|state| state.pods(PodState::Due));
        let due = due.filter(|pod| critical_may_go || !pod.critical);
        let mut steps = Vec::new();
        for (pod, pause) in self.pacer.admit(&self.index, due, self.now) {
            if let Some(owner) = pod.owner() {
                self.evicted_from.entry(owner.clone()).or_default();
            }
            let reason = "it arrived after the plan was made";
            let step = evict::step_after(pause, pod, &self.drain.flags, reason);
            steps.push((Ticket::Eviction(pod.uid().clone()), step));
        }
        steps
    }

    fn record_drained(&mut self, states: &[NodeState]) -> Vec<(Ticket, Step)> {
        let empty = states.iter().filter(|state| state.is_drained());
        let empty: Vec<_> =
            empty.filter(|state| self.drained.insert(state.node.object.uid().clone())).collect();
        if empty.is_empty() {
            return Vec::new();
        }
        let balancers = self.balancers();
        let steps = empty.iter().map(|it| cordon::drained(&it.node, balancers.can_lose(&it.node)));
        steps.map(|step| (Ticket::Note, step)).collect()
    }

    /// Settles the account of pods that went without us, and of those that came back to stay.
    fn closing_notes(&self, states: &[NodeState]) -> Vec<(Ticket, Step)> {
        let refused = self.pacer.evictions.values().filter(|eviction| {
            matches!(eviction.attempt, Attempt::Refused { .. } | Attempt::Failed(_))
        });
        let gone = refused.map(|it| (&it.pod, "it went without our eviction"));
        let back = states.iter().flat_map(|state| state.pods(PodState::Returned));
        let back = back.map(|pod| (pod, "it ignores the cordon, and came back after an eviction"));
        let notes = gone.chain(back).map(|(pod, why)| {
            let step = evict::step(pod, &self.drain.flags, why);
            (Ticket::Note, Step { action: Arc::new(Spare(why)), ..step })
        });
        notes.collect()
    }
}

impl Rule for DrainRule {
    type Ticket = Ticket;

    fn feeds(&self) -> Vec<Query> {
        let attachments = self.sees_attachments.then(|| Query::of::<VolumeAttachment>(None));
        survey::essentials().into_iter().chain(attachments).collect()
    }

    fn observe(&mut self, change: &Change) -> Result<()> {
        let item = IndexEntry::of(change.object())?;
        if let Change::Deleted(object) = change {
            self.progressed |= self.pacer.evictions.contains_key(object.uid());
            self.index.remove(&item);
            return Ok(());
        }
        match &item {
            IndexEntry::Node(node) => self.saw_node(node),
            IndexEntry::Pod(pod) => self.saw_pod(pod),
            IndexEntry::Budget(budget) => self.pacer.budget_changed(budget),
            IndexEntry::Attachment(_) | IndexEntry::Controller(..) => {}
        }
        self.index.insert(item);
        Ok(())
    }

    fn ended(&mut self, ticket: Ticket, result: Result<Outcome>) {
        match (ticket, result) {
            (Ticket::Cordon(node), Ok(_)) => {
                let seen = self.nodes().any(|it| it.object.uid() == &node && it.cordoned);
                self.cordons.insert(node, if seen { Cordon::Seen } else { Cordon::Accepted });
            }
            (Ticket::Cordon(_), Err(_)) => {
                self.failure =
                    Some(Notice::new("a node could not be cordoned, so no eviction follows"));
            }
            (Ticket::Eviction(pod), Ok(Outcome::Done)) => {
                self.pacer.answered(&pod, Attempt::Accepted)
            }
            (Ticket::Eviction(pod), Ok(Outcome::Deferred(why) | Outcome::Spared(why))) => {
                self.pacer.refused(&pod, why, self.now);
            }
            (Ticket::Eviction(pod), Err(error)) => {
                self.pacer.answered(&pod, Attempt::Failed(Notice::of(&error)));
            }
            (Ticket::Note, _) => {}
        }
    }

    fn decide(&mut self, now: Timestamp) -> Result<Decision<Ticket>> {
        self.now = now;
        if let Some(failure) = self.failure.take() {
            bail!(failure);
        }
        let mut steps = self.cordon_newcomers();
        if self.cordons.values().any(|cordon| *cordon == Cordon::Sent) {
            return Ok(Decision { steps, ..Decision::default() });
        }
        let states = self.states();
        self.start_clocks(&states);
        steps.extend(self.evict(&states));
        steps.extend(self.record_drained(&states));

        let done = states.iter().all(NodeState::is_drained);
        if done && !std::mem::replace(&mut self.closed, true) {
            steps.extend(self.closing_notes(&states));
        }
        let stuck = !done && !states.iter().any(NodeState::can_progress);
        self.stuck_since = stuck.then(|| self.stuck_since.unwrap_or(now));
        if self.stuck_since.is_some_and(|since| now.duration_since(since) >= BEFORE_GIVING_UP) {
            bail!(explain::failure(self, &states));
        }
        let chose_to_wait = self.drain.flags.wait_for_jobs
            && states.iter().any(|state| state.pods(PodState::Awaited).next().is_some());
        Ok(Decision {
            steps,
            done,
            progressed: std::mem::take(&mut self.progressed) || chose_to_wait,
        })
    }

    fn stalls(&self, _: Timestamp) -> Vec<Notice> {
        explain::stalls(self, &self.states())
    }

    fn status(&self) -> Vec<String> {
        explain::status(self, &self.states())
    }
}
