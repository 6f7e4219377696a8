//! What is kept of a PodDisruptionBudget.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::policy::v1::{PodDisruptionBudgetSpec, PodDisruptionBudgetStatus};
use kube::core::{Selector, SelectorExt};
use teardown::object::{Malformed, Object};

use super::{Amount, Pod, names_hash};

pub struct Budget {
    pub object: Arc<Object>,
    /// Without one it covers no pod; an empty one covers the namespace.
    pub(super) selector: Option<Selector>,
    names_hash: bool,
    pub min_available: Option<Amount>,
    pub max_unavailable: Option<Amount>,
    always_evicts_unready: bool,
    /// Zero while the status is behind the spec, as the server refuses then.
    pub allowed: usize,
    pub healthy: usize,
    pub needed: usize,
    pub expected: usize,
    /// The names of the pods whose eviction `allowed` already reflects.
    pub disrupted: BTreeSet<String>,
    /// Why its controller cannot work out a status.
    pub failure: Option<String>,
}

impl Budget {
    pub fn of(object: &Arc<Object>) -> Result<Self, Malformed> {
        let (spec, status) =
            object.spec_and_status::<PodDisruptionBudgetSpec, PodDisruptionBudgetStatus>()?;
        let selector = spec.selector.map(Selector::try_from).transpose();
        let count = |number: i32| usize::try_from(number).unwrap_or_default();
        let current = status.observed_generation >= object.meta.generation;
        let mut conditions = status.conditions.into_iter().flatten();
        let failed = conditions.find(|condition| condition.reason == "SyncFailed");
        let selector = selector.map_err(|_| Malformed(format!("the selector of {object}")))?;
        Ok(Self {
            object: object.clone(),
            names_hash: selector.as_ref().is_some_and(names_hash),
            selector,
            min_available: spec.min_available.and_then(Amount::of),
            max_unavailable: spec.max_unavailable.and_then(Amount::of),
            always_evicts_unready: spec.unhealthy_pod_eviction_policy.as_deref()
                == Some("AlwaysAllow"),
            allowed: if current { count(status.disruptions_allowed) } else { 0 },
            healthy: count(status.current_healthy),
            needed: count(status.desired_healthy),
            expected: count(status.expected_pods),
            disrupted: status.disrupted_pods.unwrap_or_default().into_keys().collect(),
            failure: failed.map(|condition| condition.message),
        })
    }

    pub fn name(&self) -> &str {
        self.object.name()
    }

    pub fn namespace(&self) -> &str {
        self.object.namespace().unwrap_or_default()
    }

    pub fn covers(&self, pod: &Pod) -> bool {
        self.selector.as_ref().is_some_and(|selector| selector.matches(&pod.meta().labels))
    }

    /// Its selector, if that tells the revisions of a Deployment apart.
    pub fn by_revision(&self) -> Option<&Selector> {
        self.selector.as_ref().filter(|_| self.names_hash)
    }

    /// Whether the eviction API would evict an unready pod without drawing on the budget.
    pub fn waives_unready(&self) -> bool {
        self.always_evicts_unready || (self.needed > 0 && self.healthy >= self.needed)
    }

    /// How many of `expected` pods may be down at once.
    pub fn max_disruptions(&self, expected: usize) -> usize {
        self.needed_of(expected).map_or(0, |needed| expected.saturating_sub(needed))
    }

    /// How many of `expected` pods must be healthy. None if no number would do.
    pub fn needed_of(&self, expected: usize) -> Option<usize> {
        match (self.max_unavailable, self.min_available) {
            (Some(most), _) => Some(expected.saturating_sub(most.of_rounding_up(expected))),
            (None, least) => Some(least?.of_rounding_up(expected)),
        }
    }

    /// `maxUnavailable 1`.
    pub fn limit(&self) -> String {
        match (self.max_unavailable, self.min_available) {
            (Some(most), _) => format!("maxUnavailable {most}"),
            (None, Some(least)) => format!("minAvailable {least}"),
            (None, None) => "no limit set".into(),
        }
    }
}
