//! Budgets that would stall the drain.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use jiff::SignedDuration;
use teardown::error::Notice;
use teardown::text;

use super::{Code, Finding};
use crate::model::budgets::{expected, max_disruptions, may_be_lifted, overlap};
use crate::model::{Budget, Pod};
use crate::plan::assessment::Assessment;

/// A pod that has been unready for this long is not just starting.
const HOPELESS_AFTER: SignedDuration = SignedDuration::from_mins(10);

pub fn check<'a>(assessment: &Assessment<'a>) -> Vec<Finding<'a>> {
    let index = &assessment.inventory.index;
    let mut covered = BTreeMap::<_, (Vec<&Budget>, Vec<&Arc<Pod>>)>::new();
    for pod in assessment.moving() {
        let budgets = assessment.drain.budgets_of(index, pod);
        let key = (pod.namespace(), budgets.iter().map(|budget| budget.name()).collect_vec());
        covered.entry(key).or_insert((budgets, Vec::new())).1.push(pod);
    }
    let findings = covered.into_values().filter_map(|(budgets, pods)| match budgets[..] {
        [] => None,
        [budget] if budget.waives_unready() && pods.iter().all(|pod| !pod.ready) => None,
        [budget] if max_disruptions(index, budget) > 0 => shut_for_now(assessment, budget, pods),
        [budget] => closed(assessment, budget, pods),
        _ => {
            let notice = overlap(&pods, &budgets);
            Some(Code::BudgetsOverlap.blocker(pods, "several budgets cover it", notice))
        }
    });
    findings.collect()
}

fn shut_for_now<'a>(
    assessment: &Assessment,
    budget: &Budget,
    pods: Vec<&'a Arc<Pod>>,
) -> Option<Finding<'a>> {
    if budget.allowed > 0
        || budget.expected == 0
        || opens_with_a_surge(assessment, budget, &pods, budget.healthy)
    {
        return None;
    }
    let (index, now) = (&assessment.inventory.index, assessment.inventory.read_at);
    let is_long_down = |pod: &Pod| {
        pod.ready_changed.is_some_and(|since| now.duration_since(since) > HOPELESS_AFTER)
    };
    let sick = index
        .pods_under(budget)
        .filter(|pod| !pod.ready && pod.is_live() && (pod.failing || is_long_down(pod)));
    // Those that may be evicted all the same can come back healthy elsewhere.
    let sick = sick
        .filter(|pod| {
            !(budget.waives_unready() && pods.iter().any(|going| going.uid() == pod.uid()))
        })
        .collect_vec();
    let (name, health) =
        (&budget.object, format!("{} healthy, {} needed", budget.healthy, budget.needed));
    if sick.len() < max_disruptions(index, budget) || may_be_lifted(index, budget, pods[0]) {
        let waits =
            format!("{name} allows no eviction now ({health}), so the drain will wait for it");
        let brief = format!("budget {} allows no eviction now", budget.name());
        return Some(Code::BudgetWaits.warning(pods, brief, Notice::new(waits)));
    }
    let why = format!(
        "{name} is kept shut by pods that do not become ready ({health}): {}",
        text::some_of(sick)
    );
    let hint = "repair them; unhealthyPodEvictionPolicy: AlwaysAllow in the budget lets the unready ones go";
    let brief = format!("unready pods keep budget {} shut", budget.name());
    Some(Code::BudgetUnhealthy.blocker(pods, brief, Notice::new(why).hint(hint)))
}

fn closed<'a>(
    assessment: &Assessment,
    budget: &Budget,
    pods: Vec<&'a Arc<Pod>>,
) -> Option<Finding<'a>> {
    let index = &assessment.inventory.index;
    let expected = expected(index, budget);
    if opens_with_a_surge(assessment, budget, &pods, expected) {
        return None;
    }
    let (name, names) = (&budget.object, text::some_of(&pods));
    let why = budget
        .failure
        .clone()
        .unwrap_or_else(|| format!("{} with {}", budget.limit(), text::count(expected, "pod")));
    let brief = format!("budget {} allows no eviction ({why})", budget.name());
    // Database operators guard the primary this way, and move it once its node is cordoned.
    if pods.iter().all(|pod| may_be_lifted(index, budget, pod)) {
        let owner = budget.object.meta.controller().or(pods[0].meta().owner())?;
        let waits = format!(
            "{name} ({why}) holds {names} until the operator of {} {} lifts it",
            owner.kind, owner.name
        );
        return Some(Code::BudgetWaits.warning(pods, brief, Notice::new(waits)));
    }
    let notice =
        Notice::new(format!("{name} can never allow an eviction ({why}), and covers {names}"));
    let hint = "add a replica or relax the budget; --disable-eviction bypasses all budgets";
    Some(Code::BudgetClosed.blocker(pods, brief, notice.hint(hint)))
}

/// Whether one replacement beside the `healthy` pods is enough for an eviction.
fn opens_with_a_surge(
    assessment: &Assessment,
    budget: &Budget,
    pods: &[&Arc<Pod>],
    healthy: usize,
) -> bool {
    let needed = budget.needed_of(expected(&assessment.inventory.index, budget));
    budget.failure.is_none()
        && needed.is_some_and(|needed| healthy >= needed)
        && pods.iter().all(|pod| !pod.ready || assessment.starts_first(pod))
}
