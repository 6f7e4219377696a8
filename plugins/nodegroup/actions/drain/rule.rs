//! The running drain: cordon every node, evict as the limits allow, and watch each node empty.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::storage::v1::VolumeAttachment;
use teardown::Step;
use teardown::cluster::{Change, Query};
use teardown::error::Notice;
use teardown::object::Uid;
use teardown::plan::Work;
use teardown::run::Outcome;
use teardown::run::actions::{Decision, Rule};

use super::pacer::Attempt;
use super::state::{DrainState, NodeState, PodState};
use super::{cordon, evict, explain};
use crate::model::{Drain, IndexEntry, LoadBalancers, LocalServices, Node, NodeInventory, Pod};
use crate::survey::cluster::drain_queries;

/// Informers are not in step with each other: a pod may show before the CronJob's Job that owns it.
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
    state: DrainState,
    services: LocalServices,

    /// Only if it can tell the volumes of pods that stay from the others.
    awaits_volumes: bool,
    cordons: HashMap<Uid, Cordon>,
    /// Nodes that hold one of the `--parallel` turns, or held one.
    begun: HashSet<Uid>,
    drained: HashSet<Uid>,
    /// Controllers that have lost a pod to us, and how many of their new pods came back since.
    evicted_from: HashMap<Uid, usize>,
    stuck_since: Option<Timestamp>,
    failure: Option<String>,
    progressed: bool,
    closed: bool,
}

impl DrainRule {
    pub fn new(drain: Drain, inventory: &NodeInventory) -> Self {
        Self {
            state: DrainState::new(drain, inventory),
            services: inventory.local_services.clone(),
            awaits_volumes: inventory.attachments.all().and(inventory.volumes.0.all()).is_some(),
            cordons: HashMap::new(),
            begun: HashSet::new(),
            drained: HashSet::new(),
            evicted_from: HashMap::new(),
            stuck_since: None,
            failure: None,
            progressed: false,
            closed: false,
        }
    }

    fn saw_node(&mut self, node: &Node) {
        if !self.state.drain.scope.has(node) {
            self.state.members.remove(node.name());
            return;
        }
        self.state.members.insert(node.name().into());
        match self.cordons.get_mut(node.object.uid()) {
            Some(cordon @ Cordon::Accepted) if node.cordoned => *cordon = Cordon::Seen,
            Some(Cordon::Seen) if !node.cordoned => {
                self.failure = Some(format!("someone has uncordoned {}", node.object));
            }
            _ => {}
        }
    }

    /// Notices a replacement that lands on a node which is already cordoned.
    fn saw_pod(&mut self, pod: &Pod) {
        let index = &self.state.index;
        let newly_bound = index.pod(pod.uid()).is_none_or(|known| known.node.is_none());
        let cordon = index.node_of(pod).and_then(|node| self.cordons.get(node.object.uid()));
        let has_returned = newly_bound && cordon.is_some_and(|cordon| *cordon != Cordon::Sent);
        let count = pod.owner().and_then(|owner| self.evicted_from.get_mut(owner));
        if has_returned && let Some(count) = count {
            *count += 1;
            self.state.returned.insert(pod.uid().clone(), *count);
        }
    }

    fn cordon_newcomers(&mut self) -> Vec<(Ticket, Step)> {
        let is_new = |node: &&Arc<Node>| !self.cordons.contains_key(node.object.uid());
        let newcomers: Vec<_> = self.state.nodes().filter(is_new).cloned().collect();
        if newcomers.is_empty() {
            return Vec::new();
        }
        let DrainState { index, drain, .. } = &self.state;
        let balancers = LoadBalancers::new(index, &self.services, &drain.scope);
        let mut steps = Vec::new();
        for node in newcomers {
            let (uid, exclude) = (node.object.uid(), balancers.can_lose(&node));
            if cordon::is_needed(&node, exclude) {
                self.cordons.insert(uid.clone(), Cordon::Sent);
                steps.push((Ticket::Cordon(uid.clone()), cordon::cordon(&node, exclude)));
            } else {
                self.cordons.insert(uid.clone(), Cordon::Seen);
            }
        }
        steps
    }

    /// The nodes whose turn it is. One that only waits for a job or a volume gives its turn up.
    fn take_turns<'a>(&mut self, states: &'a [NodeState]) -> Vec<&'a NodeState> {
        let mut busy: Vec<_> = states.iter().filter(|state| state.is_busy()).collect();
        busy.sort_by_key(|state| !self.begun.contains(state.node.object.uid()));
        let parallel = self.state.drain.options.pacing.parallel;
        busy.truncate(parallel.at_least_one_of(self.state.members.len()));
        self.begun.extend(busy.iter().map(|state| state.node.object.uid().clone()));
        busy
    }

    fn evict(&mut self, states: &[NodeState]) -> Vec<(Ticket, Step)> {
        let active = self.take_turns(states);
        let critical_may_go = !active.iter().any(|state| state.has_ordinary_pods());
        let due = active.iter().flat_map(|state| state.pods(PodState::Due));
        let due = due.filter(|pod| critical_may_go || !pod.critical);
        let mut steps = Vec::new();
        let DrainState { drain, index, pacer, now, .. } = &mut self.state;
        for (pod, pause) in pacer.admit(drain, index, due, *now) {
            if let Some(owner) = pod.owner() {
                self.evicted_from.entry(owner.clone()).or_default();
            }
            let step =
                evict::step(pod, &drain.options, pause, "it arrived after the plan was made");
            steps.push((Ticket::Eviction(pod.uid().clone()), step));
        }
        steps
    }

    fn record_drained(&mut self, states: &[NodeState]) -> Vec<(Ticket, Step)> {
        let is_news = |state: &&NodeState| {
            state.is_drained() && !self.drained.contains(state.node.object.uid())
        };
        let empty: Vec<_> = states.iter().filter(is_news).map(|state| &state.node).collect();
        self.drained.extend(empty.iter().map(|node| node.object.uid().clone()));
        if empty.is_empty() {
            return Vec::new();
        }
        let DrainState { index, drain, .. } = &self.state;
        let balancers = LoadBalancers::new(index, &self.services, &drain.scope);
        let steps = empty.iter().map(|node| cordon::drained(node, balancers.can_lose(node)));
        steps.map(|step| (Ticket::Note, step)).collect()
    }

    /// Settles the account of pods that went without us, and of those that came back to stay.
    fn closing_notes(&self, states: &[NodeState]) -> Vec<(Ticket, Step)> {
        let refused = self.state.pacer.evictions.values().filter(|eviction| {
            matches!(eviction.attempt, Attempt::Refused { .. } | Attempt::Failed(_))
        });
        let gone = refused.map(|eviction| (&eviction.pod, "it went without our eviction"));
        let back = states.iter().flat_map(|state| state.pods(PodState::Returned));
        let back = back.map(|pod| (pod, "it ignores the cordon, and came back after an eviction"));
        let notes = gone.chain(back).map(|(pod, why)| {
            let step = evict::step(pod, &self.state.drain.options, Duration::ZERO, why);
            (Ticket::Note, Step { work: Work::Spare(why), ..step })
        });
        notes.collect()
    }
}

impl Rule for DrainRule {
    type Ticket = Ticket;

    fn watches(&self) -> Vec<Query> {
        let mut queries = drain_queries();
        if self.awaits_volumes {
            queries.push(Query::of::<VolumeAttachment>(None));
        }
        queries
    }

    fn observe(&mut self, change: &Change) -> Result<()> {
        let entry = IndexEntry::of(change.object())?;
        if let Change::Deleted(object) = change {
            self.progressed |= self.state.pacer.evictions.contains_key(object.uid());
            self.state.index.remove(&entry);
            return Ok(());
        }
        match &entry {
            IndexEntry::Node(node) => self.saw_node(node),
            IndexEntry::Pod(pod) => self.saw_pod(pod),
            IndexEntry::Budget(budget) => self.state.pacer.budget_changed(budget),
            IndexEntry::Attachment(_) | IndexEntry::Controller(..) => {}
        }
        self.state.index.insert(entry);
        Ok(())
    }

    fn ended(&mut self, ticket: Ticket, result: Result<Outcome>) {
        let DrainState { pacer, now, .. } = &mut self.state;
        match (ticket, result) {
            (Ticket::Cordon(uid), Ok(_)) => {
                let seen =
                    self.state.nodes().any(|node| node.object.uid() == &uid && node.cordoned);
                self.cordons.insert(uid, if seen { Cordon::Seen } else { Cordon::Accepted });
            }
            (Ticket::Cordon(_), Err(_)) => {
                self.failure = Some("a node could not be cordoned, so no eviction follows".into());
            }
            (Ticket::Eviction(pod), result) => pacer.answered(&pod, result, *now),
            (Ticket::Note, _) => {}
        }
    }

    fn decide(&mut self, now: Timestamp) -> Result<Decision<Ticket>> {
        self.state.now = now;
        if let Some(failure) = self.failure.take() {
            bail!(Notice::new(failure));
        }
        let mut steps = self.cordon_newcomers();
        if self.cordons.values().any(|cordon| *cordon == Cordon::Sent) {
            return Ok(Decision { steps, ..Decision::default() });
        }
        let states = self.state.node_states();
        self.state.start_clocks(&states);
        steps.extend(self.evict(&states));
        steps.extend(self.record_drained(&states));

        let done = states.iter().all(NodeState::is_drained);
        if done && !self.closed {
            self.closed = true;
            steps.extend(self.closing_notes(&states));
        }
        if done || states.iter().any(NodeState::can_progress) {
            self.stuck_since = None;
        } else if now.duration_since(*self.stuck_since.get_or_insert(now)) >= BEFORE_GIVING_UP {
            bail!(explain::failure(&self.state, &states));
        }
        let chose_to_wait = self.state.drain.options.wait_for_jobs
            && states.iter().any(|state| state.pods(PodState::Awaited).next().is_some());
        let progressed = std::mem::take(&mut self.progressed) || chose_to_wait;
        Ok(Decision { steps, done, progressed })
    }

    fn stalls(&self, _: Timestamp) -> Vec<Notice> {
        explain::stalls(&self.state, &self.state.node_states())
    }

    fn status(&self) -> Vec<String> {
        explain::status(&self.state, &self.state.node_states())
    }
}
