//! From a snapshot to a plan: guards decide what goes, then the order turns that into steps.

mod additions;
mod draft;
mod helm_steps;
mod journals;
mod order;
mod own_rights;
mod recipe_steps;
mod removal;
mod stage;
#[cfg(test)]
pub mod tests;

use anyhow::Result;
use teardown::error::Notice;
use teardown::plan::{Plan, Step, StepId};

pub use self::draft::{Draft, Going};
pub use self::removal::Builder;
use crate::args::Options;
use crate::survey::Snapshot;
use crate::{guards, node_cleanup};

type Pass = fn(&mut Draft) -> Result<()>;

/// These settle what goes. Each relies on those before it.
const PASSES: [Pass; 12] = [
    additions::survivors,
    guards::data::stateful_claims,
    // Also before the instances are added, as an owner that stays keeps its CRDs.
    guards::cascade::keep_owners,
    guards::definitions::check,
    guards::cascade::fold_dependents,
    guards::cascade::keep_owners,
    guards::cascade::uncollected,
    node_cleanup::select,
    additions::leases,
    guards::namespaces::check,
    guards::cascade::rescue,
    additions::callers,
];

pub fn plan(snapshot: &Snapshot, options: &Options) -> Result<Plan> {
    let mut plan = Plan::default();
    plan.targets.extend(snapshot.name.clone());
    plan.when_empty = Some(Notice::new("Nothing to remove."));
    let start = plan.join([]);
    add_to(&mut plan, snapshot, options, start)?;
    Ok(plan)
}

/// Adds `steps` after one point, and returns the point at which all are done.
pub fn side_by_side(
    plan: &mut Plan,
    steps: impl IntoIterator<Item = Step>,
    after: StepId,
) -> StepId {
    let ends: Vec<_> = steps.into_iter().map(|step| plan.add(step.after([after]))).collect();
    all_done(plan, ends, after)
}

/// The point at which `ends` are done. That is `start` itself if there are none.
fn all_done(plan: &mut Plan, ends: Vec<StepId>, start: StepId) -> StepId {
    if ends.is_empty() { start } else { plan.join(ends) }
}

pub fn add_to(
    plan: &mut Plan,
    snapshot: &Snapshot,
    options: &Options,
    after: StepId,
) -> Result<()> {
    let mut draft = Draft::new(snapshot, options);
    PASSES.iter().try_for_each(|pass| pass(&mut draft))?;
    guards::CHECKS.iter().try_for_each(|check| check(&mut draft))?;
    order::add_steps(plan, &draft, after)?;
    draft.report(plan);
    Ok(())
}
