//! Replacements that are late: whether they wait for their old pods, will still come, or never will.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use teardown::Step;
use teardown::error::Notice;
use teardown::kubectl::Kubectl;
use teardown::object::Uid;

use super::apps::Shortfall;
use super::inquiry::{self, Inquiry};
use super::state::DrainState;
use super::ticket::{Question, Steps, Ticket};
use crate::model::scheduler::{Departure, Lingering, Scheduler};
use crate::model::{Health, Pod};

/// The scheduler may not have heard of a change yet.
pub const SETTLED: Duration = Duration::from_secs(3);
const ASK_EVERY: Duration = Duration::from_secs(8);
/// Autoscalers look for Pending pods every ten seconds.
const UNSCHEDULABLE_WAIT: Duration = Duration::from_secs(30);
pub const FAILING_WAIT: Duration = Duration::from_secs(2 * 60);
/// The default progress deadline of a Deployment.
const STARTING_WAIT: Duration = Duration::from_secs(10 * 60);
/// cluster-autoscaler's own limit for a new node.
pub const NEW_NODE_WAIT: Duration = Duration::from_secs(15 * 60);
const SHORTEST_START: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Latecomers {
    asked: HashMap<Question, Timestamp>,
    pub affirmed: HashSet<Question>,
    /// The replacements that have been tried against their old pods.
    tried: HashSet<Uid>,
    /// The apps that are no longer waited for.
    pub given_up: BTreeMap<Uid, Notice>,
}

impl DrainState {
    pub fn review_latecomers(&mut self) -> Steps {
        let short = std::mem::take(&mut self.apps.short);
        let questions =
            short.iter().filter_map(|(app, shortfall)| self.review(app, shortfall)).collect();
        self.apps.short = short;
        questions
    }

    fn review(&mut self, app: &Uid, shortfall: &Shortfall) -> Option<(Ticket, Step)> {
        if self.latecomers.given_up.contains_key(app) {
            return None;
        }
        let waited = self.since(shortfall.since);
        let detached = self
            .index
            .pods_of_app(app)
            .filter(|pod| pod.is_detached() && !self.pacer.is_leaving(pod) && self.is_member(pod));
        let old = detached.cloned().collect_vec();
        if let Some(owner) = old.first().and_then(|pod| pod.owner()) {
            if self.surges.abandoned.contains_key(owner) {
                return None;
            }
            if let Some(cause) = self.why_old_pods_must_go(app, shortfall, &old) {
                self.abandon_surge(&old[0], cause);
                return None;
            }
        }
        if waited
            >= self.drain.options.give_up_after.unwrap_or_else(|| self.patience(app, shortfall))
        {
            let notice = self.describe(app, shortfall);
            self.latecomers.given_up.insert(app.clone(), notice);
            if self.drain.options.allow_pending {
                let owners = self.index.pods_of_app(app).filter_map(|pod| pod.owner());
                self.drain.unpaced.extend(owners.cloned());
            }
            return None;
        }
        let pod = shortfall.replacement.as_ref()?;
        if pod.unschedulable && waited >= SETTLED {
            let step = || {
                inquiry::is_node_coming(
                    pod,
                    pod.owner().is_some_and(|it| self.drain.autoscaled.contains(it)),
                )
            };
            self.latecomers.ask(Question::IsNodeComing(app.clone()), self.now, step)
        } else if is_overdue(pod, &old, waited) {
            let step =
                || inquiry::holds_lease(pod, old.iter().map(|pod| pod.name().into()).collect());
            self.latecomers.ask(Question::HoldsLease(app.clone()), self.now, step)
        } else {
            None
        }
    }

    fn why_old_pods_must_go(
        &mut self,
        app: &Uid,
        shortfall: &Shortfall,
        old: &[Arc<Pod>],
    ) -> Option<&'static str> {
        if self.refusal_of(app).is_some_and(|refusal| refusal.contains("exceeded quota")) {
            return Some("a quota leaves no room for an extra pod");
        }
        let (pod, waited) = (shortfall.replacement.as_ref()?, self.since(shortfall.since));
        if pod.unschedulable {
            let is_untried = waited >= SETTLED && self.latecomers.tried.insert(pod.uid().clone());
            return (is_untried && self.is_kept_out_by(old))
                .then_some("a new pod cannot be placed while the old ones live");
        }
        // A Deployment that lets a rollout stop every pod says that one may wait for the other.
        let takes_turns =
            self.index.settled_rollout_of(pod).is_some_and(|rollout| rollout.may_stop_all)
                || self.latecomers.affirmed.contains(&Question::HoldsLease(app.clone()));
        (takes_turns && is_overdue(pod, old, waited))
            .then_some("a new pod does not become ready while the old one lives")
    }

    fn is_kept_out_by(&self, old: &[Arc<Pod>]) -> bool {
        let Self { index, drain, .. } = self;
        let leaving = self
            .nodes()
            .flat_map(|node| index.pods_on(node))
            .filter(|pod| !drain.options.judge(index, pod, self.now).stays());
        let departure = Departure {
            nodes: self.members.iter().map(String::as_str).collect(),
            pods: leaving.map(|pod| pod.uid()).collect(),
        };
        let scheduler = Scheduler::new(index, &drain.surroundings);
        let batches = drain.batches(index, &drain.surroundings, old.iter().collect());
        batches.iter().any(|batch| scheduler.waits_for_old_pods(&departure, batch, Lingering::All))
    }

    fn patience(&self, app: &Uid, shortfall: &Shortfall) -> Duration {
        let Some(pod) = shortfall.replacement.as_ref().filter(|pod| !pod.failing) else {
            return FAILING_WAIT;
        };
        if !pod.unschedulable {
            STARTING_WAIT
        } else if self.is_node_coming(app) {
            NEW_NODE_WAIT
        } else if pod.owner().is_some_and(|owner| self.drain.autoscaled.contains(owner)) {
            FAILING_WAIT
        } else if self.drain.options.allow_pending {
            SETTLED
        } else {
            UNSCHEDULABLE_WAIT
        }
    }

    pub fn is_node_coming(&self, app: &Uid) -> bool {
        let is_young = |created| self.since(created) < NEW_NODE_WAIT;
        let mut starting = self
            .index
            .nodes
            .values()
            .filter(|node| node.health == Health::NotReady && !node.cordoned);
        self.latecomers.affirmed.contains(&Question::IsNodeComing(app.clone()))
            || starting.any(|node| node.object.meta.creation_timestamp.is_some_and(is_young))
    }

    fn refusal_of<'a>(&'a self, app: &'a Uid) -> Option<&'a str> {
        self.index.controllers_of_app(app).find_map(|controller| controller.refusal.as_deref())
    }

    pub fn describe(&self, app: &Uid, shortfall: &Shortfall) -> Notice {
        let Shortfall { ready, wanted, replacement, .. } = shortfall;
        let (why, hint) = match (replacement, self.refusal_of(app)) {
            (Some(pod), _) if pod.unschedulable && self.is_node_coming(app) => {
                (format!("{} waits for a node that is on its way", pod.name()), String::new())
            }
            (Some(pod), _) => {
                let none = if pod.unschedulable { "; no new node is on its way" } else { "" };
                (
                    format!("{} {}{none}", pod.name(), pod.why_not_ready.trim_end_matches('.')),
                    Kubectl::on("describe", &pod.object).into(),
                )
            }
            (None, Some(refusal)) => {
                (format!("its replacement is refused: {refusal}"), String::new())
            }
            (None, None) => ("no replacement has been created".into(), String::new()),
        };
        let name = self.apps.before.get(app).map_or("an app", |before| &before.name);
        let serving = self
            .index
            .pods_of_app(app)
            .filter(|pod| pod.is_detached() && self.pacer.keeps_serving(&self.index, pod));
        let message = match ready + serving.count() {
            all if all >= *wanted => {
                format!("{name} keeps its old pods for the lack of a replacement: {why}")
            }
            all => format!("{name} has {all} of {wanted} replicas ready: {why}"),
        };
        Notice::new(message).hint(hint)
    }
}

impl Latecomers {
    pub fn ask(
        &mut self,
        question: Question,
        now: Timestamp,
        inquire: impl FnOnce() -> Inquiry,
    ) -> Option<(Ticket, Step)> {
        let is_recent = |asked: &Timestamp| now.duration_since(*asked).unsigned_abs() < ASK_EVERY;
        if self.affirmed.contains(&question) || self.asked.get(&question).is_some_and(is_recent) {
            return None;
        }
        self.asked.insert(question.clone(), now);
        let (answer, step) = inquire();
        Some((Ticket::Inquiry(question, answer), step))
    }
}

/// Whether it runs, and has been unready for twice as long as the `old` pods took to start.
fn is_overdue(replacement: &Pod, old: &[Arc<Pod>], waited: Duration) -> bool {
    let start_up = |pod: &Arc<Pod>| pod.ready_changed?.duration_since(pod.started?).try_into().ok();
    let quickest = old.iter().filter_map(start_up).min().unwrap_or(Duration::ZERO);
    !old.is_empty()
        && replacement.is_running()
        && !replacement.failing
        && waited >= (quickest * 2).clamp(SHORTEST_START, STARTING_WAIT / 2)
}
