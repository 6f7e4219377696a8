//! Plans the deletion of whole groups.
//!
//! ```text
//! stop launches → drain → check → journal → delete → remove Nodes → the provider's own steps → forget
//! ```

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use futures::future::{OptionFuture, try_join_all};
use itertools::Itertools;
use jiff::Timestamp;
use teardown::error::Notice;
use teardown::plan::{Plan, StepId, Verb};
use teardown::run::Context;
use teardown::text;

use super::check::{Expectation, LastCheck, MachinesToDelete};
use super::launches::stop_launches;
use super::rescue::{self, Alarm};
use super::step::{Order, Reviewed, block};
use super::{aftermath, stale};
use crate::drain::{Drain, DrainFlags, Scope};
use crate::groups::{Group, Groups};
use crate::journal::{self, MachineNodes, Record, RecordedCommand};
use crate::providers::{DeletedGroup, Intent, Launches, Machines, Provider, poll};
use crate::survey::NodeInventory;
use crate::world::{Amount, Health, Node};

pub struct Deletion<'a> {
    pub selected: Vec<&'a Group>,
    pub inventory: &'a NodeInventory,
    pub groups: &'a Groups,
    pub providers: &'a [Arc<dyn Provider>],
    pub flags: &'a DrainFlags,
    pub drain: bool,
    pub wait: bool,
    pub last_group: bool,
    pub now: Timestamp,
}

/// What one group's provider is told.
#[derive(Default)]
struct Orders {
    stop: Option<Reviewed>,
    delete: Option<Reviewed>,
    alarm: Alarm,
}

impl Deletion<'_> {
    pub async fn plan(mut self, plan: &mut Plan) -> Result<()> {
        plan.irreversible = true;
        let groups = self.groups;
        let unreachable = |group: &mut &Group| {
            group.backing.is_none() && !(group.record.is_some() && groups.has_gone(group))
        };
        for group in self.selected.extract_if(.., unreachable) {
            block(plan, groups.no_provider(&format!("node group {}", group.id), &group.nodes));
        }
        let to_delete = self
            .selected
            .iter()
            .map(|group| MachinesToDelete::new(machine_nodes(group, plan).into()))
            .collect_vec();
        let mut orders = try_join_all(self.selected.iter().map(|group| self.orders(group))).await?;
        let mut deleted = self.selected.iter().map(|group| deleted_group(group)).collect_vec();
        let mut aftermath = Vec::new();
        for provider in self.providers {
            let index = &self.inventory.index;
            aftermath.extend(
                provider.after_deletion(&mut deleted, index, groups, self.wait, plan).await?,
            );
        }

        let stops =
            orders.iter_mut().filter_map(|it| Some(it.stop.take()?.heed(plan))).collect_vec();
        let stopped = stops.into_iter().map(|step| plan.add(step)).collect_vec();
        let checked = self.drain_and_check(plan, stopped, &to_delete);
        let mut ends = Vec::new();
        for (group, to_delete, orders, deleted_group) in
            itertools::izip!(&self.selected, to_delete, orders, deleted)
        {
            ends.push(self.delete(plan, group, &to_delete, orders, deleted_group, checked));
        }
        if self.wait {
            let after =
                aftermath.into_iter().map(|step| aftermath::add(plan, step, &ends)).collect_vec();
            for (group, end) in self.selected.iter().zip(ends) {
                plan.add(journal::of(&group.id).remove().after([end]).after(after.clone()));
            }
        }
        Ok(())
    }

    async fn orders(&self, group: &Group) -> Result<Orders> {
        let Some(backing) = &group.backing else { return Ok(Orders::default()) };
        let state = &backing.state;
        let stop = (self.drain && !state.deleting && state.launches != Launches::Stopped)
            .then(|| stop_launches(group, backing));
        let what = match state.deleting {
            true => "its deletion is under way".into(),
            false => format!("with {}", text::count(state.members.len(), "machine")),
        };
        let along = self.selected.iter().map(|group| &group.id).collect_vec();
        let alarm = Alarm::default();
        let order = Delete { wait: self.wait, alarm: alarm.clone() };
        let delete = Reviewed::new(group, backing, Intent::Delete { along: &along }, &what, order);
        let (stop, delete) = futures::join!(OptionFuture::from(stop), delete);
        Ok(Orders { stop: stop.transpose()?, delete: Some(delete?), alarm })
    }

    /// Groups whose deletion has begun are past draining.
    fn drain_and_check(
        &self,
        plan: &mut Plan,
        stopped: Vec<StepId>,
        to_delete: &[MachinesToDelete],
    ) -> Option<StepId> {
        let intact = self.selected.iter().zip(to_delete).filter_map(|(group, to_delete)| {
            let backing = group.backing.as_ref().filter(|backing| !backing.state.deleting)?;
            Some((*group, (backing.machines.clone(), Expectation::Whole(to_delete.clone()))))
        });
        let (intact, expected): (Vec<_>, Vec<_>) = intact.unzip();
        if intact.is_empty() {
            return None;
        }
        let scope = Scope::of_groups(&intact, self.groups);
        let flags = self.flags_for(&scope, plan);
        let drain = Drain::before_removal(scope, flags, &self.inventory.index);
        let mut drained = None;
        if self.drain {
            let step = *drained.insert(drain.plan(plan, self.inventory, self.groups, self.now));
            stopped.into_iter().for_each(|stop| plan.order(stop, step));
        } else {
            drain.plan_skipping(plan, self.inventory, self.groups, self.now);
        }
        let names = intact.iter().map(|group| group.id.name.clone()).collect_vec();
        let check = LastCheck { drain: self.drain.then_some(drain), groups: expected };
        Some(plan.add(check.step(&names).after(drained)))
    }

    /// With nowhere for pods to go, budgets and pacing could only stall. One blocker stands for them all.
    fn flags_for(&self, scope: &Scope, plan: &mut Plan) -> DrainFlags {
        let (going, staying): (Vec<_>, Vec<_>) =
            self.inventory.index.nodes.values().partition(|node| scope.has(node));
        let is_worker =
            |node: &Node| node.takes_pods() && (!node.is_control_plane() || node.taints.is_empty());
        let mut flags = self.flags.clone();
        if going.iter().any(|node| node.is_ready()) && !staying.iter().any(|node| is_worker(node)) {
            (flags.disable_eviction, flags.allow_pending, flags.max_unavailable) =
                (true, true, Amount::Percent(100));
            plan.blockers.extend((!self.last_group).then(|| {
                Notice::new("no schedulable node would remain, so every workload would stop").hint(
                    "pass --last-group to stop them, ignoring budgets and honouring grace periods",
                )
            }));
        }
        flags
    }

    /// Returns the group's last step.
    fn delete(
        &self,
        plan: &mut Plan,
        group: &Group,
        to_delete: &MachinesToDelete,
        orders: Orders,
        deleted_group: DeletedGroup,
        checked: Option<StepId>,
    ) -> StepId {
        let mut gone = plan.join([]);
        if let Some((mut delete, backing)) = orders.delete.zip(group.backing.as_ref()) {
            // An earlier run may have destroyed it already.
            let saved_setting = delete.saved_setting.take().or(group.saved_setting().cloned());
            let restore = saved_setting.as_ref().map(|it| rescue::restore(group, backing, it));
            let (machine_nodes, created) = (to_delete.clone(), backing.created);
            let record = move |_| Record {
                group: deleted_group.id.clone(),
                command: RecordedCommand::Delete,
                machines: machine_nodes.lock().clone(),
                notes: deleted_group.notes.clone(),
                created,
                saved_setting: saved_setting.clone(),
            };
            let write = journal::of(&group.id)
                .write("so that a rerun can finish once the group has gone", record);
            let recorded = plan.add(write.after(checked));
            let step = delete.heed(plan);
            gone = plan.add(step.after([recorded]));
            if let Some(restore) = restore {
                plan.add(rescue::after_failure(gone, orders.alarm, restore));
            }
        }
        if self.wait || group.backing.is_none() {
            return stale::remove_nodes(plan, group, &self.inventory.index, to_delete, gone);
        }
        for node in group.nodes.iter().filter(|node| to_delete.lock().contains_key(node.machine()))
        {
            plan.keep(&node.object, "until a rerun finds its machine gone");
        }
        gone
    }
}

/// The machines whose Node objects are stale once the group has gone.
fn machine_nodes(group: &Group, plan: &mut Plan) -> MachineNodes {
    let recorded = group.record.iter().flat_map(|record| record.machines.clone());
    let members = group.backing.iter().flat_map(|backing| &backing.state.members);
    let mut machine_nodes: MachineNodes =
        recorded.chain(members.map(|member| (member.id.clone(), None))).collect();
    // Where the provider counts machines but names none, labels are all that there is to go by.
    let size = group.backing.as_ref().and_then(|backing| backing.state.size);
    let unlisted = machine_nodes.is_empty() && size.is_some_and(|size| size.target > 0);
    for node in &group.nodes {
        // A label alone proves little: the machine may belong to something else, and live on.
        let by_label =
            !node.machine().is_empty() && (node.health == Health::Unreachable || unlisted);
        if by_label || machine_nodes.contains_key(node.machine()) {
            machine_nodes.insert(node.machine().into(), Some(node.name().into()));
        } else {
            plan.keep(&node.object, "it has the group's label, but is not one of its machines");
        }
    }
    machine_nodes
}

fn deleted_group(group: &Group) -> DeletedGroup {
    let recorded = group.record.iter().flat_map(|record| record.notes.clone());
    let current = group.backing.iter().flat_map(|backing| backing.notes.clone());
    DeletedGroup { id: group.id.clone(), notes: recorded.chain(current).collect() }
}

struct Delete {
    wait: bool,
    alarm: Alarm,
}

#[async_trait]
impl Order for Delete {
    fn verb(&self) -> Verb {
        if self.wait { Verb::DELETE } else { Verb("delete", "deletion started") }
    }

    async fn give(&self, machines: &dyn Machines, context: &Context) -> Result<()> {
        if context.wait(machines.read()).await??.is_some_and(|state| !state.deleting) {
            self.alarm.set(true);
            machines.delete(context).await?;
            self.alarm.set(false);
        }
        let look = || async { machines.deletion().await.inspect_err(|_| self.alarm.set(true)) };
        if self.wait { poll(context, look).await } else { Ok(()) }
    }
}
