//! What limits the eviction of each pod.

use teardown::object::Uid;

use super::Drain;
use crate::model::cluster::{Budget, ClusterIndex, Pod};

#[derive(Clone, Copy)]
pub enum Limit<'a> {
    Unlimited,
    Budget(&'a Budget),
    /// Our own limit, for a workload with no budget.
    Replicas {
        owner: &'a Uid,
        replicas: usize,
        keep_ready: usize,
    },
}

impl Limit<'_> {
    /// Pods with the same key wait for each other.
    pub fn key(&self) -> Option<&Uid> {
        match self {
            Self::Unlimited => None,
            Self::Budget(budget) => Some(budget.object.uid()),
            Self::Replicas { owner, .. } => Some(owner),
        }
    }
}

impl Drain {
    pub fn budgets_of<'a>(&self, index: &'a ClusterIndex, pod: &Pod) -> Vec<&'a Budget> {
        let is_guarded = pod.is_running() && !self.options.disable_eviction;
        if is_guarded { index.budgets_of(pod) } else { Vec::new() }
    }

    pub fn limit_of<'a>(&self, index: &'a ClusterIndex, pod: &'a Pod) -> Limit<'a> {
        if let Some(budget) = self.budgets_of(index, pod).first() {
            return Limit::Budget(budget);
        }
        let Some((owner, replicas)) = pod.owner().zip(index.replicas_of(pod)) else {
            return Limit::Unlimited;
        };
        let max_unavailable = self.options.pacing.max_unavailable.at_least_one_of(replicas);
        if !pod.is_running() || self.unpaced.contains(owner) || max_unavailable >= replicas {
            return Limit::Unlimited;
        }
        Limit::Replicas { owner, replicas, keep_ready: replicas - max_unavailable }
    }
}
