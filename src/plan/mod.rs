//! A plan: a graph of steps, with what is kept and what stands in the way. Building one does no I/O.

mod confirmed;
mod lock;
mod rights;
mod step;
mod table;

use anyhow::{Result, anyhow};
use itertools::Itertools;
use petgraph::graph::{DiGraph, NodeIndex};
use serde::Serialize;

pub(crate) use self::lock::Guarded;
pub use self::lock::Lock;
pub use self::step::{Describe, Effect, Start, Step, StepId, Subject, Verb, Work};
pub use self::table::Table;
use crate::error::Notice;

/// Plugins use [`crate::Plan`], whose actions the executor can perform.
pub struct Plan<A> {
    steps: Vec<Step<A>>,
    /// Held for the whole run, beside those of its steps.
    pub locks: Vec<Lock>,
    pub kept: Vec<Kept>,
    pub blockers: Vec<Notice>,
    pub warnings: Vec<Notice>,
    /// Tables shown above the steps.
    pub overview: Vec<Table>,
    /// The names of what the user asked to remove. A lone one is what they type to confirm.
    pub targets: Vec<String>,
    /// Says which job this is. A run and its reruns have the same, and share one backup.
    pub identity: String,
    /// Machines or data would go, so "y" is not enough.
    pub irreversible: bool,
    /// Nothing was asked for by name, so an item that we lack the rights for is kept, not a blocker.
    pub sweep: bool,
    /// What to say if there are no steps.
    pub when_empty: Option<Notice>,
    /// What to say after a run that is complete, and after one that is not.
    pub when_done: Option<Notice>,
    pub when_left: Option<Notice>,
    /// A part of the job that could not even be planned. The rest is done, and the run then fails with this.
    pub shortfall: Option<Notice>,
}

impl<A> Default for Plan<A> {
    fn default() -> Self {
        Self {
            steps: Vec::new(),
            locks: Vec::new(),
            kept: Vec::new(),
            blockers: Vec::new(),
            warnings: Vec::new(),
            overview: Vec::new(),
            targets: Vec::new(),
            identity: String::new(),
            irreversible: false,
            sweep: false,
            when_empty: None,
            when_done: None,
            when_left: None,
            shortfall: None,
        }
    }
}

/// Something that the user might expect to go, and why it stays.
#[derive(Clone, Debug, Serialize)]
pub struct Kept {
    #[serde(flatten)]
    pub subject: Subject,
    pub reason: String,
}

impl<A: Describe> Plan<A> {
    pub fn add(&mut self, step: Step<A>) -> StepId {
        self.steps.push(step);
        StepId(self.steps.len() - 1)
    }

    /// A point that is reached when all of `steps` are done. It saves an edge for each pair.
    pub fn join(&mut self, steps: impl IntoIterator<Item = StepId>) -> StepId {
        self.add(Step::join().after(steps))
    }

    /// Makes `then` wait for `first`.
    pub fn order(&mut self, first: StepId, then: StepId) {
        self.steps[then.0].after.push(first);
    }

    pub fn keep(&mut self, subject: impl Into<Subject>, reason: impl Into<String>) {
        self.kept.push(Kept { subject: subject.into(), reason: reason.into() });
    }

    pub fn step(&self, id: StepId) -> &Step<A> {
        &self.steps[id.0]
    }

    /// Every step, hidden ones too.
    pub fn graph(&self) -> impl Iterator<Item = (StepId, &Step<A>)> {
        self.steps.iter().enumerate().map(|(index, step)| (StepId(index), step))
    }

    /// The steps that users see.
    pub fn steps(&self) -> impl Iterator<Item = &Step<A>> {
        self.steps.iter().filter(|step| !step.is_hidden())
    }

    /// Whether `then` waits for `first`, directly or not.
    pub fn precedes(&self, first: StepId, then: StepId) -> bool {
        let (first, then) = (NodeIndex::new(first.0), NodeIndex::new(then.0));
        first != then && petgraph::algo::has_path_connecting(&self.edges(), first, then, None)
    }

    /// A cycle is a planner's bug; finding it now keeps a run from stopping halfway.
    pub fn check_order(&self) -> Result<()> {
        let sorted = petgraph::algo::toposort(&self.edges(), None);
        sorted.map(drop).map_err(|cycle| {
            anyhow!("the step \"{}\" waits for itself", self.steps[cycle.node_id().index()])
        })
    }

    fn edges(&self) -> DiGraph<(), ()> {
        let mut graph = DiGraph::new();
        let nodes = self.steps.iter().map(|_| graph.add_node(())).collect_vec();
        for (id, step) in self.graph() {
            graph.extend_with_edges(step.after.iter().map(|first| (nodes[first.0], nodes[id.0])));
        }
        graph
    }

    /// Turns a step into a kept thing. What waited for it now waits for its predecessors.
    pub fn withdraw(&mut self, id: StepId, reason: impl Into<String>) {
        let stand_in = Step::join().after(self.step(id).after.clone());
        let step = std::mem::replace(&mut self.steps[id.0], stand_in);
        if step.changes_something() {
            self.keep(step.subject, reason);
        }
    }

    /// What the user must type to confirm, where "y" is not enough.
    pub fn name_to_type<'a>(&'a self, context: &'a str) -> Option<&'a str> {
        let deletes = self.steps().filter(|step| step.verb == Verb::DELETE);
        let many_namespaces =
            !deletes.filter_map(|step| step.subject.namespace.as_ref()).all_equal();
        match &self.targets[..] {
            _ if !self.irreversible && !many_namespaces => None,
            [only] => Some(only),
            _ => Some(context),
        }
    }

    /// In one order for every run, so that no two wait for each other.
    pub fn all_locks(&self) -> Vec<&Lock> {
        let locks = self.locks.iter().chain(self.steps().filter_map(|step| step.lock.as_deref()));
        locks.sorted_by_key(|lock| (&lock.namespace, &lock.name)).dedup().collect()
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::cluster::Right;
    use crate::object::Object;

    /// A write that takes these along.
    #[derive(Default)]
    pub struct Taking(pub Vec<Arc<Object>>);

    impl Describe for Taking {
        fn effect(&self) -> Effect {
            Effect::Writes
        }

        fn rights(&self) -> Vec<Right> {
            Vec::new()
        }

        fn takes(&self) -> &[Arc<Object>] {
            &self.0
        }
    }

    fn delete(namespace: &str, name: &str) -> Step<Taking> {
        let subject = Subject { namespace: Some(namespace.into()), ..Subject::new("Pod", name) };
        Step::doing(Verb::DELETE, subject, String::new(), Work::Action(Taking::default()))
    }

    #[test]
    fn order_holds_through_joins_and_withdrawn_steps() {
        let mut plan = Plan::default();
        let first = plan.add(delete("a", "first"));
        let middle = plan.add(delete("a", "middle").after([first]));
        let joined = plan.join([middle]);
        let last = plan.add(delete("a", "last").after([joined]));
        plan.withdraw(middle, "no rights");
        assert!(plan.precedes(first, last) && !plan.precedes(last, first));
        assert_eq!((plan.steps().count(), plan.kept[0].subject.name.as_str()), (2, "middle"));

        plan.check_order().unwrap();
        plan.order(last, first);
        assert!(plan.check_order().is_err());
    }

    #[test]
    fn more_than_one_namespace_needs_a_typed_name() {
        let mut plan = Plan { targets: vec!["mnist".into()], ..Plan::default() };
        plan.add(delete("a", "x"));
        assert_eq!(plan.name_to_type("prod"), None);
        plan.add(delete("b", "x"));
        assert_eq!(plan.name_to_type("prod"), Some("mnist"));
        plan.targets.push("bert".into());
        assert_eq!(plan.name_to_type("prod"), Some("prod"));
    }
}
