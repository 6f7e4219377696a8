//! The plan that removes one add-on.

use std::sync::Arc;

use anyhow::Result;
use teardown::Plan;
use teardown::error::Notice;
use teardown::object::Object;
use teardown::plan::StepId;

use super::draft::Draft;
use super::{guards, steps};
use crate::model::{AddOn, Options};

pub fn plan(add_on: &AddOn, options: &Options) -> Result<Plan> {
    let mut plan = Plan::default();
    plan.targets.extend(add_on.name.clone());
    plan.identity = format!("{} in {}", add_on.identity, add_on.namespace);
    plan.when_empty = Some(Notice::new("Nothing to remove."));
    let start = plan.join([]);
    add_to(&mut plan, add_on, options, start)?;
    Ok(plan)
}

/// What would get a delete of its own.
pub fn members(add_on: &AddOn, options: &Options) -> Vec<Arc<Object>> {
    Draft::settle(add_on, options, guards::ALL).0.members().cloned().collect()
}

pub fn add_to(plan: &mut Plan, add_on: &AddOn, options: &Options, after: StepId) -> Result<()> {
    let (draft, verdicts) = Draft::settle(add_on, options, guards::ALL);
    plan.blockers.extend(add_on.blockers.iter().cloned().chain(verdicts.blockers));
    plan.warnings.extend([add_on.warnings.clone(), add_on.inventory.warnings()].concat());
    plan.warnings.extend(verdicts.warnings);
    plan.irreversible |= verdicts.irreversible;
    steps::add(plan, &draft, after)?;
    draft.staying.values().for_each(|staying| plan.keep(&staying.object, &staying.reason));
    Ok(())
}
