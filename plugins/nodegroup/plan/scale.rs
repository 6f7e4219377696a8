//! What `scale` does to each group: the size to end with, and the machines that go.

use std::collections::{HashMap, HashSet};

use teardown::Plan;
use teardown::error::Notice;

use super::change::GroupChange;
use super::cost::cost;
use super::size::SizeRequest;
use super::victims;
use crate::model::{
    ClusterConfig, Drain, DrainOptions, Group, GroupId, GroupState, Member, NodeInventory,
    RecordedCommand, Scope, Size,
};

pub struct ScaleOptions {
    pub request: SizeRequest,
    pub wait: bool,
    pub draining: DrainOptions,
}

/// What the user was shown of one group, which the plan after the question must keep to.
pub struct Shown {
    target: Option<usize>,
    victims: HashSet<String>,
}

pub fn shown(changes: &[GroupChange]) -> HashMap<GroupId, Shown> {
    let shown = changes.iter().map(|change| {
        let victims = change.victims.iter().map(|member| member.id.clone()).collect();
        (change.group.id.clone(), Shown { target: change.goal.map(|goal| goal.target), victims })
    });
    shown.collect()
}

pub struct Scaling<'a> {
    pub inventory: &'a NodeInventory,
    pub options: &'a ScaleOptions,
    pub config: Option<&'a ClusterConfig>,
    pub shown: Option<&'a HashMap<GroupId, Shown>>,
}

impl Scaling<'_> {
    pub fn changes<'a>(&self, plan: &mut Plan, selected: &[&'a Group]) -> Vec<GroupChange<'a>> {
        let mut changes = Vec::new();
        for group in selected {
            let (request, name) = (self.request(group), &group.id.name);
            match self.change(group) {
                Ok(change) => changes.push(change),
                Err(blockers) => plan.blockers.extend(blockers),
            }
            if let Some((from, to)) = request.resumes(group.recorded_command()) {
                let news =
                    format!("this finishes an earlier run, which took {name} from {from} to {to}");
                plan.warnings.push(Notice::new(news));
            }
        }
        changes
    }

    /// Flags override the file.
    fn request(&self, group: &Group) -> SizeRequest {
        let mut request = self.options.request;
        let mut defined = self.config.into_iter().flat_map(ClusterConfig::groups);
        if let Some(file) = defined.find(|file| file.name == group.id.name) {
            if request.by.is_none() {
                request.nodes = request.nodes.or(file.desired_capacity);
            }
            request.min = request.min.or(file.min_size);
            request.max = request.max.or(file.max_size);
        }
        request
    }

    fn change<'a>(&self, group: &'a Group) -> Result<GroupChange<'a>, Vec<Notice>> {
        let Some(backing) = &group.backing else {
            return Err(self.inventory.groups.no_provider_for(group));
        };
        let (state, earlier) = (&backing.state, group.recorded_command());
        let request = self.request(group);
        let Some(size) = state.size else {
            let why = format!("{} has no size to set ({})", group.id.name, state.status);
            return Err(vec![Notice::new(why).hint(backing.machines.instead_of_sizing())]);
        };
        let goal = request.goal(&group.id, size, earlier).map_err(|blocker| vec![blocker])?;
        let victims = self.victims(group, state, size, goal).map_err(|blocker| vec![blocker])?;
        let (from, to) = request.resumes(earlier).unwrap_or((size.target, goal.target));
        let command = match request.by {
            Some(_) => RecordedCommand::ScaleBy { from, to },
            None => RecordedCommand::Remove,
        };
        let (goal, wait) = (Some(goal), self.options.wait);
        Ok(GroupChange { group, backing, victims, goal, command, wait })
    }

    fn victims(
        &self,
        group: &Group,
        state: &GroupState,
        size: Size,
        goal: Size,
    ) -> Result<Vec<Member>, Notice> {
        if goal.target < size.target
            && let Some(blocker) = unlisted_node(group, state, size)
        {
            return Err(blocker);
        }
        let shown = self.shown.and_then(|shown| shown.get(&group.id));
        let was_shown = |id: &str| shown.is_some_and(|shown| shown.victims.contains(id));
        let earlier = group.record_of_resize().map(|record| &record.machines);
        let chosen = |id: &str| was_shown(id) || earlier.is_some_and(|ids| ids.contains_key(id));
        let count = state.staying().count().min(size.target).saturating_sub(goal.target);
        let scope = Scope::of_groups(&[group], &self.inventory.groups);
        let drain = Drain::new(self.inventory, scope, self.options.draining.clone());
        let cost = |node: &_| cost(node, self.inventory, &drain);
        let victims = victims::choose(group, state, count, chosen, cost);
        let all_shown = victims.iter().all(|member| was_shown(&member.id));
        if shown.is_some_and(|shown| shown.target != Some(goal.target) || !all_shown) {
            let why = format!("the size of {} changed after the plan was shown", group.id.name);
            return Err(Notice::new(why).hint("run the command again"));
        }
        Ok(victims)
    }
}

/// A node that its group counts but does not list is one that we cannot choose or spare.
fn unlisted_node(group: &Group, state: &GroupState, size: Size) -> Option<Notice> {
    if state.staying().count() >= size.target || group.record.is_some() {
        return None;
    }
    let members = state.members_by_id();
    let mut ready = group.nodes.iter().filter(|node| node.is_ready());
    let node = ready.find(|node| !members.contains_key(node.machine()))?.name();
    let unlisted = format!("{} does not list the machine of its node {node}", group.id.name);
    let why = format!("{unlisted}, so a lower size might terminate it undrained");
    Some(Notice::new(why).hint("check the node's spec.providerID"))
}
