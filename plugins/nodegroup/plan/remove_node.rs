//! What `remove-node` does to the groups of the nodes that it names.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use itertools::Itertools;
use teardown::error::Notice;
use teardown::kubectl::Kubectl;
use teardown::{Plan, text};

use super::change::GroupChange;
use super::replace::{Order, Replacement};
use crate::actions::roll::Batches;
use crate::model::{
    Backing, ClusterIndex, DrainOptions, Group, GroupId, Groups, Node, NodeInventory,
    RecordedCommand,
};

pub struct RemoveOptions {
    pub nodes: Vec<String>,
    pub replace: bool,
    pub wait: bool,
    pub ignore_not_found: bool,
    pub draining: DrainOptions,
}

pub fn changes<'a>(
    plan: &mut Plan,
    inventory: &'a NodeInventory,
    options: &RemoveOptions,
) -> Result<Vec<GroupChange<'a>>> {
    let mut changes = BTreeMap::new();
    for name in &options.nodes {
        let located = locate(plan, inventory, name, options)?;
        let Some((group, backing, machine)) = located else { continue };
        let change = changes.entry(&group.id).or_insert_with(|| GroupChange {
            group,
            backing,
            victims: Vec::new(),
            goal: None,
            command: RecordedCommand::Remove,
            wait: options.wait,
        });
        if let Some(member) = backing.state.members.iter().find(|member| member.id == machine)
            && !change.victims.contains(member)
        {
            change.victims.push(member.clone());
        }
    }
    for (id, change) in changes.iter().filter(|_| !options.replace) {
        if let Some(size) = change.backing.state.size {
            plan.blockers.extend(size.below_minimum(&id.name, change.going().count()));
        }
    }
    Ok(changes.into_values().collect())
}

/// For `--replace`: all of a group's at once.
pub fn replacement<'a>(change: GroupChange<'a>, options: &RemoveOptions) -> Replacement<'a> {
    let GroupChange { group, backing, victims: mut old, .. } = change;
    old.retain(|member| !member.leaving);
    // The drain could not begin before the new nodes are Ready, so not waiting means draining first.
    let orders = match options.wait {
        true => &[Order::LaunchFirst, Order::DrainFirst],
        false => &[Order::DrainFirst, Order::LaunchFirst],
    };
    let command = format!("remove-node {} --replace", options.nodes.iter().sorted().join(" "));
    let batches = Batches { first: old.len().max(1), later: old.len().max(1) };
    Replacement { group, backing, old, command, batches, orders, wait: options.wait }
}

/// The node's group and machine, by its provider or by the journal of a run that terminated it.
fn locate<'a>(
    plan: &mut Plan,
    inventory: &'a NodeInventory,
    name: &str,
    options: &RemoveOptions,
) -> Result<Option<(&'a Group, &'a Backing, &'a str)>> {
    let NodeInventory { index, groups, .. } = inventory;
    let node = index.nodes.get(name);
    let recorded = groups.all.iter().find_map(|group| {
        let mut machines = group.record.as_ref()?.machines.iter();
        let (machine, _) = machines.find(|(_, node)| node.as_deref() == Some(name))?;
        Some((group, machine.as_str()))
    });
    let found = match (node, recorded) {
        (Some(node), Some((group, machine))) if node.machine() != machine => {
            plan.blockers.push(namesake(name, &group.id));
            return Ok(None);
        }
        (_, Some(recorded)) => Some(recorded),
        (Some(node), None) => groups.owner_of(node).map(|group| (group, node.machine())),
        (None, None) if options.ignore_not_found => return Ok(None),
        (None, None) => bail!(not_found(name, index)),
    };
    if let Some((group, machine)) = found
        && let Some(backing) = &group.backing
    {
        return Ok(Some((group, backing, machine)));
    }
    plan.blockers.extend(unowned(name, node.map(AsRef::as_ref), groups));
    Ok(None)
}

fn not_found(name: &str, index: &ClusterIndex) -> Notice {
    let hint = match text::nearest(name, index.nodes.keys().map(String::as_str)) {
        Some(nearest) => format!("did you mean {nearest}?"),
        None => format!("to see the names: {}", Kubectl::new(["get", "nodes"])),
    };
    Notice::new(format!("no node is named {name:?}")).hint(hint)
}

fn namesake(name: &str, group: &GroupId) -> Notice {
    let (from, undo) = (&group.name, group.undo_command());
    let why = format!("an unfinished run removed an older one of that name from {from}");
    let hint = format!("to remove this one too, first drop that run: {undo}");
    Notice::new(format!("{name} is a new node; {why}")).hint(hint)
}

/// Why no provider can terminate this node's machine.
fn unowned(name: &str, node: Option<&Node>, groups: &Groups) -> Vec<Notice> {
    let mut labelled = node.into_iter().flat_map(|node| groups.membership.groups_of(node));
    let is_backed = |id: &GroupId| groups.get(id).is_some_and(|group| group.backing.is_some());
    let Some(id) = labelled.find(is_backed) else { return groups.no_provider_for_node(name, node) };
    let why = format!("node {name} has the label of {id}, but its machine is not a member");
    let delete = Kubectl::new(["delete", &format!("node/{name}")]);
    let hint = format!("check its spec.providerID; if the machine has gone: {delete}");
    vec![Notice::new(why).hint(hint)]
}
