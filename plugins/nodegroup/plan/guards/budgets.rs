//! Budgets that would stall the drain.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use teardown::error::Notice;
use teardown::{Plan, text};

use crate::model::budgets::{expected, max_disruptions, overlap};
use crate::model::{Budget, ClusterIndex, Pod};
use crate::plan::assessment::Assessment;

pub fn check(assessment: &Assessment, plan: &mut Plan) {
    let index = &assessment.inventory.index;
    let mut covered = BTreeMap::<_, (Vec<&Budget>, Vec<&Arc<Pod>>)>::new();
    for pod in assessment.moving() {
        let budgets = assessment.drain.budgets_of(index, pod);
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
        if budget.allowed == 0 && budget.expected > 0 {
            let health = format!("{} healthy, {} needed", budget.healthy, budget.needed);
            let waits =
                format!("{name} allows no eviction now ({health}), so the drain will wait for it");
            plan.warnings.push(Notice::new(waits));
        }
        return;
    }
    let why = budget.failure.clone().unwrap_or_else(|| {
        format!("{} with {}", budget.limit(), text::count(expected(index, budget), "pod"))
    });
    // Database operators guard the primary this way, and move it once its node is cordoned.
    match budget.object.meta.controller().filter(|owner| !matches!(owner.group(), "" | "apps")) {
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
