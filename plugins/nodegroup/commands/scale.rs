//! `kubectl nodegroup scale`.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail};
use jiff::Timestamp;
use teardown::cli::{ChangeFlags, Session};
use teardown::error::Notice;
use teardown::plan::Plan;

use crate::args::{FindingFlags, Names};
use crate::drain::{self, DrainFlags};
use crate::eksctl::{ClusterConfig, ConfigFlags};
use crate::finder::{Finder, Need};
use crate::groups::{Group, GroupId, Groups};
use crate::journal::RecordedCommand;
use crate::machines::{self, GroupChange, SizeRequest};
use crate::providers::{GroupState, Member, Size};
use crate::survey::{self, NodeInventory};

/// Grow a group, or shrink it by draining and terminating chosen nodes
///
/// Examples:
///   kubectl nodegroup scale workers --nodes 8                # waits until the new nodes are Ready
///   kubectl nodegroup scale workers --by -2                  # dead and idle nodes go first
///   kubectl nodegroup scale gpu --nodes 0 --nodes-min 0      # empty it, and keep the group
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
#[command(group = clap::ArgGroup::new("which").args(["groups", "name", "config_file"]).required(true).multiple(true))]
#[command(group = clap::ArgGroup::new("what").args(["nodes", "by", "nodes_min", "nodes_max", "config_file"]).required(true).multiple(true))]
pub struct Args {
    #[command(flatten)]
    names: Names,
    /// The size to end with, in total
    #[arg(short = 'N', long, value_name = "N", conflicts_with = "by")]
    nodes: Option<u16>,
    /// How many nodes to add; negative to remove
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    by: Option<i16>,
    /// A new minimum size
    #[arg(short = 'm', long, value_name = "N")]
    nodes_min: Option<u16>,
    /// A new maximum size
    #[arg(short = 'M', long, value_name = "N")]
    nodes_max: Option<u16>,
    /// Wait until new nodes are Ready
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value_t = true, default_missing_value = "true", action = clap::ArgAction::Set, hide_possible_values = true)]
    wait: bool,
    #[command(flatten)]
    flags: DrainFlags,
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    change: ChangeFlags,
    /// What the first plan showed, which the one after the question must keep to.
    #[arg(skip)]
    shown: RefCell<HashMap<GroupId, Shown>>,
}

struct Shown {
    target: usize,
    victims: HashSet<String>,
}

impl Args {
    pub async fn run(&self, finding: &FindingFlags, session: &mut Session) -> Result<()> {
        let given = [self.nodes_min, self.nodes, self.nodes_max];
        if !given.into_iter().flatten().is_sorted() {
            bail!(
                Notice::new("--nodes-min, --nodes and --nodes-max contradict each other").usage()
            );
        }
        let config = self.config.load()?;
        let finder = Finder::connect(finding, config.as_ref(), Need::Machines, session).await?;
        let planner = async || {
            let (inventory, groups) = finder.survey(survey::for_draining(&finder.cluster)).await?;
            let (mut plan, now) = (super::start_plan(&inventory, &groups), Timestamp::now());
            let mut changes = Vec::new();
            for group in self.select(config.as_ref(), &groups, &mut plan)? {
                plan.targets.push(group.id.name.clone());
                let request = self.request(group, config.as_ref());
                match self.change(group, request, &inventory, &groups, now) {
                    Ok(change) => changes.push(change),
                    Err(blockers) => plan.blockers.extend(blockers),
                }
                if let Some((from, to)) =
                    request.resumes(group.record.as_ref().map(|it| it.command))
                {
                    let name = &group.id.name;
                    plan.warnings.push(Notice::new(format!(
                        "this finishes an earlier run, which took {name} from {from} to {to}"
                    )));
                }
            }
            plan.when_empty = Some(Notice::new("No size needs to change."));
            machines::plan_changes(&mut plan, &changes, &self.flags, &inventory, &groups, now)
                .await?;
            Ok(plan)
        };
        session.change(&finder.cluster, &self.config.confirming(&self.change), None, planner).await
    }

    fn select<'a>(
        &self,
        config: Option<&ClusterConfig>,
        groups: &'a Groups,
        plan: &mut Plan,
    ) -> Result<Vec<&'a Group>> {
        let names = self.names.all();
        match config {
            Some(config) if names.is_empty() => self.config.select(config, false, groups, plan),
            _ => groups.named_for_change(&names, self.names.ignore_not_found),
        }
    }

    /// Flags override the file.
    fn request(&self, group: &Group, config: Option<&ClusterConfig>) -> SizeRequest {
        let file = config.and_then(|config| config.groups().find(|it| it.name == group.id.name));
        let in_file = file.and_then(|file| file.desired_capacity).filter(|_| self.by.is_none());
        SizeRequest {
            nodes: self.nodes.map(Into::into).or(in_file),
            by: self.by.map(Into::into),
            min: self.nodes_min.map(Into::into).or(file.and_then(|file| file.min_size)),
            max: self.nodes_max.map(Into::into).or(file.and_then(|file| file.max_size)),
        }
    }

    fn change<'a>(
        &self,
        group: &'a Group,
        request: SizeRequest,
        inventory: &NodeInventory,
        groups: &Groups,
        now: Timestamp,
    ) -> Result<GroupChange<'a>, Vec<Notice>> {
        let name = &group.id.name;
        let refuse = |why: String, hint: &str| vec![Notice::new(why).hint(hint)];
        let backing = group
            .backing
            .as_ref()
            .ok_or_else(|| groups.no_provider(&format!("node group {}", group.id), &group.nodes))?;
        let state = &backing.state;
        let size = state.size.ok_or_else(|| {
            refuse(
                format!("{name} has no size to set ({})", state.status),
                backing.machines.instead_of_sizing(),
            )
        })?;
        let earlier = group.record.as_ref().map(|record| record.command);
        let goal = request.goal(&group.id, size, earlier).map_err(|blocker| vec![blocker])?;

        let victims = self
            .victims(group, state, size, goal, inventory, now)
            .map_err(|blocker| vec![blocker])?;
        let (from, to) = request.resumes(earlier).unwrap_or((size.target, goal.target));
        let command = if request.by.is_some() {
            RecordedCommand::ScaleBy { from, to }
        } else {
            RecordedCommand::Remove
        };
        Ok(GroupChange {
            group,
            backing,
            victims,
            replace: false,
            goal: Some(goal),
            command,
            wait: self.wait,
        })
    }

    fn victims(
        &self,
        group: &Group,
        state: &GroupState,
        size: Size,
        goal: Size,
        inventory: &NodeInventory,
        now: Timestamp,
    ) -> Result<Vec<Member>, Notice> {
        if goal.target < size.target
            && let Some(blocker) = unlisted_node(group, state, size)
        {
            return Err(blocker);
        }
        let mut all_shown = self.shown.borrow_mut();
        let shown = all_shown.get(&group.id);
        let was_shown = |id: &str| shown.is_some_and(|shown| shown.victims.contains(id));
        let earlier =
            group.record.as_ref().filter(|record| record.command != RecordedCommand::Delete);
        let chosen =
            |id: &str| was_shown(id) || earlier.is_some_and(|it| it.machines.contains_key(id));
        let count = state.staying().count().min(size.target).saturating_sub(goal.target);
        let cost = |node: &_| drain::cost(node, inventory, &self.flags, now);
        let victims = machines::choose(group, state, count, chosen, cost);
        if shown.is_some_and(|it| {
            it.target != goal.target || !victims.iter().all(|it| was_shown(&it.id))
        }) {
            let why = format!("the size of {} changed after the plan was shown", group.id.name);
            return Err(Notice::new(why).hint("run the command again"));
        }
        let ids = victims.iter().map(|member| member.id.clone()).collect();
        all_shown.insert(group.id.clone(), Shown { target: goal.target, victims: ids });
        Ok(victims)
    }
}

/// A node that its group counts but does not list is one that we cannot choose or spare.
fn unlisted_node(group: &Group, state: &GroupState, size: Size) -> Option<Notice> {
    if state.staying().count() >= size.target || group.record.is_some() {
        return None;
    }
    let members = state.members_by_id();
    let node =
        group.nodes.iter().find(|it| it.is_ready() && !members.contains_key(it.machine()))?;
    let why = format!(
        "{} does not list the machine of its node {}, so a lower size might terminate it undrained",
        group.id.name,
        node.name()
    );
    Some(Notice::new(why).hint("check the node's spec.providerID"))
}
