//! `kubectl nodegroup drain`, and `drain --undo`.

use anyhow::Result;
use jiff::Timestamp;
use kube::core::Selector;
use teardown::cli::{ChangeFlags, Session};
use teardown::error::Notice;
use teardown::object::selector;
use teardown::plan::Plan;

use crate::args::{FindingFlags, Names};
use crate::drain::{Drain, DrainFlags, Scope, cordon};
use crate::groups::Groups;
use crate::survey::{self, Snapshot};
use crate::world::World;

/// Cordon groups and move their pods away, without taking an app down
///
/// Examples:
///   kubectl nodegroup drain old --dry-run          # the plan, and every blocker
///   kubectl nodegroup drain gpu --wait-for-jobs    # let training finish first
///   kubectl nodegroup drain -l zone=a              # any nodes, by label
///   kubectl nodegroup drain old --undo             # put the nodes back in service
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
#[command(group = clap::ArgGroup::new("which").args(["groups", "name", "selector"]).required(true).multiple(true))]
pub struct Args {
    #[command(flatten)]
    names: Names,
    /// Drain the nodes whose labels match, instead of a group
    #[arg(short = 'l', long, value_parser = selector::parse, conflicts_with_all = ["groups", "name"])]
    selector: Option<Selector>,
    /// Evict only the pods whose labels match
    #[arg(long, value_name = "SELECTOR", value_parser = selector::parse)]
    pod_selector: Option<Selector>,
    /// Revert what a drain or an unfinished delete changed; evicted pods do not move back
    #[arg(long)]
    undo: bool,
    #[command(flatten)]
    flags: DrainFlags,
    #[command(flatten)]
    change: ChangeFlags,
}

impl Args {
    pub async fn run(&self, finding: &FindingFlags, session: &mut Session) -> Result<()> {
        let cluster = session.connect().await?;
        let planner = async || {
            let snapshot = match self.undo {
                true => Snapshot { world: survey::nodes(&cluster).await?, ..Snapshot::default() },
                false => survey::for_draining(&cluster).await?,
            };
            let groups = Groups::new(&snapshot.world, finding.group_label.as_deref());
            self.plan(&snapshot, &groups, Timestamp::now())
        };
        session.change(&cluster, &self.change, None, planner).await
    }

    fn plan(&self, snapshot: &Snapshot, groups: &Groups, now: Timestamp) -> Result<Plan> {
        let selected = groups.named(&self.names.all(), self.names.ignore_not_found)?;
        let scope = match &self.selector {
            Some(selector) => Scope::Labelled(selector.clone()),
            None => Scope::of_groups(&selected, groups),
        };
        let mut plan = Plan::default();
        plan.warnings.clone_from(&snapshot.warnings);
        plan.targets = selected.iter().map(|group| group.id.name.clone()).collect();
        if self.undo {
            undo(&mut plan, &snapshot.world, &scope)?;
        } else if snapshot.world.nodes.values().any(|node| scope.has(node)) {
            let mut flags = self.flags.clone();
            flags.pod_selector.clone_from(&self.pod_selector);
            Drain::new(scope, flags).plan(&mut plan, snapshot, groups, now);
        } else {
            plan.when_empty = Some(Notice::new("No node matches, so there is nothing to drain."));
        }
        Ok(plan)
    }
}

fn undo(plan: &mut Plan, world: &World, scope: &Scope) -> Result<()> {
    plan.when_empty = Some(Notice::new("No drain has left anything to undo."));
    for node in world.nodes.values().filter(|node| scope.has(node)) {
        if let Some(step) = cordon::undo(node)? {
            plan.add(step);
        }
        if node.cordoned && !cordon::is_our_cordon(&node.object)? {
            plan.keep(&node.object, "somebody else cordoned it, so it stays cordoned");
        }
    }
    Ok(())
}
