//! The steps that a provider carries out, with what it has to say about them.

use itertools::Itertools;
use teardown::error::Notice;
use teardown::plan::{Plan, Step};

use crate::actions::MachineChange;
use crate::model::{Backing, Review, SavedSetting};

/// Adds the review's notices to the plan. The caller adds the step.
pub fn step(
    plan: &mut Plan,
    backing: &Backing,
    change: MachineChange,
    what: &str,
    review: Review,
) -> Step {
    block(plan, review.blockers);
    plan.warnings.extend(review.warnings);
    let reason = [what, &review.how].into_iter().filter(|part| !part.is_empty()).join("; ");
    change.step(backing, reason, review.rights)
}

pub fn restore(backing: &Backing, saved: &SavedSetting) -> Step {
    let reason = format!("{}, as it was before an unfinished delete", saved.what);
    MachineChange::Restore(saved.setting.clone()).step(backing, reason, Vec::new())
}

/// Several groups or steps may meet the same obstacle.
pub fn block(plan: &mut Plan, blockers: impl IntoIterator<Item = Notice>) {
    plan.blockers = plan.blockers.drain(..).chain(blockers).unique().collect();
}
