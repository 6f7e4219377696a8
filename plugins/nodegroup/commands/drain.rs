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
use crate::eksctl::{ConfigFlags, MissingFlag};
use crate::finder::{Finder, Need};
use crate::world::ClusterIndex;
use crate::{machines, survey};

/// Cordon groups and move their pods away, without taking an app down
///
/// Examples:
///   kubectl nodegroup drain old --dry-run          # the plan, and every blocker
///   kubectl nodegroup drain gpu --wait-for-jobs    # let training finish first
///   kubectl nodegroup drain -l zone=a              # any nodes, by label
///   kubectl nodegroup drain old --undo             # put the nodes back in service
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
#[command(group = clap::ArgGroup::new("which").args(["groups", "name", "selector", "config_file"]).required(true))]
pub struct Args {
    #[command(flatten)]
    names: Names,
    /// Drain the nodes whose labels match, instead of a group
    #[arg(short = 'l', long, value_parser = selector::parse)]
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
    config: ConfigFlags,
    #[command(flatten)]
    missing: MissingFlag,
    #[command(flatten)]
    change: ChangeFlags,
}

impl Args {
    pub async fn run(&self, finding: &FindingFlags, session: &mut Session) -> Result<()> {
        let config = self.config.load()?;
        let need = if self.undo { Need::Traces } else { Need::Labels };
        let finder = Finder::connect(finding, config.as_ref(), need, session).await?;
        let planner = async || {
            let (inventory, groups) = match self.undo {
                true => finder.survey(survey::nodes(&finder.cluster)).await?,
                false => finder.survey(survey::for_draining(&finder.cluster)).await?,
            };
            let mut plan = super::start_plan(&inventory, &groups);
            let selected = match &config {
                Some(config) => {
                    self.config.select(config, self.missing.only_missing, &groups, &mut plan)?
                }
                None => groups.named(&self.names.all(), self.names.ignore_not_found)?,
            };
            let scope = match &self.selector {
                Some(selector) => Scope::Labelled(selector.clone()),
                None => Scope::of_groups(&selected, &groups),
            };
            plan.targets = selected.iter().map(|group| group.id.name.clone()).collect();
            if self.undo {
                plan.when_empty = Some(Notice::new("No drain has left anything to undo."));
                uncordon(&mut plan, &inventory.index, &scope)?;
                machines::undo(&mut plan, &selected).await?;
            } else if inventory.index.nodes.values().any(|node| scope.has(node)) {
                let mut flags = self.flags.clone();
                flags.pod_selector.clone_from(&self.pod_selector);
                Drain::new(scope, flags).plan(&mut plan, &inventory, &groups, Timestamp::now());
            } else {
                plan.when_empty =
                    Some(Notice::new("No node matches, so there is nothing to drain."));
            }
            Ok(plan)
        };
        session.change(&finder.cluster, &self.config.confirming(&self.change), None, planner).await
    }
}

fn uncordon(plan: &mut Plan, index: &ClusterIndex, scope: &Scope) -> Result<()> {
    for node in index.nodes.values().filter(|node| scope.has(node)) {
        if let Some(step) = cordon::undo(node)? {
            plan.add(step);
        }
        if node.cordoned && !cordon::is_our_cordon(&node.object)? {
            plan.keep(&node.object, "somebody else cordoned it, so it stays cordoned");
        }
    }
    Ok(())
}
