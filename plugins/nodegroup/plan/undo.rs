//! Reverts a drain, and what an unfinished `delete`, `scale` or `remove-node` did besides.
//!
//! ```text
//! uncordon; resume launches → restore → forget
//! ```

use anyhow::Result;

use teardown::error::Notice;
use teardown::object::Object;
use teardown::plan::{Lock, Subject, Verb};
use teardown::run::Outwait;
use teardown::{Plan, Step};

use super::machines;
use crate::actions::MachineChange;
use crate::actions::drain::{cordon, detach};
use crate::model::{ClusterIndex, Group, Intent, Launches, Reviewers, Scope, journal};

pub fn nodes(plan: &mut Plan, index: &ClusterIndex, scope: &Scope) -> Result<()> {
    for node in index.nodes.values().filter(|node| scope.has(node)) {
        if let Some(step) = cordon::undo(node)? {
            plan.add(step);
        }
        if node.cordoned && !cordon::is_our_cordon(&node.object)? {
            plan.keep(&node.object, "somebody else cordoned it, so it stays cordoned");
        }
    }
    for pod in detach::detached_in(index, scope) {
        plan.add(detach::put_back(pod));
    }
    Ok(())
}

pub fn groups(plan: &mut Plan, selected: &[&Group], reviewers: &Reviewers) -> Result<()> {
    for group in selected {
        let Some(backing) = &group.backing else { continue };
        if backing.state.deleting {
            let why = format!("{} is being deleted, which cannot be undone", group.id.name);
            plan.blockers.push(Notice::new(why));
        }
        let mut last = None;
        if backing.state.launches != Launches::Untouched {
            let review = reviewers.review(&group.id, Intent::ResumeLaunches)?;
            let what = "an unfinished run stopped its launches";
            let resume = machines::step(plan, backing, MachineChange::ResumeLaunches, what, review);
            last = Some(plan.add(resume));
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
