//! `kubectl nodegroup delete`.

use anyhow::Result;
use jiff::Timestamp;
use teardown::cli::{ChangeFlags, Session};
use teardown::error::Notice;

use crate::args::{FindingFlags, Names};
use crate::drain::DrainFlags;
use crate::eksctl::{ConfigFlags, MissingFlag};
use crate::finder::{Finder, Need};
use crate::machines::Deletion;
use crate::survey;

/// Drain groups, then delete them and their machines
///
/// Examples:
///   kubectl nodegroup delete old --dry-run                   # the plan, and every blocker
///   kubectl nodegroup delete old-a old-b                     # no pod moves from one to the other
///   kubectl nodegroup delete -f cluster.yaml --only-missing  # what eksctl's config no longer defines
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
#[command(group = clap::ArgGroup::new("which").args(["groups", "name", "config_file"]).required(true))]
pub struct Args {
    #[command(flatten)]
    names: Names,
    /// Drain first; with =false, pods die with their machines
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value_t = true, default_missing_value = "true", action = clap::ArgAction::Set, hide_possible_values = true)]
    drain: bool,
    /// Wait until the groups have gone; after =false, a rerun cleans up
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value_t = true, default_missing_value = "true", action = clap::ArgAction::Set, hide_possible_values = true)]
    wait: bool,
    /// Go on although no schedulable node remains, ignoring budgets and pacing
    #[arg(long)]
    last_group: bool,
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
        let finder = Finder::connect(finding, config.as_ref(), Need::Machines, session).await?;
        let planner = async || {
            let (inventory, groups) = finder.survey(survey::for_draining(&finder.cluster)).await?;
            let mut plan = super::start_plan(&inventory, &groups);
            let selected = match &config {
                Some(config) => {
                    self.config.select(config, self.missing.only_missing, &groups, &mut plan)?
                }
                None => groups.named_for_change(&self.names.all(), self.names.ignore_not_found)?,
            };
            plan.targets = selected.iter().map(|group| group.id.name.clone()).collect();
            plan.when_empty =
                Some(Notice::new("No node group matches, so there is nothing to delete."));
            let deletion = Deletion {
                selected,
                inventory: &inventory,
                groups: &groups,
                providers: &finder.providers,
                flags: &self.flags,
                drain: self.drain,
                wait: self.wait,
                last_group: self.last_group,
                now: Timestamp::now(),
            };
            deletion.plan(&mut plan).await?;
            Ok(plan)
        };
        session.change(&finder.cluster, &self.config.confirming(&self.change), None, planner).await
    }
}
