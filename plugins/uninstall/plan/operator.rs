//! A recipe's operator, which cleans the hosts itself when its custom resource is deleted.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::Deployment;
use teardown::object::Object;

use super::draft::Draft;

#[derive(Default)]
pub struct Operator {
    /// The custom resources that go and have its finalizer. Without one, it has no part in the run.
    pub triggers: Vec<Arc<Object>>,
    finalizer: String,
    is_running: bool,
}

impl Operator {
    pub fn of(draft: &Draft) -> Self {
        let add_on = draft.add_on;
        let Some(operator) = add_on.recipe.as_ref().and_then(|recipe| recipe.operator.as_ref())
        else {
            return Self::default();
        };
        let mut triggers = add_on.settings_objects();
        triggers.retain(|object| {
            draft.is_own(object) && object.meta.finalizers.contains(&operator.finalizer)
        });
        let is_operator = |workload: &Object| {
            workload.is::<Deployment>()
                && workload.namespace() == Some(&add_on.namespace)
                && operator.deployment.matches(workload.name())
        };
        // A run that has begun to clean finishes the job, even if the operator has come back.
        let is_resuming = add_on.facts.cleanups.iter().any(|progress| !progress.done);
        let is_running = !is_resuming
            && add_on
                .pods()
                .any(|(pod, state)| state.running && is_operator(draft.inventory.top(pod).object));
        Self { triggers, finalizer: operator.finalizer.clone(), is_running }
    }

    /// Deleting the triggers is enough.
    pub fn cleans(&self) -> bool {
        !self.triggers.is_empty() && self.is_running
    }

    /// We clean in its place, and then remove its finalizer.
    pub fn is_dead(&self) -> bool {
        !self.triggers.is_empty() && !self.is_running
    }

    pub fn has_abandoned(&self, finalizer: &str) -> bool {
        self.is_dead() && self.finalizer == finalizer
    }
}
