//! The steps around machines that several commands share.

use std::collections::HashSet;

use itertools::Itertools;
use teardown::error::Notice;
use teardown::plan::{StepId, Subject, Verb};
use teardown::{Plan, Step};

use super::issuing;
use crate::actions::{MachineChange, MachinesToDelete, remove_nodes};
use crate::model::{Backing, ClusterIndex, Group, MachineNodes, Review, SavedSetting};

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

pub fn restore(backing: &Backing, saved: &SavedSetting, when: &str) -> Step {
    let reason = format!("{}, {when}", saved.what);
    MachineChange::Restore(saved.setting.clone()).step(backing, reason, Vec::new())
}

/// Removes the Nodes of `machines` once those have `gone`, and returns that step.
pub fn remove_nodes(
    plan: &mut Plan,
    group: &Group,
    index: &ClusterIndex,
    machines: MachinesToDelete,
    gone: StepId,
) -> StepId {
    let forecast = remove_nodes::steps(index, &machines);
    let nodes = Subject::new("Nodes", format!("of {}", group.id.name));
    let action = remove_nodes::action(machines);
    let step = Step::new(Verb::CHECK, nodes, "for those whose machines have gone", action);
    issuing(plan, step.after([gone]), forecast)
}

/// A group has one record, so a run that would overwrite another's must wait. `roll` is this run's, if it is one.
pub fn unfinished(group: &Group, roll: Option<&str>) -> Option<Notice> {
    let name = &group.id.name;
    let why = match (group.saved_setting(), group.record_of_roll()) {
        (Some(saved), _) => {
            format!("an unfinished delete may have left {name} without {}", saved.what)
        }
        (_, Some(earlier)) if roll != Some(&earlier.command) => {
            format!("\"{}\" has not finished replacing machines of {name}", earlier.command)
        }
        _ => return None,
    };
    Some(Notice::new(why).hint(group.id.finish_or_undo()))
}

/// The machines that an unfinished run did terminate.
pub fn departed(group: &Group, backing: &Backing) -> MachineNodes {
    let recorded = group.record.iter().flat_map(|record| record.machines.clone());
    let staying: HashSet<_> = backing.state.staying().map(|member| &member.id).collect();
    recorded.filter(|(id, _)| !staying.contains(id)).collect()
}

/// Several groups or steps may meet the same obstacle.
pub fn block(plan: &mut Plan, blockers: impl IntoIterator<Item = Notice>) {
    plan.blockers = plan.blockers.drain(..).chain(blockers).unique().collect();
}
