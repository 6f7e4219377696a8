//! Capacity comes first: a pod moves once its placeholder has a node, and then takes that room.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;
use teardown::Step;
use teardown::error::Notice;
use teardown::kubectl::Kubectl;
use teardown::object::Uid;

use super::latecomers::{FAILING_WAIT, NEW_NODE_WAIT, SETTLED};
use super::state::{DrainState, NodeState, PodState};
use super::ticket::{Question, Steps, Ticket};
use super::{inquiry, placeholder};
use crate::model::Pod;

#[derive(Default)]
pub struct Reservations {
    /// By the pod that each is for, when it was asked for.
    since: HashMap<Uid, Timestamp>,
    /// The placeholders that exist, by name.
    placeholders: HashMap<String, Arc<Pod>>,
    released: HashSet<Uid>,
    /// The pods for which no node came.
    pub in_vain: HashSet<Uid>,
}

impl Reservations {
    pub fn saw(&mut self, pod: &Arc<Pod>, exists: bool) {
        if pod.is_placeholder() && exists {
            self.placeholders.insert(pod.name().into(), pod.clone());
        } else if pod.is_placeholder() {
            self.placeholders.remove(pod.name());
        }
    }

    fn of(&self, pod: &Pod) -> Option<&Arc<Pod>> {
        self.placeholders.get(&placeholder::name_for(pod))
    }
}

impl DrainState {
    pub fn awaits_room(&self, pod: &Pod) -> bool {
        self.drain.reserving.contains(pod.uid())
    }

    /// Asks for every placeholder at once, and stops waiting for those that have a node or get none.
    pub fn reserve(&mut self) -> Steps {
        let mut steps = Vec::new();
        for uid in self.drain.reserving.iter().cloned().collect_vec() {
            let pod = self.index.pod(&uid).filter(|pod| pod.is_live()).cloned();
            let placeholder = pod.as_ref().and_then(|pod| self.reservations.of(pod)).cloned();
            match (pod, placeholder) {
                (Some(pod), None) => steps.extend(self.ask_for_room(&pod)),
                (Some(pod), Some(waiting)) if waiting.node.is_none() => {
                    steps.extend(self.wait_for_room(&pod, &waiting));
                }
                _ => _ = self.drain.reserving.remove(&uid),
            }
        }
        steps
    }

    fn ask_for_room(&mut self, pod: &Pod) -> Steps {
        let Some(asked) = self.reservations.since.get(pod.uid()) else {
            self.reservations.since.insert(pod.uid().clone(), self.now);
            let Self { index, drain, .. } = self;
            let create = |node: &Arc<_>| placeholder::create(pod, node, index, &drain.surroundings);
            let step = index.node_of(pod).map(create);
            return Vec::from_iter(step.map(|step| (Ticket::Reserve(pod.uid().clone()), step)));
        };
        // Someone has removed it.
        if self.since(*asked) >= FAILING_WAIT {
            self.drain.reserving.remove(pod.uid());
        }
        Vec::new()
    }

    fn wait_for_room(&mut self, pod: &Pod, placeholder: &Pod) -> Option<(Ticket, Step)> {
        let asked = *self.reservations.since.entry(pod.uid().clone()).or_insert(self.now);
        let (waited, app) = (self.since(asked), self.index.app_of(pod)?.clone());
        let patience = if self.is_node_coming(&app) { NEW_NODE_WAIT } else { FAILING_WAIT };
        if waited >= self.drain.options.give_up_after.unwrap_or(patience) {
            self.drain.reserving.remove(pod.uid());
            if !self.drain.options.allow_pending {
                self.reservations.in_vain.insert(pod.uid().clone());
            }
            return None;
        }
        if waited < SETTLED {
            return None;
        }
        let step = || inquiry::is_node_coming(placeholder, true);
        self.latecomers.ask(Question::IsNodeComing(app), self.now, step)
    }

    /// Removes the placeholders, an earlier run's too, of all but the pods that have yet to move.
    pub fn release(&mut self, states: &[NodeState]) -> Steps {
        if self.reservations.placeholders.is_empty() {
            return Vec::new();
        }
        let unmoved = states.iter().flat_map(|state| &state.pods).filter(|(pod, state)| {
            matches!(state, PodState::Due | PodState::Stuck(_))
                && !self.pacer.is_leaving(pod)
                && !self.surges.is_detached(pod)
        });
        let needed: HashSet<_> = unmoved.map(|(pod, _)| placeholder::name_for(pod)).collect();
        let Reservations { placeholders, released, .. } = &mut self.reservations;
        let spent = placeholders.values().filter(|pod| {
            placeholder::node_of(pod).is_some_and(|node| self.members.contains(node))
                && !needed.contains(pod.name())
                && released.insert(pod.uid().clone())
        });
        spent.map(|pod| (Ticket::Note, placeholder::remove(pod))).collect()
    }

    pub fn lack_of_room(&self, pod: &Pod) -> Notice {
        let (workload, placeholder) = (self.index.workload_of(pod), self.reservations.of(pod));
        let what = match self.index.app_of(pod).is_some_and(|app| self.is_node_coming(app)) {
            true => "waits for a node that is on its way",
            false if self.awaits_room(pod) => {
                "waits for a node with room for it, and none is on its way yet"
            }
            false => "stays where it is, as no node with room for it has come",
        };
        let hint = placeholder.map(|it| Kubectl::on("describe", &it.object).into());
        let hint = hint.filter(|_| self.awaits_room(pod));
        Notice::new(format!("{workload} {what}")).hint(hint.unwrap_or(String::new()))
    }
}
