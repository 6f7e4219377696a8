//! The running drain: cordon every node, evict as the limits allow, and watch each node empty.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::apps::v1::Deployment;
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
use super::ticket::{Steps, Ticket};
use super::{cordon, evict, explain};
use crate::model::{Drain, IndexEntry, LoadBalancers, Node, NodeInventory, Pod};
use crate::survey::cluster::drain_queries;

/// Informers are not in step with each other: a pod may show before the CronJob's Job that owns it.
const BEFORE_GIVING_UP: SignedDuration = SignedDuration::from_secs(1);
/// A node or two may have been on its way already.
const MOST_REFILLS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cordon {
    Sent,
    Accepted,
    /// The watch has shown it, so a node that is open again was opened by someone else.
    Seen,
}

pub struct DrainRule {
    state: DrainState,
    /// Only if it can tell the volumes of pods that stay from the others.
    awaits_volumes: bool,
    cordons: HashMap<Uid, Cordon>,
    /// Nodes that hold one of the `--parallel` turns, or held one.
    begun: HashSet<Uid>,
    drained: HashSet<Uid>,
    /// The nodes that joined while our pods were looking for one.
    refills: Vec<String>,
    stuck_since: Option<Timestamp>,
    failure: Option<String>,
    progressed: bool,
    closed: bool,
}

impl DrainRule {
    pub fn new(drain: Drain, inventory: &NodeInventory) -> Self {
        Self {
            state: DrainState::new(drain, inventory.read_at),
            awaits_volumes: inventory
                .attachments
                .all()
                .and(inventory.surroundings.volumes.0.all())
                .is_some(),
            cordons: HashMap::new(),
            begun: HashSet::new(),
            drained: HashSet::new(),
            refills: Vec::new(),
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
        let has_joined = self.state.members.insert(node.name().into()) && !self.cordons.is_empty();
        if has_joined && self.state.is_short_of_nodes() {
            self.refills.push(node.name().into());
        }
        match self.cordons.get_mut(node.object.uid()) {
            Some(cordon @ Cordon::Accepted) if node.cordoned => *cordon = Cordon::Seen,
            Some(Cordon::Seen) if !node.cordoned => {
                self.failure = Some(format!("someone has uncordoned {}", node.object));
            }
            _ => {}
        }
    }

    fn saw_pod(&mut self, pod: &Pod) {
        let index = &self.state.index;
        self.state.surges.saw(pod);
        let has_begun = !self.cordons.is_empty();
        if has_begun && pod.ready && index.pod(pod.uid()).is_none_or(|known| !known.ready) {
            self.state.surges.became_ready(pod);
        }
        // A replacement may land on a node that is already cordoned.
        let newly_bound = index.pod(pod.uid()).is_none_or(|known| known.node.is_none());
        let cordon = index.node_of(pod).and_then(|node| self.cordons.get(node.object.uid()));
        let has_returned = newly_bound && cordon.is_some_and(|cordon| *cordon != Cordon::Sent);
        let count = pod.owner().and_then(|owner| self.state.evicted_from.get_mut(owner));
        if has_returned && let Some(count) = count {
            *count += 1;
            self.state.returned.insert(pod.uid().clone(), *count);
        }
    }

    fn cordon_newcomers(&mut self) -> Steps {
        let is_new = |node: &&Arc<Node>| !self.cordons.contains_key(node.object.uid());
        let newcomers: Vec<_> = self.state.nodes().filter(is_new).cloned().collect();
        if newcomers.is_empty() {
            return Vec::new();
        }
        for node in &newcomers {
            self.state.apps.inherit(node.name(), cordon::awaited_apps(node));
        }
        let pods = newcomers.iter().flat_map(|node| self.state.index.pods_on(node));
        pods.cloned().collect::<Vec<_>>().iter().for_each(|pod| self.state.note_app(pod));

        let DrainState { index, drain, apps, .. } = &self.state;
        let balancers = LoadBalancers::new(index, drain);
        let mut steps = Vec::new();
        for node in newcomers {
            let (uid, exclude) = (node.object.uid(), balancers.can_lose(&node));
            let awaited = if drain.options.wait_for_apps {
                apps.record_for(node.name())
            } else {
                Default::default()
            };
            if cordon::is_needed(&node, exclude) {
                self.cordons.insert(uid.clone(), Cordon::Sent);
                steps.push((Ticket::Cordon(uid.clone()), cordon::cordon(&node, exclude, awaited)));
            } else {
                self.cordons.insert(uid.clone(), Cordon::Seen);
                steps.extend(cordon::record(&node, awaited).map(|step| (Ticket::Note, step)));
            }
        }
        steps
    }

    /// The nodes whose turn it is. One that only waits for a job or a volume gives its turn up.
    fn choose_nodes<'a>(&mut self, states: &'a [NodeState]) -> Vec<&'a NodeState> {
        let mut busy: Vec<_> = states.iter().filter(|state| state.is_busy()).collect();
        busy.sort_by_key(|state| !self.begun.contains(state.node.object.uid()));
        let parallel = self.state.drain.options.pacing.parallel;
        busy.truncate(parallel.at_least_one_of(self.state.members.len()));
        self.begun.extend(busy.iter().map(|state| state.node.object.uid().clone()));
        busy
    }

    fn move_pods(&mut self, states: &[NodeState]) -> Steps {
        let active = self.choose_nodes(states);
        let critical_may_go = !active.iter().any(|state| state.has_ordinary_pods());
        let due = active.iter().flat_map(|state| state.pods(PodState::Due));
        let due =
            due.filter(|pod| (critical_may_go || !pod.critical) && !self.state.awaits_room(pod));
        let moves = self.state.move_pods(states, due.collect::<Vec<_>>().into_iter());
        // The room is free by the time that the replacement asks for it.
        self.state.release(states).into_iter().chain(moves).collect()
    }

    fn record_drained(&mut self, states: &[NodeState]) -> Steps {
        let is_news = |state: &&NodeState| {
            state.is_drained()
                && !self.drained.contains(state.node.object.uid())
                && self.state.are_apps_back(&state.node)
        };
        let empty: Vec<_> = states.iter().filter(is_news).map(|state| &state.node).collect();
        self.drained.extend(empty.iter().map(|node| node.object.uid().clone()));
        if empty.is_empty() {
            return Vec::new();
        }
        let DrainState { index, drain, .. } = &self.state;
        let balancers = LoadBalancers::new(index, drain);
        let steps = empty.iter().map(|node| cordon::drained(node, balancers.can_lose(node)));
        steps.map(|step| (Ticket::Note, step)).collect()
    }

    /// Settles the account of pods that went without us, and of those that came back to stay.
    fn closing_notes(&self, states: &[NodeState]) -> Steps {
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
        if self.state.drain.options.starts_first()
            && self.state.drain.surroundings.surge.obstacle.is_none()
        {
            queries.push(Query::of::<Deployment>(None));
        }
        if self.awaits_volumes {
            queries.push(Query::of::<VolumeAttachment>(None));
        }
        queries
    }

    fn observe(&mut self, change: &Change) -> Result<()> {
        let entry = IndexEntry::of(change.object())?;
        if let IndexEntry::Pod(pod) = &entry {
            self.state.reservations.saw(pod, !matches!(change, Change::Deleted(_)));
        }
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
        let now = self.state.now;
        match (ticket, result) {
            (Ticket::Cordon(uid), Ok(_)) => {
                let seen =
                    self.state.nodes().any(|node| node.object.uid() == &uid && node.cordoned);
                self.cordons.insert(uid, if seen { Cordon::Seen } else { Cordon::Accepted });
            }
            (Ticket::Cordon(_), Err(_)) => {
                self.failure = Some("a node could not be cordoned, so no eviction follows".into());
            }
            (Ticket::Eviction(pod), result) => self.state.pacer.answered(&pod, result, now),
            (Ticket::Turn, Ok(_)) => self.state.turns.ended(now),
            (Ticket::Detach(_) | Ticket::Reserve(_), Ok(Outcome::Done))
            | (Ticket::PutBack, Ok(_))
            | (Ticket::Note, _) => {}
            (Ticket::Detach(pod), Ok(_)) => {
                self.state.surges.not_edited(&pod);
                if let Some(pod) = self.state.index.pod(&pod).cloned() {
                    self.state.abandon_surge(&pod, "its pods may not be edited");
                }
            }
            (Ticket::Reserve(pod), Ok(_)) => _ = self.state.drain.reserving.remove(&pod),
            (Ticket::Turn | Ticket::Reserve(_) | Ticket::Detach(_) | Ticket::PutBack, Err(_)) => {
                self.failure = Some("a request has failed, so no eviction follows".into());
            }
            (Ticket::Inquiry(question, answer), _) => {
                self.state.latecomers.affirmed.extend(answer.load(Relaxed).then_some(question));
            }
        }
    }

    fn decide(&mut self, now: Timestamp) -> Result<Decision<Ticket>> {
        self.state.now = now;
        if let Some(failure) = self.failure.take() {
            bail!(Notice::new(failure));
        }
        if self.refills.len() >= MOST_REFILLS && self.state.is_short_of_nodes() {
            bail!(explain::refilling(&self.refills));
        }
        let mut steps = self.cordon_newcomers();
        if self.cordons.values().any(|cordon| *cordon == Cordon::Sent) {
            steps.extend(self.state.turns.next(true, now).map(|step| (Ticket::Turn, step)));
            return Ok(Decision { steps, ..Decision::default() });
        }
        steps.extend(self.state.reserve());
        let states = self.state.node_states();
        self.state.start_clocks(&states);
        let due = states.iter().flat_map(|state| state.pods(PodState::Due));
        let unnoted = due.filter(|pod| {
            self.state
                .index
                .app_of(pod)
                .is_some_and(|app| !self.state.apps.before.contains_key(app))
        });
        unnoted.collect::<Vec<_>>().into_iter().for_each(|pod| self.state.note_app(pod));
        self.state.count_apps(&states);
        steps.extend(self.state.review_latecomers());
        steps.extend(self.move_pods(&states));
        steps.extend(self.record_drained(&states));

        let done =
            states.iter().all(|state| state.is_drained() && self.state.are_apps_back(&state.node));
        let mut warnings = std::mem::take(&mut self.state.surges.news);
        if done && !self.closed {
            self.closed = true;
            steps.extend(self.closing_notes(&states));
            warnings.extend(self.state.lost_apps());
        }
        let can_progress = states.iter().any(NodeState::can_progress)
            || self.state.awaited_apps().next().is_some();
        if done || (can_progress && !self.state.is_admitter_lost()) {
            self.stuck_since = None;
        } else if now.duration_since(*self.stuck_since.get_or_insert(now)) >= BEFORE_GIVING_UP {
            bail!(explain::failure(&self.state, &states));
        }
        let chose_to_wait = self.state.drain.options.wait_for_jobs
            && states.iter().any(|state| state.pods(PodState::Awaited).next().is_some());
        let progressed = std::mem::take(&mut self.progressed) || chose_to_wait;
        if done {
            // What follows a drain, such as a cloud's deletion, may take long.
            steps.extend(self.state.turns.give_back().map(|step| (Ticket::Turn, step)));
        }
        Ok(Decision { steps, done: done && self.state.turns.is_free(), progressed, warnings })
    }

    fn stalls(&self, _: Timestamp) -> Vec<Notice> {
        explain::stalls(&self.state, &self.state.node_states())
    }

    fn status(&self) -> Vec<String> {
        explain::status(&self.state, &self.state.node_states())
    }
}
