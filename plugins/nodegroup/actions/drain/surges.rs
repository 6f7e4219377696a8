//! Replacements that start first: which pods to detach now, and which have been replaced.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;
use teardown::error::Notice;
use teardown::object::Uid;

use super::state::DrainState;
use crate::model::{Pod, Rollout};

#[derive(Default)]
pub struct Surges {
    /// The pods whose edit the watch has not shown yet, and whether it detaches them.
    edited: HashMap<Uid, bool>,
    /// By our own clock, for the pods that have become ready during the drain.
    ready_since: HashMap<Uid, Timestamp>,
    just_ready: Vec<Uid>,
    /// Controllers that have shown that they can bring up a pod.
    proven: HashSet<Uid>,
    /// Controllers whose pods are evicted first after all, with the cause.
    pub abandoned: HashMap<Uid, &'static str>,
    /// Those of them that the user has not been told of.
    pub news: Vec<Notice>,
}

#[derive(Default)]
pub struct Moves<'a> {
    pub detach: Vec<&'a Arc<Pod>>,
    /// As far as surges go, these may be evicted.
    pub evict: Vec<&'a Arc<Pod>>,
}

impl Surges {
    pub fn is_detached(&self, pod: &Pod) -> bool {
        pod.is_detached() || self.is_being_edited(pod)
    }

    pub fn is_being_edited(&self, pod: &Pod) -> bool {
        self.edited.contains_key(pod.uid())
    }

    pub fn editing(&mut self, pod: &Pod) {
        self.edited.insert(pod.uid().clone(), !pod.is_detached());
    }

    pub fn not_edited(&mut self, pod: &Uid) {
        self.edited.remove(pod);
    }

    pub fn saw(&mut self, pod: &Pod) {
        if self.edited.get(pod.uid()) == Some(&pod.is_detached()) {
            self.edited.remove(pod.uid());
        }
    }

    pub fn became_ready(&mut self, pod: &Pod) {
        self.just_ready.push(pod.uid().clone());
        self.proven.extend(pod.owner().cloned());
    }

    pub fn start_clocks(&mut self, now: Timestamp) {
        self.ready_since.extend(self.just_ready.drain(..).map(|pod| (pod, now)));
    }
}

impl DrainState {
    pub fn moves<'a>(&self, due: impl Iterator<Item = &'a Arc<Pod>>) -> Moves<'a> {
        let (mut moves, mut surging) = (Moves::default(), HashMap::new());
        for pod in due {
            let rollout =
                self.drain.surge_of(&self.index, pod).filter(|_| self.index.is_serving(pod));
            match rollout.zip(pod.owner()) {
                Some((rollout, owner)) => {
                    surging.entry(owner).or_insert((rollout, Vec::new())).1.push(pod)
                }
                None if self.surges.is_detached(pod) && self.index.is_serving(pod) => {}
                None => moves.evict.push(pod),
            }
        }
        for (owner, (rollout, pods)) in surging {
            self.roll(owner, rollout, pods, &mut moves);
        }
        moves
    }

    /// As a rollout does: at most `max_surge` extra pods, and never too few that are available.
    fn roll<'a>(
        &self,
        owner: &Uid,
        rollout: Rollout,
        due: Vec<&'a Arc<Pod>>,
        moves: &mut Moves<'a>,
    ) {
        let Self { index, surges, pacer, .. } = self;
        let serving =
            index.pods_of(owner).filter(|pod| pacer.keeps_serving(index, pod)).collect_vec();
        let is_available = |pod: &Pod| {
            let since = surges.ready_since.get(pod.uid()).copied().or(pod.ready_changed);
            rollout.min_ready.is_zero()
                || since.is_none_or(|since| self.now.duration_since(since) >= rollout.min_ready)
        };
        let spare = serving
            .iter()
            .filter(|pod| is_available(pod))
            .count()
            .saturating_sub(self.floor(owner, due[0]));
        let extra = serving.iter().filter(|pod| surges.is_detached(pod)).count();
        let ours = due.iter().filter(|pod| surges.is_detached(pod)).count();

        let settled = due.into_iter().filter(|pod| !surges.is_being_edited(pod));
        let (detached, mut attached): (Vec<_>, Vec<_>) = settled.partition(|pod| pod.is_detached());
        // What is spare goes to our detached pods first. Any other is replaced once it is evicted.
        moves.evict.extend(detached.into_iter().take(spare));
        moves.evict.extend(attached.drain(..spare.saturating_sub(ours).min(attached.len())));
        moves.detach.extend(attached.into_iter().take(rollout.max_surge.saturating_sub(extra)));
    }

    /// No pod is down until one replacement has come, in case none can.
    fn floor(&self, owner: &Uid, pod: &Pod) -> usize {
        let wanted = self.apps.wanted_beside(&self.index, pod);
        if !self.surges.proven.contains(owner) {
            return wanted.max(1);
        }
        wanted.saturating_sub(self.drain.down_beside_surge(&self.index, pod, wanted)).max(1)
    }

    pub fn abandon_surge(&mut self, pod: &Pod, cause: &'static str) {
        if let Some(owner) =
            pod.owner().filter(|owner| self.drain.without_surge.insert((*owner).clone()))
        {
            self.surges.abandoned.insert(owner.clone(), cause);
            let workload = self.index.workload_of(pod);
            self.surges.news.push(Notice::new(format!(
                "{workload} cannot start its replacements first: {cause}"
            )));
        }
    }
}
