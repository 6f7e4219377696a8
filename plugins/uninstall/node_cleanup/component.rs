//! One workload that we clean up after.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use teardown::cluster::Query;
use teardown::object::{Key, Meta, Object, Owner, Resource, Uid};
use teardown::plan::Subject;

use crate::model::cleanup::{CleanupProgress, helper_of, original_of};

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
    pub progress: Mutex<CleanupProgress>,
}

impl Component {
    pub fn workload(&self) -> Key {
        self.agents.workload.clone()
    }

    pub fn progress(&self) -> CleanupProgress {
        self.progress.lock().clone()
    }

    pub fn is_done(&self) -> bool {
        self.progress.lock().done
    }

    pub fn helper_key(&self) -> Key {
        helper_of(&self.workload())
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
        original_of(meta) == Some(self.progress.lock().uid.as_str())
    }
}

/// Tells a workload's pods by their owners, which still works once the workload has gone.
#[derive(Clone)]
pub struct Agents {
    pub workload: Key,
    /// The workload and its ReplicaSets, as far as the plan saw them.
    pub owners: HashSet<Uid>,
}

impl Agents {
    pub fn by_name(workload: Key) -> Self {
        Self { workload, owners: HashSet::new() }
    }

    /// The pods of a namesake count too: cleaning beside a live agent would be undone.
    pub fn include(&self, pod: &Meta) -> bool {
        let Key { kind, name, namespace, .. } = &self.workload;
        let is_named = |owner: &Owner| match pod.label("pod-template-hash") {
            Some(hash) if kind == "Deployment" => owner.name == format!("{name}-{hash}"),
            _ => owner.kind == *kind && owner.name == *name,
        };
        pod.namespace == *namespace
            && pod
                .controller()
                .is_some_and(|owner| self.owners.contains(&owner.uid) || is_named(owner))
    }
}
