//! The flags of every command that drains.

use std::time::Duration;

use teardown::cli::duration;

use crate::model::{Amount, DrainOptions, Pacing};

#[derive(clap::Args)]
#[command(next_help_heading = "Draining")]
pub struct DrainFlags {
    /// Start each replacement before its pod goes, where the Deployment rolls with a surge [default: true, and false for check]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    pub start_first: Option<bool>,
    /// Wait until each moved workload has as many ready replicas as before
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value_t = true, default_missing_value = "true", action = clap::ArgAction::Set, hide_possible_values = true)]
    wait_for_apps: bool,
    /// How much of a workload with no budget may be down at once; 100% turns pacing off [default: 50%, and no more than a Deployment's maxUnavailable where replacements start first]
    #[arg(long, value_name = "N|N%", value_parser = positive)]
    max_unavailable: Option<Amount>,
    /// How many nodes to empty at once
    #[arg(long, value_name = "N|N%", default_value_t = Pacing::default().parallel, value_parser = positive)]
    parallel: Amount,
    /// Seconds that each pod gets to stop; -1 means its own grace period
    #[arg(long, value_name = "SECONDS", default_value_t = -1, allow_negative_numbers = true)]
    grace_period: i32,
    /// Cut longer grace periods to this
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    max_grace_period: Option<Duration>,
    /// Wait for running jobs to finish on the cordoned nodes
    #[arg(long, conflicts_with = "evict_jobs")]
    wait_for_jobs: bool,
    /// How long to wait for pods on a dead node, for volumes to detach, and for a replacement or a new node that does not come [default: 30s to 15m, by the cause]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    give_up_after: Option<Duration>,

    /// Always on
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    ignore_daemonsets: Option<bool>,

    /// Evict pods that have no controller, and so will not come back
    #[arg(long, help_heading = OVERRIDES)]
    force: bool,
    /// Evict pods whose emptyDir data would be lost
    #[arg(long, help_heading = OVERRIDES, alias = "delete-local-data")]
    delete_emptydir_data: bool,
    /// Evict running jobs
    #[arg(long, help_heading = OVERRIDES)]
    evict_jobs: bool,
    /// Evict pods that are annotated not to be disrupted
    #[arg(long, help_heading = OVERRIDES)]
    ignore_do_not_disrupt: bool,
    /// Evict pods that fit on no remaining node, without pacing them, and succeed although an app does not come back
    #[arg(long, help_heading = OVERRIDES)]
    allow_pending: bool,
    /// Delete pods instead of evicting them, which bypasses their budgets
    #[arg(long, help_heading = OVERRIDES)]
    disable_eviction: bool,
    /// Drain control-plane nodes too
    #[arg(long, help_heading = OVERRIDES)]
    include_control_plane: bool,
}

const OVERRIDES: &str = "Overriding blockers";

impl DrainFlags {
    pub fn options(&self) -> DrainOptions {
        DrainOptions {
            pacing: Pacing { max_unavailable: self.max_unavailable, parallel: self.parallel },
            start_first: self.start_first.unwrap_or(true),
            wait_for_apps: self.wait_for_apps,
            grace_seconds: self.grace_period.try_into().ok(),
            max_grace_period: self.max_grace_period,
            wait_for_jobs: self.wait_for_jobs,
            give_up_after: self.give_up_after,
            force: self.force,
            delete_emptydir_data: self.delete_emptydir_data,
            evict_jobs: self.evict_jobs,
            ignore_do_not_disrupt: self.ignore_do_not_disrupt,
            allow_pending: self.allow_pending,
            disable_eviction: self.disable_eviction,
            include_control_plane: self.include_control_plane,
            ..DrainOptions::default()
        }
    }
}

pub fn positive(text: &str) -> Result<Amount, &'static str> {
    match text.parse()? {
        Amount::Count(0) | Amount::Percent(0) => Err("with zero, nothing would ever move"),
        amount => Ok(amount),
    }
}
