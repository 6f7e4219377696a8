//! Plans a drain: guards judge it, the plan forecasts its work, and one rule does that work.
//!
//! It keeps nothing between calls, so a run may plan one batch of nodes after another.

#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::{Result, bail};
use itertools::Itertools;
use teardown::error::Notice;
use teardown::plan::{Start, StepId, Subject, Verb};
use teardown::run::actions::RunRule;
use teardown::{Plan, Step, text};

use super::assessment::Assessment;
use super::{guards, issuing, overview};
use crate::actions::drain::{DrainRule, cordon, evict, leftovers};
use crate::actions::roll::PlannedDrain;
use crate::model::{Drain, DrainOptions, LoadBalancers, NodeInventory, Pod, PodVerdict, Scope};

/// Adds the drain, its blockers and its warnings. Returns the step that ends with it, and the drain
/// itself, for a later step to check its result by.
pub fn add(
    plan: &mut Plan,
    inventory: &NodeInventory,
    scope: Scope,
    options: DrainOptions,
) -> (StepId, Drain) {
    let assessment = Assessment::new(inventory, scope, options);
    guards::check(&assessment, plan);
    plan.overview.push(overview::table(&assessment));

    let drained = issuing(plan, step(&assessment), forecast(&assessment));
    clean_up(plan, &assessment.drain.scope, drained);
    keep(plan, &assessment);
    (drained, assessment.drain)
}

/// For a drain that begins in the middle of a run.
pub fn judge(
    inventory: &NodeInventory,
    scope: Scope,
    options: DrainOptions,
) -> Result<PlannedDrain> {
    let (assessment, mut plan) = (Assessment::new(inventory, scope, options), Plan::default());
    guards::check(&assessment, &mut plan);
    if !plan.blockers.is_empty() {
        let nodes = text::some_of(assessment.nodes.iter().map(|node| node.name()));
        let why = format!("cannot drain {nodes} now:\n{}", plan.blockers.iter().join("\n"));
        bail!(Notice::new(why).hint(plan.blockers.iter().map(|it| &it.hint).unique().join("\n")));
    }
    Ok(PlannedDrain { step: step(&assessment), drain: assessment.drain, warnings: plan.warnings })
}

pub(super) fn step(assessment: &Assessment) -> Step {
    let rule = DrainRule::new(assessment.drain.clone(), assessment.inventory);
    let (subject, reason) = describe(&assessment.drain.scope);
    Step::new(Verb::WAIT, subject, reason, RunRule::new(rule))
}

pub(super) fn clean_up(plan: &mut Plan, scope: &Scope, drained: StepId) -> StepId {
    let step = leftovers::clean_up(describe(scope).0, scope.clone());
    plan.add(step.after([drained]).start(Start::OnFailure))
}

pub(super) fn keep(plan: &mut Plan, assessment: &Assessment) {
    for (pod, verdict) in &assessment.pods {
        if let PodVerdict::Stay(reason) = verdict {
            plan.keep(&pod.object, *reason);
        }
    }
}

/// For `--drain=false`: the guards on nodes still hold, and the plan says what dies with them.
pub fn skip(plan: &mut Plan, inventory: &NodeInventory, scope: Scope, options: DrainOptions) {
    let assessment = Assessment::new(inventory, scope, options);
    guards::nodes::forbidden(&assessment, plan);
    let running = assessment.pods.iter().filter(|(pod, verdict)| !pod.finished && !verdict.stays());
    let pods = running.map(|(pod, _)| pod).collect_vec();
    if !pods.is_empty() {
        let (count, names) = (text::count(pods.len(), "pod"), text::some_of(&pods));
        let warning = format!("without a drain, {count} will die with their machines: {names}");
        plan.warnings.push(Notice::new(warning));
    }
}

/// What the drain's own step is about, and what it does.
fn describe(scope: &Scope) -> (Subject, &'static str) {
    let joiners = "until all are drained; a node that joins is cordoned and drained too";
    match scope {
        Scope::Named { groups, nodes, .. } if groups.is_empty() => {
            (Subject::new("Nodes", text::some_of(nodes)), "until they are drained")
        }
        Scope::Named { groups, .. } => {
            (Subject::new("NodeGroup", text::some_of(groups.iter().map(|id| &id.name))), joiners)
        }
        Scope::Labelled(selector) => (Subject::new("Nodes", selector.to_string()), joiners),
        Scope::Machines(machines) => {
            let names = machines.iter().filter_map(|id| id.rsplit('/').next());
            (Subject::new("Machine", text::some_of(names)), "until their nodes are drained")
        }
    }
}

pub(super) fn forecast(assessment: &Assessment) -> Vec<Step> {
    let Assessment { inventory, drain, nodes, .. } = assessment;
    let balancers = LoadBalancers::new(&inventory.index, drain);
    let uncordoned = nodes.iter().filter(|node| cordon::is_needed(node, balancers.can_lose(node)));
    let cordons =
        uncordoned.map(|node| cordon::cordon(node, balancers.can_lose(node), Default::default()));
    let pods = assessment.evicted().map(|pod| (pod, why_evicted(assessment, pod)));
    let evictions = pods.map(|(pod, why)| evict::step(pod, &drain.options, Duration::ZERO, &why));
    let drained = nodes.iter().filter(|node| !drain.skips(node));
    cordons.chain(evictions).chain(drained.map(|node| cordon::drained(node, false))).collect()
}

fn why_evicted(assessment: &Assessment, pod: &Pod) -> String {
    let workload = assessment.inventory.index.workload_of(pod);
    if pod.finished {
        "it has finished".into()
    } else if pod.owner().is_none() {
        "it has no controller, and will not come back".into()
    } else if pod.critical {
        format!("of {} {}; system-critical, so last", workload.kind_name, workload.name)
    } else if assessment.starts_first(pod) {
        format!("of {} {}, once its replacement is ready", workload.kind_name, workload.name)
    } else {
        format!("of {} {}", workload.kind_name, workload.name)
    }
}
