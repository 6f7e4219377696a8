//! Reverts a drain, and what an unfinished `delete`, `scale`, `remove-node` or `roll` did besides.
//!
//! ```text
//! uncordon; resume launches → back out of a roll → restore → forget
//! ```

use anyhow::Result;

use teardown::error::Notice;
use teardown::object::Object;
use teardown::plan::{Lock, StepId, Subject, Verb};
use teardown::run::Outwait;
use teardown::{Plan, Step};

use super::{launches, machines, replace};
use crate::actions::drain::{cordon, leftovers};
use crate::model::{
    ClusterIndex, DrainOptions, Group, Headroom, Launches, Reviewers, Scope, journal,
};

/// Returns the step that ends when the nodes are back in service.
pub fn nodes(plan: &mut Plan, index: &ClusterIndex, scope: &Scope) -> Result<StepId> {
    let mut steps = Vec::new();
    for node in index.nodes.values().filter(|node| scope.has(node)) {
        steps.extend(cordon::undo(node)?.map(|step| plan.add(step)));
        if node.cordoned && !cordon::is_our_cordon(&node.object)? {
            plan.keep(&node.object, "somebody else cordoned it, so it stays cordoned");
        }
    }
    steps.extend(leftovers::steps(index, scope).into_iter().map(|step| plan.add(step)));
    Ok(plan.join(steps))
}

pub fn groups(
    plan: &mut Plan,
    selected: &[&Group],
    reviewers: &Reviewers,
    options: &DrainOptions,
    reopened: StepId,
) -> Result<()> {
    for group in selected {
        let Some(backing) = &group.backing else { continue };
        if backing.state.deleting {
            let why = format!("{} is being deleted, which cannot be undone", group.id.name);
            plan.blockers.push(Notice::new(why));
        }
        let mut last = None;
        // A roll keeps such an autoscaler off until its extra machines have gone.
        let is_rolls = group.record_of_roll().is_some()
            && backing.state.headroom == Headroom::PausedAutoscaler;
        if backing.state.launches != Launches::Untouched && !is_rolls {
            let resume = launches::resume(plan, group, backing, reviewers)?;
            last = Some(plan.add(resume));
        }
        if let Some(roll) = group.record_of_roll() {
            let after = plan.join(last.into_iter().chain([reopened]));
            last = replace::back_out(plan, group, backing, roll, reviewers, options, after)?;
            if last.is_none() {
                continue;
            }
        }
        if let Some(saved) = group.saved_setting() {
            let when = "as it was before an unfinished delete";
            last = Some(plan.add(machines::restore(backing, saved, when).after(last)));
        }
        if group.record.is_some() {
            plan.add(journal::of(&group.id).remove().after(last));
        }
    }
    Ok(())
}

/// The lock of a run that may have been killed before it wrote its journal.
pub fn unrecorded_lock(group: &Group) -> Option<Lock> {
    let Group { backing: Some(_), record: None, id, .. } = group else { return None };
    Some(journal::lock(&id.to_string()))
}

/// A run that is killed during its drain leaves its Lease. Taking the lock first instead would let
/// a live run, which an uncordon stops, go on to delete what the user wants back.
pub fn lease(plan: &mut Plan, lease: Object) {
    let reason = "the lock of an unfinished run, once that has ended";
    let step = Step::new(Verb::REMOVE_JOURNAL, Subject::from(&lease), reason, Outwait(lease));
    plan.add(step.optional("its Lease stays"));
}
