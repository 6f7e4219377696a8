//! `kubectl nodegroup remove-node`.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use clap::builder::NonEmptyStringValueParser as NonEmpty;
use itertools::Itertools;
use jiff::Timestamp;
use teardown::cli::{ChangeFlags, Session};
use teardown::error::Notice;
use teardown::plan::Plan;
use teardown::text;

use crate::args::FindingFlags;
use crate::drain::DrainFlags;
use crate::finder::{Finder, Need};
use crate::groups::{Group, GroupId, Groups};
use crate::journal::RecordedCommand;
use crate::machines::{self, GroupChange};
use crate::providers::Backing;
use crate::survey;
use crate::world::{ClusterIndex, Node};

/// Drain chosen nodes, terminate their machines and lower their groups' sizes
///
/// Examples:
///   kubectl nodegroup remove-node node-a node-b      # the group ends two smaller
///   kubectl nodegroup remove-node node-a --replace   # the group launches another
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Args {
    /// The nodes to remove
    #[arg(value_name = "NODE", required = true, value_parser = NonEmpty::new())]
    nodes: Vec<String>,
    /// Keep the size, so that each node is replaced
    #[arg(long)]
    replace: bool,
    /// With --replace, wait until the replacements are Ready
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value_t = true, default_missing_value = "true", action = clap::ArgAction::Set, hide_possible_values = true)]
    wait: bool,
    /// A node that does not exist is not an error
    #[arg(long)]
    ignore_not_found: bool,
    #[command(flatten)]
    flags: DrainFlags,
    #[command(flatten)]
    change: ChangeFlags,
}

impl Args {
    pub async fn run(&self, finding: &FindingFlags, session: &mut Session) -> Result<()> {
        let finder = Finder::connect(finding, None, Need::Machines, session).await?;
        let planner = async || {
            let (inventory, groups) = finder.survey(survey::for_draining(&finder.cluster)).await?;
            let mut plan = super::start_plan(&inventory, &groups);
            plan.targets = self.names().map_into().collect();
            plan.when_empty = Some(Notice::new("No such node, so there is nothing to remove."));
            let changes = self.changes(&inventory.index, &groups, &mut plan)?;
            machines::plan_changes(
                &mut plan,
                &changes,
                &self.flags,
                &inventory,
                &groups,
                Timestamp::now(),
            )
            .await?;
            Ok(plan)
        };
        session.change(&finder.cluster, &self.change, None, planner).await
    }

    /// `kubectl get nodes -o name` puts `node/` in front.
    fn names(&self) -> impl Iterator<Item = &str> {
        self.nodes.iter().map(|name| name.strip_prefix("node/").unwrap_or(name)).unique()
    }

    fn changes<'a>(
        &self,
        index: &ClusterIndex,
        groups: &'a Groups,
        plan: &mut Plan,
    ) -> Result<Vec<GroupChange<'a>>> {
        let mut changes = BTreeMap::new();
        for name in self.names() {
            let Some((group, backing, machine)) = self.locate(name, index, groups, plan)? else {
                continue;
            };
            let change = changes.entry(&group.id).or_insert_with(|| GroupChange {
                group,
                backing,
                victims: Vec::new(),
                replace: self.replace,
                goal: None,
                command: RecordedCommand::Remove,
                wait: self.wait,
            });
            let member = backing.state.member(&machine).filter(|it| !change.victims.contains(it));
            change.victims.extend(member.cloned());
        }
        for GroupChange { group, backing, victims, .. } in
            changes.values().filter(|_| !self.replace)
        {
            let going = victims.iter().filter(|member| !member.leaving).count();
            plan.blockers.extend(
                backing
                    .state
                    .size
                    .and_then(|size| machines::below_minimum(&group.id.name, size, going)),
            );
        }
        Ok(changes.into_values().collect())
    }

    /// The node's group and machine, by its provider or by the journal of a run that terminated it.
    fn locate<'a>(
        &self,
        name: &str,
        index: &ClusterIndex,
        groups: &'a Groups,
        plan: &mut Plan,
    ) -> Result<Option<(&'a Group, &'a Backing, String)>> {
        let node = index.nodes.get(name);
        let recorded = groups.all.iter().find_map(|group| {
            let mut machines = group.record.as_ref()?.machines.iter();
            let (machine, _) = machines.find(|(_, it)| it.as_deref() == Some(name))?;
            Some((group, machine.as_str()))
        });
        let found = match (node, recorded) {
            (Some(node), Some((group, machine))) if node.machine() != machine => {
                plan.blockers.push(namesake(name, &group.id));
                return Ok(None);
            }
            (_, Some(recorded)) => Some(recorded),
            (Some(node), None) => groups.owner_of(node).map(|group| (group, node.machine())),
            (None, None) if self.ignore_not_found => return Ok(None),
            (None, None) => bail!(not_found(name, index)),
        };
        let located = found
            .and_then(|(group, machine)| Some((group, group.backing.as_ref()?, machine.into())));
        if located.is_none() {
            plan.blockers.extend(unowned(name, node.map(AsRef::as_ref), groups));
        }
        Ok(located)
    }
}

fn not_found(name: &str, index: &ClusterIndex) -> Notice {
    let hint = match text::nearest(name, index.nodes.keys().map(String::as_str)) {
        Some(nearest) => format!("did you mean {nearest}?"),
        None => "kubectl get nodes shows the names".into(),
    };
    Notice::new(format!("no node is named {name:?}")).hint(hint)
}

fn namesake(name: &str, group: &GroupId) -> Notice {
    let (from, undo) = (&group.name, group.undo_command());
    Notice::new(format!(
        "{name} is a new node; an unfinished run removed an older one of that name from {from}"
    ))
    .hint(format!("to remove this one too, first drop that run: {undo}"))
}

/// Why no provider can terminate this node's machine.
fn unowned(name: &str, node: Option<&Node>, groups: &Groups) -> Vec<Notice> {
    let mut labelled = node.into_iter().flat_map(|node| groups.membership.groups_of(node));
    let Some(id) = labelled.find(|id| groups.get(id).is_some_and(|it| it.backing.is_some())) else {
        return groups.no_provider(&format!("node {name}"), &[]);
    };
    let why = format!("node {name} has the label of {id}, but its machine is not a member");
    let hint =
        format!("check its spec.providerID; if the machine has gone: kubectl delete node {name}");
    vec![Notice::new(why).hint(hint)]
}
