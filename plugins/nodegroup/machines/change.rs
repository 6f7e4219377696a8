//! Plans changes to groups that stay: new sizes, and chosen machines that go.
//!
//! ```text
//! drain → check → journal → resize → terminate → cap → remove Nodes → await new nodes → forget
//! ```

use std::collections::HashSet;

use anyhow::Result;
use futures::future::{OptionFuture, try_join_all};
use itertools::Itertools;
use jiff::Timestamp;
use teardown::plan::{Plan, Start, Step, StepId, Subject, Verb};
use teardown::run::actions::Nothing;
use teardown::text;

use super::check::{Expectation, LastCheck, MachinesToDelete};
use super::ready::AwaitReady;
use super::size::SetSize;
use super::step::Reviewed;
use super::terminate::Terminate;
use super::{rescue, stale, victims};
use crate::drain::{Drain, DrainFlags, Scope};
use crate::groups::{Group, Groups};
use crate::journal::{self, MachineNodes, Record, RecordedCommand};
use crate::providers::{Backing, Intent, Member, Resize, Size};
use crate::survey::NodeInventory;

pub struct GroupChange<'a> {
    pub group: &'a Group,
    pub backing: &'a Backing,
    /// The members to drain and terminate.
    pub victims: Vec<Member>,
    /// They are replaced, and the size stays.
    pub replace: bool,
    /// What `scale` is to end with.
    pub goal: Option<Size>,
    pub command: RecordedCommand,
    /// Whether to wait for new nodes.
    pub wait: bool,
}

/// The orders for one group, in the order in which they are given.
struct Orders {
    resize: Option<Reviewed>,
    terminate: Option<Reviewed>,
    cap: Option<Reviewed>,
}

/// One drain serves all the groups, so that no pod moves from one doomed node to another.
pub async fn plan_changes(
    plan: &mut Plan,
    changes: &[GroupChange<'_>],
    flags: &DrainFlags,
    inventory: &NodeInventory,
    groups: &Groups,
    now: Timestamp,
) -> Result<()> {
    let orders = try_join_all(changes.iter().map(GroupChange::orders)).await?;
    let going = changes.iter().flat_map(GroupChange::staying_victims).collect_vec();
    let mut ready = None;
    if !going.is_empty() {
        plan.irreversible = true;
        let drain = Drain::before_removal(
            Scope::Machines(going.into_iter().collect()),
            flags.clone(),
            &inventory.index,
        );
        let drained = drain.plan(plan, inventory, groups, now);
        let expected = |it: &GroupChange| {
            (it.backing.machines.clone(), Expectation::Members(it.staying_victims().collect()))
        };
        let check =
            LastCheck { drain: Some(drain), groups: changes.iter().map(expected).collect() };
        let names = changes.iter().map(|change| change.group.id.name.clone()).collect_vec();
        ready = Some(plan.add(check.step(&names).after([drained])));
    }
    for (change, orders) in changes.iter().zip(orders) {
        plan.blockers.extend(rescue::blocker(change.group));
        change.add(plan, orders, ready, inventory, now);
    }
    Ok(())
}

impl GroupChange<'_> {
    fn staying_victims(&self) -> impl Iterator<Item = String> {
        self.victims.iter().filter(|member| !member.leaving).map(|member| member.id.clone())
    }

    /// The victims, and those of an unfinished run that it did terminate.
    fn machine_nodes(&self) -> MachineNodes {
        let recorded = self.group.record.iter().flat_map(|record| record.machines.clone());
        let staying: HashSet<_> = self.backing.state.staying().map(|it| &it.id).collect();
        let departed = recorded.filter(|(id, _)| !staying.contains(id));
        let node = |id: &str| self.group.node_of(id).map(|node| node.name().to_owned());
        departed.chain(self.victims.iter().map(|it| (it.id.clone(), node(&it.id)))).collect()
    }

    /// What to set before the victims go, and after. A maximum can fall only once they have.
    fn resizes(&self) -> Option<(Size, Resize, Resize)> {
        let (size, goal) = self.backing.state.size.zip(self.goal)?;
        let target = goal.target + self.staying_victims().count();
        let max = goal.max.filter(|max| size.max != Some(*max));
        let (early, late) = (max.filter(|max| *max >= target), max.filter(|max| *max < target));
        let before = Resize {
            target: Some(target).filter(|target| *target != size.target),
            min: Some(goal.min).filter(|min| *min != size.min),
            max: early,
        };
        Some((size, before, Resize { max: late, ..Resize::default() }))
    }

    async fn orders(&self) -> Result<Orders> {
        let set = async |size, resize: Resize| {
            let (order, intent) = (SetSize(resize), Intent::Resize(resize));
            let what = order.describe(size);
            let reviewed = (resize != Resize::default())
                .then(|| Reviewed::new(self.group, self.backing, intent, &what, order));
            OptionFuture::from(reviewed).await.transpose()
        };
        let (resize, cap) = match self.resizes() {
            Some((size, before, after)) => futures::try_join!(set(size, before), set(size, after))?,
            None => (None, None),
        };
        Ok(Orders { resize, terminate: self.terminate().await?, cap })
    }

    async fn terminate(&self) -> Result<Option<Reviewed>> {
        let machine_nodes = self.machine_nodes();
        let members = self.backing.state.members.iter().map(|member| member.id.clone());
        let machines: HashSet<_> = members.filter(|id| machine_nodes.contains_key(id)).collect();
        if machines.is_empty() {
            return Ok(None);
        }
        let going = self.staying_victims().count();
        let end = self.backing.state.size.map(|size| match self.goal {
            Some(goal) => (goal.target + going, goal.target),
            None => (size.target, size.target.saturating_sub(going)),
        });
        let what = match end {
            _ if going == 0 => "until the machines that are leaving have gone".into(),
            Some((from, to)) if !self.replace => format!("size {from} → {to}"),
            _ => format!("by {}", text::count(going, "machine")),
        };
        let (shrink, goal) = (!self.replace, self.goal.map(|goal| goal.target));
        let order = Terminate { machines, shrink, goal, machine_steps: self.machine_steps() };
        let intent = Intent::Terminate { members: &self.victims, shrink };
        Reviewed::new(self.group, self.backing, intent, &what, order).await.map(Some)
    }

    fn machine_steps(&self) -> Vec<Step> {
        let machine_steps = self.victims.iter().map(|member| {
            let reason = match self.group.node_of(&member.id) {
                Some(node) => format!("node {} ({})", node.name(), node.status()),
                None => "it has no node".into(),
            };
            Step::new(
                Verb("terminate", "terminated"),
                Subject::new("Machine", &member.id),
                reason,
                Nothing,
            )
        });
        machine_steps.collect()
    }

    fn add(
        &self,
        plan: &mut Plan,
        orders: Orders,
        mut last: Option<StepId>,
        inventory: &NodeInventory,
        now: Timestamp,
    ) {
        let mut then = |plan: &mut Plan, step: Step| *last.insert(plan.add(step.after(last)));
        let (Self { group, backing, command, .. }, machine_nodes) = (self, self.machine_nodes());
        let records = !machine_nodes.is_empty()
            || matches!(command, RecordedCommand::ScaleBy { from, to } if from != to);
        let mut gone = records.then(|| then(plan, self.record(machine_nodes.clone())));
        if let Some(resize) = orders.resize {
            let step = resize.heed(plan);
            then(plan, step);
        }
        if let Some(terminate) = orders.terminate {
            let step = terminate.heed(plan);
            let id = *gone.insert(then(plan, step));
            self.machine_steps()
                .into_iter()
                .for_each(|machine_step| _ = plan.add(machine_step.start(Start::ByRule(id))));
        }
        if let Some(cap) = orders.cap {
            let step = cap.heed(plan);
            then(plan, step);
        }
        let swept = gone.filter(|_| !machine_nodes.is_empty()).map(|gone| {
            stale::remove_nodes(
                plan,
                group,
                &inventory.index,
                &MachinesToDelete::new(machine_nodes.into()),
                gone,
            )
        });
        if let Some(step) = self.await_new_nodes(now) {
            then(plan, step);
        }
        // A deletion's record holds more than we have dealt with.
        if records
            || group.record.as_ref().is_some_and(|record| record.command != RecordedCommand::Delete)
        {
            then(plan, journal::of(&group.id).remove().after(swept));
        }
        if !self.replace && !self.victims.is_empty() {
            plan.warnings.extend(victims::rebalancing(group, &backing.state, &self.victims));
        }
    }

    fn record(&self, machines: MachineNodes) -> Step {
        let record = Record {
            group: self.group.id.clone(),
            command: self.command,
            machines,
            notes: self.backing.notes.clone(),
            created: self.backing.created,
            saved_setting: None,
        };
        let reason = "so that a rerun finishes this, and does it only once";
        journal::of(&self.group.id).write(reason, move |_| record.clone())
    }

    fn await_new_nodes(&self, now: Timestamp) -> Option<Step> {
        let size = self.backing.state.size.filter(|_| self.wait)?;
        let wanted = match self.goal {
            // Equal too, for the rerun of a growth; but not where only the limits change.
            Some(goal) if goal.target > size.target || goal == size => goal.target,
            None if self.replace => size.target,
            _ => return None,
        };
        let wait =
            AwaitReady::new(self.group, self.backing, wanted, now).following_size(self.replace);
        (!self.victims.is_empty() || !wait.is_met(self.group, self.backing))
            .then(|| wait.step(self.group))
    }
}
