//! Node cleanup as steps of the plan.

use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::core::v1::Node;
use teardown::Step;
use teardown::cluster::Query;
use teardown::object::Key;
use teardown::plan::{Start, StepId, Subject, Verb};
use teardown::run::actions::{Create, RunRule};

use super::builder::Builder;
use crate::node_cleanup::actions::{Park, RemoveHelper, Report, TryPod};
use crate::node_cleanup::{CleanupRule, Component, Limits};

fn unfinished<'a>(builder: &Builder<'a>) -> impl Iterator<Item = &'a Arc<Component>> + use<'a> {
    builder.cleanup.components.iter().filter(|component| !component.is_done())
}

/// Comes before the first change.
pub fn try_pods(builder: &mut Builder, after: StepId) -> StepId {
    let checks = unfinished(builder).map(|component| {
        let reason = "the cleanup helper's pods would be admitted";
        let step =
            Step::new(Verb::CHECK, component.helper_subject(), reason, TryPod(component.clone()));
        step.optional("the cleanup helper's pods are not tried in advance")
    });
    builder.add_all(checks, after)
}

/// Comes before anything that could take a component along.
pub fn make_helpers(builder: &mut Builder, after: StepId) -> StepId {
    let mut ends = vec![after];
    for component in unfinished(builder).filter(|component| component.parked.is_none()) {
        let cleared =
            component.in_the_way.as_ref().map(|namesake| builder.remove(namesake, &[after]));
        let Key { namespace, name, .. } = component.helper_key();
        let (resource, manifest) = (component.resource.clone(), component.helper.clone());
        let create = Create::new(resource, namespace.as_deref(), &name, manifest);
        let step = create.step("the cleanup helper, parked so that it runs nowhere");
        // A dry run does not get the namesake out of the way.
        let step = if cleared.is_some() { step.needing_real_run() } else { step };
        ends.push(builder.plan.add(step.after([cleared.unwrap_or(after)])));
    }
    builder.plan.join(ends)
}

/// `record` writes the journal as it then stands. Returns the point at which the helpers have gone.
pub fn clean(builder: &mut Builder, record: Option<Step>, after: StepId) -> StepId {
    let components = &builder.cleanup.components;
    if components.is_empty() {
        return after;
    }
    let rules =
        unfinished(builder).map(|component| run_rule(builder, component, after)).collect_vec();
    let mut cleaned = builder.plan.join(rules.into_iter().chain([after]));
    if let Some(record) = record {
        let all = components.clone();
        let has_begun = move || {
            all.iter().any(|component| component.is_done() || component.progress.lock().begun)
        };
        let record = record.only_if(has_begun, "the cleanup did not begin");
        cleaned = builder.plan.add(record.after([cleaned]).start(Start::Always));
    }
    let removals = components.iter().map(|component| {
        let subject = component.helper_subject();
        let reason = "the cleanup helper, once every host is clean";
        let remove =
            Step::new(Verb::DELETE, subject.clone(), reason, RemoveHelper(component.clone()));
        let removed = builder.plan.add(remove.after([cleaned]));
        let reason = "only if the run fails or is stopped";
        let park = Step::new(Verb("park", "parked"), subject, reason, Park(component.clone()));
        builder.plan.add(park.after([removed]).start(Start::OnFailure));
        removed
    });
    let removals = removals.collect_vec();
    builder.plan.join(removals)
}

fn run_rule(builder: &mut Builder, component: &Arc<Component>, mut after: StepId) -> StepId {
    let draft = builder.draft;
    if let Some(member) = component.live.as_ref().and_then(|live| draft.member(live))
        && let Some(delete) = builder.delete(&member.object, &builder.cascade(&member.object))
    {
        // The rule waits for the pods, node by node.
        after = builder.plan.add(delete.without_waiting().step(&member.reason).after([after]));
    }
    let limits = Limits {
        timeout: draft.options.cleanup.timeout,
        skips_unreachable: draft.options.cleanup.skip_unreachable_nodes,
        sees_nodes: draft.inventory.gap_in(&Query::of::<Node>(None)).is_none(),
    };
    let Key { namespace, name, .. } = component.workload();
    let subject = Subject::named(&component.resource, namespace.as_deref(), &name);
    let reason = "until its pods have gone, then until its helper has succeeded everywhere";
    let rule = RunRule::new(CleanupRule::new(component.clone(), limits));
    let rule = builder.plan.add(Step::new(Verb::WAIT, subject, reason, rule).after([after]));
    for place in component.progress().left() {
        builder.plan.add(Report::Cleaned.step(component, place).start(Start::ByRule(rule)));
    }
    rule
}
