//! Plans changes to groups that stay: new sizes, and chosen machines that go.
//!
//! ```text
//! drain → check → journal → resize → terminate → cap → remove Nodes → await new nodes → forget
//! ```

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use itertools::Itertools;
use jiff::Timestamp;
use teardown::plan::StepId;
use teardown::{Plan, Step, text};

use super::{drain, launches, machines, victims};
use crate::actions::{
    AwaitReady, Expectation, LastCheck, MachineChange, MachinesToDelete, Terminate, Terminated,
};
use crate::model::{
    Backing, DrainOptions, Group, Intent, MachineNodes, Member, NodeInventory, Record,
    RecordedCommand, Resize, Reviewers, Scope, Size, journal,
};

pub struct GroupChange<'a> {
    pub group: &'a Group,
    pub backing: &'a Backing,
    /// The members to drain and terminate.
    pub victims: Vec<Member>,
    /// What `scale` is to end with.
    pub goal: Option<Size>,
    pub command: RecordedCommand,
    /// Whether to wait for new nodes.
    pub wait: bool,
}

/// One drain serves all the groups, so that no pod moves to another node that goes.
pub fn add(
    plan: &mut Plan,
    inventory: &NodeInventory,
    reviewers: &Reviewers,
    changes: &[GroupChange],
    options: &DrainOptions,
) -> Result<()> {
    let going: BTreeSet<_> = changes.iter().flat_map(GroupChange::going).collect();
    let to_delete =
        changes.iter().map(|it| MachinesToDelete::new(it.machine_nodes().into())).collect_vec();
    let mut checked = None;
    if !going.is_empty() {
        plan.irreversible = true;
        let options = DrainOptions { removes_machines: true, ..options.clone() };
        let (drained, drain) = drain::add(plan, inventory, Scope::Machines(going), options);
        let expected = changes.iter().zip(&to_delete).map(|(change, to_delete)| {
            let expected = Expectation::Members(change.going().collect(), to_delete.clone());
            (change.backing.machines.clone(), expected)
        });
        let check = LastCheck { drain: Some(drain), groups: expected.collect() };
        let names = changes.iter().map(|change| change.group.id.name.clone()).collect_vec();
        checked = Some(plan.add(check.step(&names).after([drained])));
    }
    let mut changes = changes.iter().zip(to_delete);
    changes.try_for_each(|(change, ids)| change.add(plan, inventory, reviewers, ids, checked))
}

impl GroupChange<'_> {
    fn add(
        &self,
        plan: &mut Plan,
        inventory: &NodeInventory,
        reviewers: &Reviewers,
        to_delete: MachinesToDelete,
        mut last: Option<StepId>,
    ) -> Result<()> {
        let index = &inventory.index;
        let mut then = |plan: &mut Plan, step: Step| *last.insert(plan.add(step.after(last)));
        let (Self { group, backing, command, .. }, recorded) = (self, self.machine_nodes());
        plan.blockers.extend(machines::unfinished(group, None));
        let records = !recorded.is_empty()
            || matches!(command, RecordedCommand::ScaleBy { from, to } if from != to);
        let mut gone = None;
        if records {
            let (record, ids) = (backing.record(*command), to_delete.clone());
            let record = move |_| Record { machines: ids.lock().clone(), ..record.clone() };
            let reason = "so that a rerun finishes this, and does it only once";
            gone = Some(then(plan, journal::of(&group.id).write(reason, record)));
        }
        let (before, after) = self.resizes();
        if (self.going().next().is_some() || before != Resize::default())
            && let Some(step) = launches::resume_for_sizing(plan, group, backing, reviewers)?
        {
            then(plan, step);
        }
        if let Some(step) = self.resize(plan, reviewers, before)? {
            then(plan, step);
        }
        if let Some(step) = self.terminate(plan, reviewers)? {
            let terminated = *gone.insert(then(plan, step));
            for Member { id, .. } in &self.victims {
                plan.add(Terminated::step(id, group.node_of(id)).after([terminated]));
            }
        }
        if let Some(step) = self.resize(plan, reviewers, after)? {
            then(plan, step);
        }
        let mut nodes_removed = None;
        if !recorded.is_empty() {
            nodes_removed =
                gone.map(|gone| machines::remove_nodes(plan, group, index, to_delete, gone));
        }
        if let Some(step) = self.await_new_nodes(inventory.read_at) {
            then(plan, step);
        }
        // A deletion's record holds more than we have dealt with.
        if records || group.record_of_resize().is_some() {
            then(plan, journal::of(&group.id).remove().after(nodes_removed));
        }
        if !self.victims.is_empty() {
            plan.warnings.extend(victims::rebalancing(group, &backing.state, &self.victims));
        }
        Ok(())
    }

    /// The victims that are not leaving already.
    pub fn going(&self) -> impl Iterator<Item = String> {
        self.victims.iter().filter(|member| !member.leaving).map(|member| member.id.clone())
    }

    /// The victims, and those of an unfinished run that it did terminate.
    fn machine_nodes(&self) -> MachineNodes {
        let departed = machines::departed(self.group, self.backing).into_iter();
        let node = |id: &str| self.group.node_of(id).map(|node| node.name().to_owned());
        let victims = self.victims.iter().map(|member| (member.id.clone(), node(&member.id)));
        departed.chain(victims).collect()
    }

    /// What to set before the victims go, and after. A maximum can fall only once they have.
    fn resizes(&self) -> (Resize, Resize) {
        let (mut before, mut after) = (Resize::default(), Resize::default());
        let Some((size, goal)) = self.backing.state.size.zip(self.goal) else {
            return (before, after);
        };
        let target = goal.target + self.going().count();
        if target != size.target {
            before.target = Some(target);
        }
        if goal.min != size.min {
            before.min = Some(goal.min);
        }
        match goal.max {
            max if max == size.max => {}
            Some(max) if max < target => after.max = Some(max),
            max => before.max = max,
        }
        (before, after)
    }

    fn resize(&self, plan: &mut Plan, reviewers: &Reviewers, to: Resize) -> Result<Option<Step>> {
        let Some(size) = self.backing.state.size else { return Ok(None) };
        if to == Resize::default() {
            return Ok(None);
        }
        let review = reviewers.review(self.group, Intent::Resize(to))?;
        let what = describe(size, to);
        Ok(Some(machines::step(plan, self.backing, MachineChange::Resize(to), &what, review)))
    }

    fn terminate(&self, plan: &mut Plan, reviewers: &Reviewers) -> Result<Option<Step>> {
        let recorded = self.machine_nodes();
        let members = self.backing.state.members.iter().map(|member| member.id.clone());
        let machines: HashSet<_> = members.filter(|id| recorded.contains_key(id)).collect();
        if machines.is_empty() {
            return Ok(None);
        }
        let going = self.going().count();
        let goal = self.goal.map(|goal| goal.target);
        let what = match (self.backing.state.size, goal) {
            _ if going == 0 => "until the machines that are leaving have gone".into(),
            (Some(_), Some(goal)) => format!("size {} → {goal}", goal + going),
            (Some(Size { target, .. }), None) => {
                format!("size {target} → {}", target.saturating_sub(going))
            }
            _ => format!("by {}", text::count(going, "machine")),
        };
        let intent = Intent::Terminate { members: &self.victims, shrink: true };
        let review = reviewers.review(self.group, intent)?;
        let change =
            MachineChange::Terminate(Terminate { machines, shrink: true, goal, wait: true });
        Ok(Some(machines::step(plan, self.backing, change, &what, review)))
    }

    fn await_new_nodes(&self, now: Timestamp) -> Option<Step> {
        let size = self.backing.state.size?;
        let wanted = match self.goal {
            _ if !self.wait => return None,
            // Equal too, for the rerun of a growth; but not where only the limits change.
            Some(goal) if goal.target > size.target || goal == size => goal.target,
            _ => return None,
        };
        let wait = AwaitReady::new(self.group, self.backing, wanted, now);
        if self.victims.is_empty() && wait.is_met(self.group, self.backing) {
            return None;
        }
        Some(wait.step(self.group))
    }
}

/// `size 3 → 5, maximum 4 → 6`.
fn describe(size: Size, to: Resize) -> String {
    let figures = [
        ("size", Some(size.target), to.target),
        ("minimum", Some(size.min), to.min),
        ("maximum", size.max, to.max),
    ];
    let mut said = figures.into_iter().filter_map(|(what, old, new)| {
        Some(format!("{what} {} → {}", old.map_or("none".into(), |old| old.to_string()), new?))
    });
    said.join(", ")
}
