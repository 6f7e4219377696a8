//! What an upgrade would meet, if it took the nodes one at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;
use teardown::error::Notice;

use super::assessment::Assessment;
use super::guards::{self, Code, Finding};
use crate::model::scheduler::Scheduler;
use crate::model::{Drain, DrainOptions, Node, NodeInventory, Pod, Scope};

/// One thing that one workload meets, on any of its nodes.
#[derive(Serialize)]
pub struct Problem<'a> {
    pub severity: Severity,
    pub code: Code,
    pub namespace: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
    pub nodes: BTreeSet<&'a str>,
    pub message: String,
    pub hint: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Blocker,
    Downtime,
    Warning,
}

/// The worst come first.
pub fn problems<'a>(
    inventory: &'a NodeInventory,
    nodes: &[&'a Arc<Node>],
    options: &DrainOptions,
) -> Vec<Problem<'a>> {
    let index = &inventory.index;
    let scheduler = Scheduler::new(index, &inventory.surroundings);
    let mut problems = BTreeMap::new();
    for &node in nodes {
        let scope = Scope::named(&[], &inventory.groups, [node.name().into()].into());
        let drain = Drain::new(inventory, scope, options.clone());
        let assessment = Assessment::of_nodes(inventory, &scheduler, drain, vec![node]);
        // An upgrade paces nothing but budgets, and loses what any rollout would.
        let findings = guards::findings(&assessment)
            .into_iter()
            .filter(|it| !matches!(it.code, Code::GoesDown | Code::Degraded | Code::LosesEmptyDir));
        for Finding { code, blocks, pods, notice, brief } in findings.chain(downtime(&assessment)) {
            let severity = match code {
                _ if blocks => Severity::Blocker,
                Code::GoesDown => Severity::Downtime,
                _ => Severity::Warning,
            };
            for workload in pods.iter().map(|pod| index.workload_of(pod)) {
                let problem =
                    problems.entry((severity, workload, code)).or_insert_with(|| Problem {
                        severity,
                        code,
                        namespace: workload.namespace,
                        kind: workload.kind_name,
                        name: workload.name,
                        nodes: BTreeSet::new(),
                        message: brief.clone(),
                        hint: notice.hint.clone(),
                    });
                problem.nodes.insert(node.name());
            }
        }
    }
    problems.into_values().collect()
}

/// The apps that serve from this node alone, and that no budget would keep up.
fn downtime<'a>(assessment: &Assessment<'a>) -> Vec<Finding<'a>> {
    let index = &assessment.inventory.index;
    let exposed =
        assessment.moving().filter(|pod| index.is_serving(pod) && !assessment.starts_first(pod));
    let by_app = exposed.filter_map(|pod| Some((index.app_of(pod)?, pod))).into_group_map();
    let findings = by_app.into_iter().filter_map(|(app, pods)| {
        let keeps_one = |pod: &Pod| {
            assessment.drain.budgets_of(index, pod).iter().any(|budget| budget.needed > 0)
        };
        if index.pods_of_app(app).filter(|pod| index.is_serving(pod)).nth(pods.len()).is_some()
            || keeps_one(pods[0])
        {
            return None;
        }
        let (brief, hint) = match pods.len() {
            1 if index.settled_rollout_of(pods[0]).is_some() => (
                "its only ready replica goes down",
                "add a replica, or move it with drain, which starts its replacement first",
            ),
            1 => ("its only ready replica goes down", "add a replica"),
            _ => (
                "all of its ready replicas are on one node",
                "spread them, or give it a PodDisruptionBudget",
            ),
        };
        Some(Code::GoesDown.warning(pods, brief, Notice::new(brief).hint(hint)))
    });
    findings.collect()
}
