//! The next steps for the pods that are due: detach, evict, or put back.

use std::sync::Arc;

use itertools::Itertools;

use super::state::{DrainState, NodeState, PodState};
use super::surges::Moves;
use super::ticket::{Steps, Ticket};
use super::{detach, evict};
use crate::model::{Limit, Pod};

impl DrainState {
    pub fn move_pods<'a>(
        &mut self,
        states: &[NodeState],
        due: impl Iterator<Item = &'a Arc<Pod>>,
    ) -> Steps {
        let mut steps = self.put_back(states);
        let Moves { mut detach, mut evict } =
            if self.admitter_down().is_some() { Moves::default() } else { self.moves(due) };
        let mut last = self.take_last_admitters(&mut evict);
        let mut needs_turn = self.pacer.is_sending();
        if !self.turns.is_ours() {
            let mut waiting = evict.extract_if(.., |pod| self.is_paced_by_us(pod)).collect_vec();
            waiting.extend(last.extract_if(.., |pod| self.is_paced_by_us(pod)));
            needs_turn = !detach.is_empty()
                || self.pacer.could_admit(&self.drain, &self.index, waiting, self.now);
            detach.clear();
        }
        let mut moves = self.evict(evict);
        for pod in detach {
            self.surges.editing(pod);
            self.expect_replacement_of(pod);
            moves.push((Ticket::Detach(pod.uid().clone()), detach::detach(pod)));
        }
        if moves.is_empty() && self.is_quiet(states) {
            for pod in last {
                moves = self.evict(vec![pod]);
                if !moves.is_empty() {
                    self.moved_alone = Some(pod.clone());
                    break;
                }
            }
        }
        needs_turn |= self.turns.is_ours() && !moves.is_empty();
        steps.extend(moves);
        steps.extend(self.turns.next(needs_turn, self.now).map(|step| (Ticket::Turn, step)));
        steps
    }

    fn is_paced_by_us(&self, pod: &Pod) -> bool {
        matches!(self.drain.limit_of(&self.index, pod), Limit::Replicas { .. })
            || self.drain.surge_of(&self.index, pod).is_some()
    }

    /// Whether none of our doing is about to make a pod.
    fn is_quiet(&self, states: &[NodeState]) -> bool {
        states.iter().all(|state| state.pods(PodState::Leaving).next().is_none())
            && self.awaited_apps().next().is_none()
    }

    fn evict(&mut self, pods: Vec<&Arc<Pod>>) -> Steps {
        let admitted = self.pacer.admit(&self.drain, &self.index, pods, self.now);
        let steps = admitted.into_iter().map(|(pod, pause)| {
            self.expect_replacement_of(pod);
            let step =
                evict::step(pod, &self.drain.options, pause, "it arrived after the plan was made");
            (Ticket::Eviction(pod.uid().clone()), step)
        });
        steps.collect()
    }

    fn expect_replacement_of(&mut self, pod: &Pod) {
        if let Some(owner) = pod.owner() {
            self.evicted_from.entry(owner.clone()).or_default();
        }
    }

    /// For the detached pods whose replacements are no longer waited for.
    fn put_back(&mut self, states: &[NodeState]) -> Steps {
        let pods = states.iter().flat_map(|state| &state.pods).filter(|(pod, state)| {
            let is_due =
                || *state == PodState::Due && self.drain.surge_of(&self.index, pod).is_some();
            pod.is_detached()
                && !self.pacer.is_leaving(pod)
                && !self.surges.is_being_edited(pod)
                && !is_due()
        });
        let pods = pods.map(|(pod, _)| pod).collect_vec();
        pods.iter().for_each(|pod| self.surges.editing(pod));
        pods.iter().map(|pod| (Ticket::PutBack, detach::put_back(pod))).collect()
    }
}
