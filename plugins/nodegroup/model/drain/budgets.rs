//! What a PodDisruptionBudget can ever allow, by the disruption controller's arithmetic.

use std::sync::Arc;

use itertools::Itertools;
use teardown::error::Notice;
use teardown::object::Owner;
use teardown::text;

use crate::model::cluster::{Amount, Budget, ClusterIndex, Pod, WorkloadKind};

/// How many evictions the budget allows at once when all of its pods are healthy.
pub fn max_disruptions(index: &ClusterIndex, budget: &Budget) -> usize {
    // Any other limit is relative to a controller's scale, which bare pods lack.
    let absolute = matches!(budget.min_available, Some(Amount::Count(_)));
    let is_scaled = |pod: &Arc<Pod>| index.workload_of(pod).kind != WorkloadKind::Bare;
    let works = budget.failure.is_none() && (absolute || index.pods_under(budget).any(is_scaled));
    let most = if works { budget.max_disruptions(expected(index, budget)) } else { 0 };
    most.max(budget.allowed)
}

/// Its status may count too few while pods are being replaced, or too many while they stop.
pub fn expected(index: &ClusterIndex, budget: &Budget) -> usize {
    let pods = index.pods_under(budget).filter(|pod| !pod.finished);
    let by_owner = pods.into_group_map_by(|pod| pod.owner());
    let counts = by_owner.into_iter().map(|(owner, pods)| {
        let whole = owner.is_some_and(|owner| index.pods_of(owner).all(|pod| budget.covers(pod)));
        match index.replicas_of(pods[0]) {
            Some(replicas) if whole => replicas,
            _ => pods.len(),
        }
    });
    counts.sum()
}

/// Whether an operator may lift the budget, once the node is cordoned or an eviction is asked for.
pub fn may_be_lifted(index: &ClusterIndex, budget: &Budget, pod: &Pod) -> bool {
    budget.object.meta.controller().is_some_and(Owner::is_custom)
        || index.workload_of(pod).kind == WorkloadKind::Operated
}

pub fn overlap(pods: &[&Arc<Pod>], budgets: &[&Budget]) -> Notice {
    let budgets = budgets.iter().map(|budget| budget.name()).join(" and ");
    let why = "the server never evicts a pod under several PodDisruptionBudgets";
    let hint = "narrow their selectors or delete one; --disable-eviction bypasses all budgets";
    Notice::new(format!("{why}, and {budgets} cover {}", text::some_of(pods))).hint(hint)
}
