//! Which pods get their replacement before they are evicted.
//!
//! Without its [`HASH`] label a pod no longer counts for its ReplicaSet, which makes another,
//! while its Services and its budget still select it.

use std::collections::HashSet;

use k8s_openapi::api::networking::v1::NetworkPolicySpec;
use kube::core::{Selector, SelectorExt};
use teardown::object::{Malformed, Object};

use super::{Drain, budgets};
use crate::model::cluster::{Amount, ClusterIndex, HASH, Pod, Rollout, names_hash, selector};

/// What the survey found to stand in the way.
#[derive(Default)]
pub struct SurgeRules {
    /// Why it cannot be done at all.
    pub obstacle: Option<String>,
    /// The namespaces in which the user may not patch pods.
    pub closed: HashSet<String>,
    /// Those of Services and policies that name [`HASH`].
    pub selectors: Vec<Selector>,
}

impl SurgeRules {
    /// Of a NetworkPolicy's selectors, those that name [`HASH`].
    pub fn selectors_of(policy: Object) -> Result<Option<Vec<Selector>>, Malformed> {
        let NetworkPolicySpec { pod_selector, ingress, egress, .. } = policy.spec()?;
        let from = ingress.into_iter().flatten().flat_map(|rule| rule.from);
        let to = egress.into_iter().flatten().flat_map(|rule| rule.to);
        let peers = from.chain(to).flatten().map(|peer| peer.pod_selector);
        let all = peers.chain([pod_selector]).filter_map(|written| selector(&written));
        Ok(Some(all.filter(names_hash).collect()))
    }
}

impl Drain {
    /// How its Deployment rolls, if the pod's replacement is to start first.
    pub fn surge_of(&self, index: &ClusterIndex, pod: &Pod) -> Option<Rollout> {
        let is_allowed = self.options.starts_first() && self.may_detach(pod);
        if is_allowed { self.possible_surge_of(index, pod) } else { None }
    }

    /// How many of the `wanted` pods may be down while others wait for their replacements.
    pub fn down_beside_surge(&self, index: &ClusterIndex, pod: &Pod, wanted: usize) -> usize {
        let pacing = self.options.pacing;
        match (self.budgets_of(index, pod).first(), index.settled_rollout_of(pod)) {
            (Some(budget), _) => budgets::max_disruptions(index, budget),
            (None, Some(rollout)) if pacing.max_unavailable.is_none() => {
                rollout.max_unavailable.min(pacing.at_once(wanted))
            }
            (None, _) => pacing.at_once(wanted),
        }
    }

    /// Whether the user's rights are enough for a surge.
    pub fn may_detach(&self, pod: &Pod) -> bool {
        let rules = &self.surroundings.surge;
        rules.obstacle.is_none() && !rules.closed.contains(pod.namespace())
    }

    /// [`Self::surge_of`], whatever the flags and the user's rights.
    pub fn possible_surge_of(&self, index: &ClusterIndex, pod: &Pod) -> Option<Rollout> {
        let (owner, rollout) = (pod.owner()?, index.settled_rollout_of(pod)?);
        let is_shareable = |claim: &String| {
            self.surroundings.volumes.of_claim(pod, claim).is_some_and(|it| it.is_shareable)
        };
        let is_possible = rollout.max_surge > 0
            && !self.without_surge.contains(owner)
            && !self.unpaced.contains(owner)
            && index.pinned_node_of(pod).is_none()
            && pod.claims.iter().all(is_shareable)
            && !pod.shares_devices
            && (pod.is_detached() || self.can_lose_hash(index, pod));
        is_possible.then_some(rollout)
    }

    fn can_lose_hash(&self, index: &ClusterIndex, pod: &Pod) -> bool {
        let labels = &pod.meta().labels;
        let would_change = |selector: &Selector| {
            let mut without = labels.clone();
            without.remove(HASH);
            selector.matches(labels) != selector.matches(&without)
        };
        let budgets = index.budgets_in(pod.namespace()).filter_map(|budget| budget.by_revision());
        labels.contains_key(HASH)
            && !budgets.chain(&self.surroundings.surge.selectors).any(would_change)
    }
}

impl super::DrainOptions {
    pub fn starts_first(&self) -> bool {
        self.start_first && self.pacing.max_unavailable != Some(Amount::Percent(100))
    }
}
