//! Node cleanup as steps of the plan.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::core::v1::Node;
use teardown::object::Resource;
use teardown::plan::{Start, Step, StepId, Subject, Verb};
use teardown::run::actions::{Create, Delete, RunRule};

use super::actions::{Park, RemoveHelper, Report, TryPod, if_begun, unrehearsed};
use super::machine::{Limits, Machine};
use super::{Component, Place};
use crate::model::Key;
use crate::planner::{Builder, side_by_side};

fn unfinished<'a>(builder: &Builder<'a>) -> impl Iterator<Item = &'a Arc<Component>> + use<'a> {
    builder.draft.cleanup.components.iter().filter(|component| !component.progress.lock().done)
}

/// Comes before the first change.
pub fn try_pods(builder: &mut Builder, after: StepId) -> StepId {
    let checks = unfinished(builder).map(|component| {
        let reason = "the cleanup helper's pods would be admitted";
        let step =
            Step::new(Verb::CHECK, component.helper_subject(), reason, TryPod(component.clone()));
        step.optional("the cleanup helper's pods are not tried in advance")
    });
    side_by_side(builder.plan, checks, after)
}

/// Comes before anything that could take a component along.
pub fn make_helpers(builder: &mut Builder, after: StepId) -> Result<StepId> {
    let mut ends = vec![after];
    for component in unfinished(builder).filter(|component| component.parked.is_none()) {
        let cleared =
            component.in_the_way.as_ref().map(|it| builder.remove(it, &[after])).transpose()?;
        let Key { namespace, name, .. } = component.helper_key();
        let create = Create::new(
            component.resource.clone(),
            namespace.as_deref(),
            &name,
            component.helper.clone(),
        );
        let step = create.step("the cleanup helper, parked so that it runs nowhere");
        // A dry run does not get the namesake out of the way.
        let step = if cleared.is_some() { unrehearsed(step) } else { step };
        ends.push(builder.plan.add(step.after([cleared.unwrap_or(after)])));
    }
    Ok(builder.plan.join(ends))
}

/// `record` writes the journal as it then stands. Returns the point at which the helpers have gone.
pub fn clean(builder: &mut Builder, record: Option<Step>, after: StepId) -> StepId {
    let components = &builder.draft.cleanup.components;
    if components.is_empty() {
        return after;
    }
    let machines =
        unfinished(builder).map(|component| run_machine(builder, component, after)).collect_vec();
    let mut cleaned = builder.plan.join(machines.into_iter().chain([after]));
    if let Some(record) = record.map(|record| if_begun(record, components.clone())) {
        cleaned = builder.plan.add(record.after([cleaned]).start(Start::Always));
    }
    let removals = components.iter().map(|component| {
        let subject = component.helper_subject();
        let reason = "the cleanup helper, once every host is clean";
        let remove =
            Step::new(Verb::DELETE, subject.clone(), reason, RemoveHelper(component.clone()));
        let removed = builder.plan.add(remove.after([cleaned]));
        let park = Step::new(
            Verb("park", "parked"),
            subject,
            "only if the run fails or is stopped",
            Park(component.clone()),
        );
        builder.plan.add(park.after([removed]).start(Start::OnFailure));
        removed
    });
    let removals = removals.collect_vec();
    builder.plan.join(removals)
}

fn run_machine(builder: &mut Builder, component: &Arc<Component>, mut after: StepId) -> StepId {
    let draft = builder.draft;
    if let Some((live, member)) = component.live.as_ref().zip(draft.member(&component.workload())) {
        // The machine waits for the pods, node by node.
        let delete = Delete::new(live).taking(builder.takes(live)).without_waiting();
        after = builder.plan.add(delete.step(&member.reason).after([after]));
    }
    let limits = Limits {
        timeout: draft.options.cleanup.timeout(),
        skips_unreachable: draft.options.cleanup.skip_unreachable_nodes,
        sees_nodes: draft.world.covers(&Resource::of::<Node>(), None),
    };
    let Key { namespace, name, .. } = component.workload();
    let subject = Subject::named(&component.resource, namespace.as_deref(), &name);
    let reason = "until its pods have gone, then until its helper has succeeded everywhere";
    let machine = RunRule::new(Machine::new(component.clone(), limits));
    let machine = builder.plan.add(Step::new(Verb::WAIT, subject, reason, machine).after([after]));
    let places = component.progress.lock().places.clone();
    for (place, _) in places.into_iter().filter(|(_, place)| *place != Place::Cleaned) {
        builder.plan.add(Report::Cleaned.step(component, &place).start(Start::ByRule(machine)));
    }
    machine
}
