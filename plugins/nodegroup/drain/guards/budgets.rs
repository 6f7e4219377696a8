//! Budgets that would stall the drain.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use teardown::error::Notice;
use teardown::plan::Plan;
use teardown::text;

use crate::drain::Assessment;
use crate::world::{Amount, Budget, ClusterIndex, Pod, WorkloadKind};

pub fn check(assessment: &Assessment, plan: &mut Plan) {
    let index = &assessment.inventory.index;
    let mut covered = BTreeMap::<_, (Vec<&Budget>, Vec<&Arc<Pod>>)>::new();
    for pod in assessment.moving() {
        let budgets = assessment.limits.budgets_of(index, pod);
        let key = (pod.namespace(), budgets.iter().map(|budget| budget.name()).collect_vec());
        covered.entry(key).or_insert((budgets, Vec::new())).1.push(pod);
    }
    for (budgets, pods) in covered.values() {
        match budgets[..] {
            [] => {}
            [budget] if budget.waives_unready() && pods.iter().all(|pod| !pod.ready) => {}
            [budget] => check_one(index, budget, pods, plan),
            _ => plan.blockers.push(overlap(pods, budgets)),
        }
    }
}

fn check_one(index: &ClusterIndex, budget: &Budget, pods: &[&Arc<Pod>], plan: &mut Plan) {
    let (name, names) = (&budget.object, text::some_of(pods));
    if max_disruptions(index, budget) > 0 {
        let health = format!("{} healthy, {} needed", budget.healthy, budget.needed);
        let waits =
            format!("{name} allows no eviction now ({health}), so the drain will wait for it");
        plan.warnings
            .extend((budget.allowed == 0 && budget.expected > 0).then(|| Notice::new(waits)));
        return;
    }
    let why = budget.failure.clone().unwrap_or_else(|| {
        format!("{} with {}", budget.limit(), text::count(expected(index, budget), "pod"))
    });
    // Database operators guard the primary this way, and move it once its node is cordoned.
    let operator = budget.object.meta.controller().filter(|it| !matches!(it.group(), "" | "apps"));
    match operator {
        Some(owner) => plan.warnings.push(Notice::new(format!(
            "{name} ({why}) holds {names} until the operator of {} {} lifts it",
            owner.kind, owner.name
        ))),
        None => plan.blockers.push(
            Notice::new(format!("{name} can never allow an eviction ({why}), and covers {names}"))
                .hint("add a replica or relax the budget; --disable-eviction bypasses all budgets"),
        ),
    }
}

/// How many evictions the budget allows at once when all of its pods are healthy.
pub fn max_disruptions(index: &ClusterIndex, budget: &Budget) -> usize {
    // Any other limit is relative to a controller's scale, which bare pods lack.
    let absolute = matches!(budget.min_available, Some(Amount::Count(_)));
    let scaled =
        || index.pods_under(budget).any(|pod| index.workload_of(pod).kind != WorkloadKind::Bare);
    let works = budget.failure.is_none() && (absolute || scaled());
    let max_unavailable = if works { budget.max_disruptions(expected(index, budget)) } else { 0 };
    max_unavailable.max(budget.allowed)
}

/// Its status may count too few while pods are being replaced, or too many while they stop.
fn expected(index: &ClusterIndex, budget: &Budget) -> usize {
    let pods = index.pods_under(budget).filter(|pod| !pod.finished);
    let by_owner = pods.into_group_map_by(|pod| pod.owner());
    let counts = by_owner.into_iter().map(|(owner, pods)| {
        let whole = owner.is_some_and(|owner| index.pods_of(owner).all(|pod| budget.covers(pod)));
        let replicas = index.controller_of(pods[0]).and_then(|controller| controller.replicas);
        replicas.filter(|_| whole).unwrap_or(pods.len())
    });
    counts.sum()
}

pub fn overlap(pods: &[&Arc<Pod>], budgets: &[&Budget]) -> Notice {
    let budgets = budgets.iter().map(|budget| budget.name()).join(" and ");
    Notice::new(format!(
        "the server never evicts a pod under several PodDisruptionBudgets, and {budgets} cover {}",
        text::some_of(pods)
    ))
    .hint("narrow their selectors or delete one; --disable-eviction bypasses all budgets")
}
