//! Plans the deletion of whole groups.
//!
//! ```text
//! stop launches → drain → check → journal → delete → remove Nodes → the provider's own steps → forget
//! ```

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use itertools::Itertools;
use teardown::error::Notice;
use teardown::plan::{Start, StepId, Verb};
use teardown::run::actions::Issue;
use teardown::{Plan, Step, text};

use super::{drain, issuing, launches, machines};
use crate::actions::{DeleteGroup, Expectation, LastCheck, MachineChange, MachinesToDelete};
use crate::model::{
    Amount, Backing, DrainOptions, Group, Intent, MachineNodes, Node, NodeInventory, Notes, Record,
    RecordedCommand, Reviewers, Scope, journal,
};
use crate::providers::{CleanUp, Deleted};

pub struct DeleteOptions {
    pub draining: DrainOptions,
    pub drain: bool,
    pub wait: bool,
    pub last_group: bool,
}

pub struct Deletion<'a> {
    pub inventory: &'a NodeInventory,
    pub selected: Vec<&'a Group>,
    pub reviewers: Reviewers<'a>,
    pub clean_ups: Vec<Box<dyn CleanUp>>,
    pub options: &'a DeleteOptions,
}

impl Deletion<'_> {
    pub fn add(mut self, plan: &mut Plan) -> Result<()> {
        plan.irreversible = true;
        let (NodeInventory { index, groups, .. }, wait) = (self.inventory, self.options.wait);
        let has_no_provider = |group: &mut &Group| {
            group.backing.is_none() && !(group.record.is_some() && groups.has_gone(group))
        };
        for group in self.selected.extract_if(.., has_no_provider) {
            machines::block(plan, groups.no_provider_for(group));
        }
        let machines = self.selected.iter().map(|group| machine_nodes(group, plan));
        let machines = machines.map(|nodes| MachinesToDelete::new(nodes.into())).collect_vec();
        let noted = self.selected.iter().map(|group| (*group, notes(group)));
        let mut deleted = Deleted { inventory: self.inventory, groups: noted.collect(), wait };
        let mut follow_ups = Vec::new();
        for clean_up in &self.clean_ups {
            follow_ups.extend(clean_up.plan(plan, &mut deleted)?);
        }

        let checked = self.drain(plan, &machines)?;
        let mut ends = Vec::new();
        for ((group, notes), machines) in deleted.groups.into_iter().zip(machines) {
            let gone = match &group.backing {
                Some(backing) => self.delete(plan, group, backing, &machines, notes, checked)?,
                None => plan.join([]),
            };
            if wait || group.backing.is_none() {
                ends.push(machines::remove_nodes(plan, group, index, machines, gone));
                continue;
            }
            let machines = machines.lock();
            for node in group.nodes.iter().filter(|node| machines.contains_key(node.machine())) {
                plan.keep(&node.object, "until a rerun finds its machine gone");
            }
        }
        if wait {
            let cleaned =
                follow_ups.into_iter().map(|step| clean_up(plan, step, &ends)).collect_vec();
            for (group, end) in self.selected.iter().zip(ends) {
                plan.add(journal::of(&group.id).remove().after([end]).after(cleaned.clone()));
            }
        }
        Ok(())
    }

    /// Returns the check that follows. Groups whose deletion has begun are past draining.
    fn drain(&self, plan: &mut Plan, machines: &[MachinesToDelete]) -> Result<Option<StepId>> {
        let (mut intact, mut stopped) = (Vec::new(), Vec::new());
        let mut check = LastCheck { drain: None, groups: Vec::new() };
        for (group, machines) in self.selected.iter().zip(machines) {
            let backing = group.backing.as_ref().filter(|backing| !backing.state.deleting);
            let Some(backing) = backing else { continue };
            intact.push(*group);
            check.groups.push((backing.machines.clone(), Expectation::Whole(machines.clone())));
            if self.options.drain {
                let stop = launches::stop(plan, group, &self.reviewers, None)?;
                stopped.extend(stop.map(|step| plan.add(step)));
            }
        }
        if intact.is_empty() {
            return Ok(None);
        }
        let scope = Scope::of_groups(&intact, &self.inventory.groups);
        let options = self.drain_options(plan, &scope);
        let mut drained = None;
        if self.options.drain {
            let (step, drain) = drain::add(plan, self.inventory, scope, options);
            stopped.into_iter().for_each(|stop| plan.order(stop, step));
            (drained, check.drain) = (Some(step), Some(drain));
        } else {
            drain::skip(plan, self.inventory, scope, options);
        }
        let names = intact.iter().map(|group| group.id.name.clone()).collect_vec();
        Ok(Some(plan.add(check.step(&names).after(drained))))
    }

    /// With nowhere for pods to go, budgets and pacing could only stall. One blocker stands for them all.
    fn drain_options(&self, plan: &mut Plan, scope: &Scope) -> DrainOptions {
        let (going, staying): (Vec<_>, Vec<_>) =
            self.inventory.index.nodes.values().partition(|node| scope.has(node));
        let is_worker =
            |node: &Node| node.takes_pods() && (!node.is_control_plane() || node.taints.is_empty());
        let mut options = DrainOptions { removes_machines: true, ..self.options.draining.clone() };
        let NodeInventory { index, autoscalers, .. } = self.inventory;
        let has_refuge = staying.iter().any(|node| is_worker(node))
            || !autoscalers.open_pools(index, scope).is_empty();
        if going.iter().any(|node| node.is_ready()) && !has_refuge {
            (options.disable_eviction, options.allow_pending) = (true, true);
            (options.stops_everything, options.wait_for_apps) = (true, false);
            options.pacing.max_unavailable = Some(Amount::Percent(100));
            if !self.options.last_group {
                let why = "no schedulable node would remain, so every workload would stop";
                let hint =
                    "pass --last-group to stop them, ignoring budgets and honouring grace periods";
                plan.blockers.push(Notice::new(why).hint(hint));
            }
        }
        options
    }

    /// Returns the step that deletes the group.
    fn delete(
        &self,
        plan: &mut Plan,
        group: &Group,
        backing: &Backing,
        machines: &MachinesToDelete,
        notes: Notes,
        checked: Option<StepId>,
    ) -> Result<StepId> {
        let along = self.selected.iter().map(|group| &group.id).collect_vec();
        let mut review = self.reviewers.review(group, Intent::Delete { along: &along })?;
        // An earlier run may have destroyed it already.
        let saved_setting = review.saved_setting.take().or(group.saved_setting().cloned());
        let when = "if the deletion does not go through";
        let restore = saved_setting.as_ref().map(|saved| machines::restore(backing, saved, when));
        let record = Record { notes, saved_setting, ..backing.record(RecordedCommand::Delete) };
        let machines = machines.clone();
        // The last check may add machines.
        let record = move |_| Record { machines: machines.lock().clone(), ..record.clone() };
        let reason = "so that a rerun can finish once the group has gone";
        let recorded = plan.add(journal::of(&group.id).write(reason, record).after(checked));

        let with = format!("with {}", text::count(backing.state.members.len(), "machine"));
        let what = if backing.state.deleting { "its deletion is under way" } else { &with };
        let needs_restore = Arc::<AtomicBool>::default();
        let delete = DeleteGroup { wait: self.options.wait, needs_restore: needs_restore.clone() };
        let delete = machines::step(plan, backing, MachineChange::Delete(delete), what, review);
        let gone = plan.add(delete.after([recorded]));
        if let Some(restore) = restore {
            let is_needed = move || needs_restore.load(Relaxed);
            let restore = restore.only_if(is_needed, "no deletion has failed");
            plan.add(restore.after([gone]).start(Start::OnFailure));
        }
        Ok(gone)
    }
}

/// Returns what to wait for. A step that judges again and spares its subject has still done its
/// job, so that must not keep the journal from being removed.
fn clean_up(plan: &mut Plan, step: Step, deletions: &[StepId]) -> StepId {
    let (subject, issue) = (step.subject.clone(), Issue::step(step.clone()));
    let check = Step::new(Verb::CHECK, subject, "again, once the deletion has ended", issue);
    issuing(plan, check.after(deletions.to_vec()).start(step.start), [step])
}

/// The machines whose Node objects are stale once the group has gone.
fn machine_nodes(group: &Group, plan: &mut Plan) -> MachineNodes {
    let recorded = group.record.iter().flat_map(|record| record.machines.clone());
    let members = group.backing.iter().flat_map(|backing| &backing.state.members);
    let mut machines: MachineNodes =
        recorded.chain(members.map(|member| (member.id.clone(), None))).collect();
    // Where the provider counts machines but names none, labels are all that there is to go by.
    let size = group.backing.as_ref().and_then(|backing| backing.state.size);
    let unlisted = machines.is_empty() && size.is_some_and(|size| size.target > 0);
    for node in &group.nodes {
        // A label alone proves little: the machine may belong to something else, and live on.
        let by_label = unlisted && !node.machine().is_empty();
        if by_label || machines.contains_key(node.machine()) {
            machines.insert(node.machine().into(), Some(node.name().into()));
        } else {
            plan.keep(&node.object, "it has the group's label, but is not one of its machines");
        }
    }
    machines
}

fn notes(group: &Group) -> Notes {
    let recorded = group.record.iter().flat_map(|record| record.notes.clone());
    let current = group.backing.iter().flat_map(|backing| backing.notes.clone());
    recorded.chain(current).collect()
}
