//! The eviction scheduler: which of the pods that are due may go now.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use teardown::error::Notice;
use teardown::object::Uid;
use teardown::run::Outcome;

use crate::model::{Budget, ClusterIndex, Drain, Limit, Pod, budgets};

/// An eviction that its budget has not shown after this long drew nothing from it, or we missed
/// the event. Being wrong costs one refusal.
const UNCOUNTED_FOR_AT_MOST: SignedDuration = SignedDuration::from_secs(3);
const LONGEST_RETRY: SignedDuration = SignedDuration::from_secs(10);
/// The server charges each eviction to its budget's status. Where two of those writes collide, the
/// loser sleeps for half a second, so evictions under one budget are spaced out.
const SPACING: SignedDuration = SignedDuration::from_millis(20);
/// How far ahead they are booked, and so how old the verdict on a pod may be when its turn comes.
const BOOKED_AHEAD: SignedDuration = SignedDuration::from_secs(1);

/// How far a pod's eviction has come.
pub enum Attempt {
    Sent,
    Accepted,
    Refused { why: String, retry_at: Timestamp },
    Failed(Notice),
}

pub struct Eviction {
    pub pod: Arc<Pod>,
    pub attempt: Attempt,
    refusals: u32,
    /// The version of its budget when it was sent.
    budget_version: Option<String>,
}

/// An eviction that the budget's `disruptionsAllowed` does not reflect yet.
struct Uncounted {
    pod: Arc<Pod>,
    /// When we first saw that the server had accepted it.
    accepted: Option<Timestamp>,
}

#[derive(Default)]
pub struct Pacer {
    pub evictions: HashMap<Uid, Eviction>,
    /// By budget.
    uncounted: HashMap<Uid, Vec<Uncounted>>,
    /// By budget, the earliest time for its next eviction.
    next_turn: HashMap<Uid, Timestamp>,
}

impl Pacer {
    pub fn attempt(&self, pod: &Pod) -> Option<&Attempt> {
        self.evictions.get(pod.uid()).map(|eviction| &eviction.attempt)
    }

    pub fn is_leaving(&self, pod: &Pod) -> bool {
        pod.is_terminating() || matches!(self.attempt(pod), Some(Attempt::Sent | Attempt::Accepted))
    }

    /// Whether it serves, and we have not asked it to go.
    pub fn keeps_serving(&self, index: &ClusterIndex, pod: &Pod) -> bool {
        index.is_serving(pod) && !self.is_leaving(pod)
    }

    pub fn serving(&self, index: &ClusterIndex, owner: &Uid) -> usize {
        index.pods_of(owner).filter(|pod| self.keeps_serving(index, pod)).count()
    }

    pub fn budget_changed(&mut self, budget: &Budget) {
        if let Some(uncounted) = self.uncounted.get_mut(budget.object.uid()) {
            uncounted.retain(|eviction| !budget.disrupted.contains(eviction.pod.name()));
        }
    }

    /// Picks the pods to evict now, each with the pause before its request, and counts them as sent.
    pub fn admit<'a>(
        &mut self,
        drain: &Drain,
        index: &ClusterIndex,
        due: impl IntoIterator<Item = &'a Arc<Pod>>,
        now: Timestamp,
    ) -> Vec<(&'a Arc<Pod>, Duration)> {
        let mut allowances = HashMap::new();
        let mut admitted = Vec::new();
        for pod in due {
            let limit = drain.limit_of(index, pod);
            let draws = draws(index, pod, limit);
            let pause = self.wait_for_turn(limit, now);
            if pause > BOOKED_AHEAD || self.is_held_back(pod, limit, now) {
                continue;
            }
            if draws && let Some(key) = limit.key() {
                let allowance = || self.allowance(index, limit, now);
                let left = allowances.entry(key.clone()).or_insert_with(allowance);
                let Some(rest) = left.checked_sub(1) else { continue };
                *left = rest;
            }
            if let Limit::Budget(budget) = limit {
                self.next_turn.insert(budget.object.uid().clone(), now + pause + SPACING);
            }
            self.send(pod, limit, draws);
            admitted.push((pod, pause.unsigned_abs()));
        }
        admitted
    }

    /// Whether [`Self::admit`] would pick any of them.
    pub fn could_admit(
        &mut self,
        drain: &Drain,
        index: &ClusterIndex,
        due: Vec<&Arc<Pod>>,
        now: Timestamp,
    ) -> bool {
        let mut spent = HashSet::new();
        due.into_iter().any(|pod| {
            let limit = drain.limit_of(index, pod);
            !self.is_held_back(pod, limit, now)
                && (!draws(index, pod, limit)
                    || (spent.insert(limit.key().cloned())
                        && self.allowance(index, limit, now) > 0))
        })
    }

    pub fn is_sending(&self) -> bool {
        self.evictions.values().any(|eviction| matches!(eviction.attempt, Attempt::Sent))
    }

    fn wait_for_turn(&self, limit: Limit, now: Timestamp) -> SignedDuration {
        let turn = limit.key().and_then(|key| self.next_turn.get(key));
        turn.map_or(SignedDuration::ZERO, |turn| now.max(*turn).duration_since(now))
    }

    fn allowance(&mut self, index: &ClusterIndex, limit: Limit, now: Timestamp) -> usize {
        let budget = match limit {
            Limit::Unlimited => return usize::MAX,
            Limit::Replicas { owner, keep_ready, .. } => {
                return self.serving(index, owner).saturating_sub(keep_ready);
            }
            Limit::Budget(budget) => budget,
        };
        let mut uncounted = self.uncounted.remove(budget.object.uid()).unwrap_or_default();
        uncounted.retain_mut(|eviction| match self.attempt(&eviction.pod) {
            Some(Attempt::Sent) => true,
            Some(Attempt::Accepted) => {
                now.duration_since(*eviction.accepted.get_or_insert(now)) < UNCOUNTED_FOR_AT_MOST
            }
            // The server knows better than the status; trying the next pod would be refused too.
            Some(Attempt::Refused { .. }) => self.is_held_back(&eviction.pod, limit, now),
            Some(Attempt::Failed(_)) | None => false,
        });
        let allowance = budget.allowed.saturating_sub(uncounted.len());
        self.uncounted.insert(budget.object.uid().clone(), uncounted);
        allowance
    }

    /// A refused pod waits out a pause, unless its budget changes in its favour first.
    fn is_held_back(&self, pod: &Pod, limit: Limit, now: Timestamp) -> bool {
        let Some(eviction) = self.evictions.get(pod.uid()) else { return false };
        let Attempt::Refused { retry_at, .. } = eviction.attempt else { return false };
        let reopened = match limit {
            Limit::Budget(budget) => {
                eviction.budget_version.as_ref() != Some(&budget.object.meta.resource_version)
                    && (budget.allowed > 0 || (!pod.ready && budget.waives_unready()))
            }
            _ => eviction.budget_version.is_some(),
        };
        now < retry_at && !reopened
    }

    fn send(&mut self, pod: &Arc<Pod>, limit: Limit, draws: bool) {
        let mut budget_version = None;
        if let Limit::Budget(budget) = limit {
            budget_version = Some(budget.object.meta.resource_version.clone());
            let uncounted = self.uncounted.entry(budget.object.uid().clone()).or_default();
            uncounted.retain(|eviction| eviction.pod.uid() != pod.uid());
            if draws {
                uncounted.push(Uncounted { pod: pod.clone(), accepted: None });
            }
        }
        let refusals = self.evictions.get(pod.uid()).map_or(0, |earlier| earlier.refusals);
        let sent = Eviction { pod: pod.clone(), attempt: Attempt::Sent, refusals, budget_version };
        self.evictions.insert(pod.uid().clone(), sent);
    }

    pub fn answered(&mut self, pod: &Uid, answer: Result<Outcome>, now: Timestamp) {
        let Some(eviction) = self.evictions.get_mut(pod) else { return };
        eviction.attempt = match answer {
            Ok(Outcome::Done | Outcome::Needless(_)) => Attempt::Accepted,
            Ok(Outcome::Deferred(why) | Outcome::Spared(why)) => {
                let pause = SignedDuration::from_secs(1 << eviction.refusals.min(4));
                eviction.refusals += 1;
                Attempt::Refused { why, retry_at: now + pause.min(LONGEST_RETRY) }
            }
            Err(error) => Attempt::Failed(Notice::of(&error)),
        };
    }
}

/// Whether its eviction takes from what `limit` allows.
fn draws(index: &ClusterIndex, pod: &Pod, limit: Limit) -> bool {
    match limit {
        Limit::Unlimited => false,
        // The refused eviction may be what its operator waits for.
        Limit::Budget(budget)
            if budget.allowed == 0 && budgets::may_be_lifted(index, budget, pod) =>
        {
            pod.ready && budgets::max_disruptions(index, budget) > 0
        }
        Limit::Budget(_) => pod.ready,
        Limit::Replicas { .. } => index.is_serving(pod),
    }
}
