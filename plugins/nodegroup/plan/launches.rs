//! Stops a group from launching while it is drained, and lets it again.

use anyhow::Result;
use teardown::error::Notice;
use teardown::plan::StepId;
use teardown::{Plan, Step, text};

use super::machines;
use crate::actions::MachineChange;
use crate::model::{Backing, Group, Intent, Launches, Review, Reviewers, hint};

const WHY: &str = "so that it cannot grow again";

/// None if there is nothing to stop.
fn review<'a>(group: &'a Group, reviewers: &Reviewers) -> Result<Option<(&'a Backing, Review)>> {
    let backing = group.backing.as_ref().filter(|it| it.state.launches != Launches::Stopped);
    let Some(backing) = backing.filter(|it| !it.state.deleting) else { return Ok(None) };
    let review = reviewers.review(group, Intent::StopLaunches)?;
    Ok((!review.is_needless).then_some((backing, review)))
}

pub fn stop(
    plan: &mut Plan,
    group: &Group,
    reviewers: &Reviewers,
    why: Option<&str>,
) -> Result<Option<Step>> {
    let step = |(backing, review)| {
        machines::step(plan, backing, MachineChange::StopLaunches, why.unwrap_or(WHY), review)
    };
    Ok(review(group, reviewers)?.map(step))
}

/// For a plain drain, which goes on where that cannot be done. Returns the steps to wait for.
pub fn try_to_stop(
    plan: &mut Plan,
    groups: &[&Group],
    reviewers: &Reviewers,
) -> Result<Vec<StepId>> {
    let (mut steps, mut stopped) = (Vec::new(), Vec::new());
    for group in groups {
        let consequence = format!("{} may launch nodes during the drain", group.id.name);
        match review(group, reviewers)? {
            Some((_, Review { blockers, .. })) if !blockers.is_empty() => {
                plan.warnings.push(Notice::new(format!("{consequence}: {}", blockers[0])));
            }
            Some((backing, review)) => {
                let step =
                    machines::step(plan, backing, MachineChange::TryToStopLaunches, WHY, review);
                steps.push(plan.add(step.optional(consequence)));
                stopped.push(&group.id);
            }
            None if group.backing.as_ref().is_some_and(|it| it.state.launches.are_suspended()) => {
                stopped.push(&group.id);
            }
            None => {}
        }
    }
    if !stopped.is_empty() {
        let names = text::some_of(stopped.iter().map(|id| &id.name));
        let undo = hint::nodegroup(["drain"]).args(stopped.iter().map(ToString::to_string));
        let note =
            Notice::new(format!("Launches stay stopped in {names} until the drain is undone."));
        plan.when_done = Some(note.hint(undo.args(["--undo"])));
        plan.when_left.clone_from(&plan.when_done);
    }
    Ok(steps)
}

pub fn resume(
    plan: &mut Plan,
    group: &Group,
    backing: &Backing,
    reviewers: &Reviewers,
) -> Result<Step> {
    let review = reviewers.review(group, Intent::ResumeLaunches)?;
    let what = "an earlier run stopped its launches";
    Ok(machines::step(plan, backing, MachineChange::ResumeLaunches, what, review))
}

/// A drain has put the group's limits aside, and a new size needs them back.
pub fn resume_for_sizing(
    plan: &mut Plan,
    group: &Group,
    backing: &Backing,
    reviewers: &Reviewers,
) -> Result<Option<Step>> {
    let is_needed = backing.state.size.is_some() && backing.state.launches.are_suspended();
    is_needed.then(|| resume(plan, group, backing, reviewers)).transpose()
}
