//! The plan that removes one add-on.

use std::sync::Arc;

use anyhow::Result;
use teardown::Plan;
use teardown::error::Notice;
use teardown::object::Object;
use teardown::plan::StepId;

use super::draft::{Draft, Guard};
use super::verdict::Verdict;
use super::{guards, steps};
use crate::model::{AddOn, Options};

pub fn plan(add_on: &AddOn, options: &Options) -> Result<Plan> {
    plan_with(guards::ALL, add_on, options)
}

pub(super) fn plan_with(guards: &[Guard], add_on: &AddOn, options: &Options) -> Result<Plan> {
    let mut plan = Plan::default();
    plan.targets.extend(add_on.name.clone());
    plan.when_empty = Some(Notice::new("Nothing to remove."));
    let start = plan.join([]);
    add_to(&mut plan, guards, add_on, options, start)?;
    Ok(plan)
}

/// What would get a delete of its own.
pub fn members(add_on: &AddOn, options: &Options) -> Result<Vec<Arc<Object>>> {
    let (draft, _) = Draft::settle(add_on, options, guards::ALL)?;
    Ok(draft.members().cloned().collect())
}

pub(super) fn add_to(
    plan: &mut Plan,
    guards: &[Guard],
    add_on: &AddOn,
    options: &Options,
    after: StepId,
) -> Result<()> {
    let (draft, verdicts) = Draft::settle(add_on, options, guards)?;
    let (mut blockers, mut warnings) = (add_on.blockers.clone(), add_on.warnings.clone());
    warnings.extend(add_on.inventory.warnings());
    for verdict in verdicts {
        match verdict {
            Verdict::Block(blocker) => blockers.push(blocker),
            Verdict::Warn(warning) => warnings.push(warning),
            Verdict::Irreversible => plan.irreversible = true,
            Verdict::Remove(_) | Verdict::Keep(..) | Verdict::Spare(..) => {}
        }
    }
    // Sorted, so that nothing depends on the order of the guards.
    for (notices, all) in [(&mut blockers, &mut plan.blockers), (&mut warnings, &mut plan.warnings)]
    {
        notices.sort();
        notices.dedup();
        all.append(notices);
    }
    steps::add(plan, &draft, after)?;
    draft.staying().for_each(|staying| plan.keep(&staying.object, &staying.reason));
    Ok(())
}
