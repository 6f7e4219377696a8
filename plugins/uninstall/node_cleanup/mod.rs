//! Cleans the hosts of what an add-on's agents left there. For each component, side by side:
//!
//! ```text
//! make its helper, parked → delete it → await its pods → run the helper → remove the helper
//! ```
//!
//! The helper and the journal hold all that a rerun needs, whenever the run ends.

mod actions;
mod fleet;
pub mod helper;
pub mod ledger;
mod machine;
pub mod operator;
mod placement;
mod select;
pub mod steps;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use teardown::cluster::Query;
use teardown::object::{Meta, Object, Resource, Uid};
use teardown::plan::Subject;

pub use self::actions::abandon;
pub use self::select::select;
use crate::model::{Footprint, Key};

/// What the planner has decided about cleaning.
#[derive(Default)]
pub struct Cleanup {
    /// Those that we clean.
    pub components: Vec<Arc<Component>>,
    pub operator: operator::Role,
}

impl Cleanup {
    /// Whether the cleanup's own steps remove this member.
    pub fn sees_to(&self, object: &Object) -> bool {
        self.components.iter().any(|component| {
            [&component.live, &component.in_the_way, &component.parked]
                .into_iter()
                .flatten()
                .any(|it| it.uid() == object.uid())
                || (!component.progress.lock().done && component.agents.include(&object.meta))
        })
    }

    pub fn has_network(&self) -> bool {
        let mut pods = self
            .components
            .iter()
            .filter_map(|it| Footprint::of(it.live.as_ref().or(it.parked.as_ref())?));
        pods.any(|pods| pods.is_network())
    }

    /// Whether someone cleans up after this workload.
    pub fn covers(&self, workload: &Object) -> bool {
        let key = Key::of(workload);
        self.sees_to(workload) || self.operator.delegated().iter().any(|it| it.workload == key)
    }
}

pub struct Component {
    pub resource: Resource,
    /// The original, until it has been deleted.
    pub live: Option<Arc<Object>>,
    pub agents: Agents,
    /// The helper's manifest.
    pub helper: Value,
    /// The helper that an earlier run made, to carry on with.
    pub parked: Option<Arc<Object>>,
    /// A part of the add-on that has the helper's name, and is replaced.
    pub in_the_way: Option<Arc<Object>>,
    /// What the cleanup does, for the plan. It holds no env value.
    pub how: String,
    pub progress: Mutex<Progress>,
}

impl Component {
    pub fn workload(&self) -> Key {
        self.progress.lock().workload.clone()
    }

    pub fn helper_key(&self) -> Key {
        helper::key_for(&self.workload())
    }

    pub fn helper_query(&self) -> Query {
        let key = self.helper_key();
        Query::new(self.resource.clone(), key.namespace.as_deref())
            .field("metadata.name", &key.name)
    }

    pub fn helper_subject(&self) -> Subject {
        let key = self.helper_key();
        Subject::named(&self.resource, key.namespace.as_deref(), &key.name)
    }

    /// Whether this is our helper, or one of its pods.
    pub fn is_helper(&self, meta: &Meta) -> bool {
        helper::original_of(meta) == Some(self.progress.lock().uid.as_str())
    }
}

/// One component's entry in the journal.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Progress {
    pub workload: Key,
    pub uid: Uid,
    /// Whether the places are nodes, or else a Deployment's replicas.
    pub per_node: bool,
    /// The [`ledger`] holds these for all components together.
    #[serde(skip)]
    pub places: BTreeMap<String, Place>,
    pub done: bool,
    /// This run has got as far as the state machine.
    #[serde(skip)]
    pub begun: bool,
}

impl Progress {
    /// `agent: 3 of 5 nodes cleaned`.
    pub fn summary(&self) -> String {
        let cleaned = self.places.values().filter(|place| **place == Place::Cleaned).count();
        let all = teardown::text::count(
            self.places.len(),
            if self.per_node { "node" } else { "replica" },
        );
        format!("{}: {cleaned} of {all} cleaned", self.workload.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Place {
    Pending,
    Cleaned,
    Failed,
    Skipped,
}

/// Tells a workload's pods by their owners, which still works once the workload has gone.
#[derive(Clone)]
pub struct Agents {
    pub workload: Key,
    /// The workload and its ReplicaSets, as far as the plan saw them.
    pub owners: HashSet<Uid>,
}

impl Agents {
    /// The pods of a namesake count too: cleaning beside a live agent would be undone.
    pub fn include(&self, pod: &Meta) -> bool {
        let Key { kind, name, namespace, .. } = &self.workload;
        let is_named = |owner: &teardown::object::Owner| match pod.label("pod-template-hash") {
            Some(hash) if kind == "Deployment" => owner.name == format!("{name}-{hash}"),
            _ => owner.kind == *kind && owner.name == *name,
        };
        pod.namespace == *namespace
            && pod
                .controller()
                .is_some_and(|owner| self.owners.contains(&owner.uid) || is_named(owner))
    }
}
