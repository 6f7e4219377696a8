//! How to drain, for every command that does.

use std::time::Duration;

use kube::core::Selector;
use teardown::cli::duration;

use crate::world::{Amount, Pod};

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Draining")]
pub struct DrainFlags {
    /// How much of a workload with no budget may be down at once; 100% turns pacing off
    #[arg(long, value_name = "N|N%", default_value = "50%", value_parser = positive)]
    pub max_unavailable: Amount,
    /// How many nodes to empty at once
    #[arg(long, value_name = "N|N%", default_value = "100%", value_parser = positive)]
    pub parallel: Amount,
    /// Seconds that each pod gets to stop; -1 means its own grace period
    #[arg(long, value_name = "SECONDS", default_value_t = -1, allow_negative_numbers = true)]
    pub grace_period: i32,
    /// Cut longer grace periods to this
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub max_grace_period: Option<Duration>,
    /// Wait for running jobs to finish on the cordoned nodes
    #[arg(long, conflicts_with = "evict_jobs")]
    pub wait_for_jobs: bool,
    /// How long to wait for pods on a dead node [default: 30s] and for volumes to detach [default: 2m]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub give_up_after: Option<Duration>,
    /// Only `drain` sets it: a machine must not be removed with pods left on it.
    #[arg(skip)]
    pub pod_selector: Option<Selector>,
    /// Always on
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    ignore_daemonsets: Option<bool>,

    /// Evict pods that have no controller, and so will not come back
    #[arg(long, help_heading = OVERRIDES)]
    pub force: bool,
    /// Evict pods whose emptyDir data would be lost
    #[arg(long, help_heading = OVERRIDES, alias = "delete-local-data")]
    pub delete_emptydir_data: bool,
    /// Evict running jobs
    #[arg(long, help_heading = OVERRIDES)]
    pub evict_jobs: bool,
    /// Evict pods that are annotated not to be disrupted
    #[arg(long, help_heading = OVERRIDES)]
    pub ignore_do_not_disrupt: bool,
    /// Evict pods that fit on no remaining node, without pacing them
    #[arg(long, help_heading = OVERRIDES)]
    pub allow_pending: bool,
    /// Delete pods instead of evicting them, which bypasses their budgets
    #[arg(long, help_heading = OVERRIDES)]
    pub disable_eviction: bool,
    /// Drain control-plane nodes too
    #[arg(long, help_heading = OVERRIDES)]
    pub include_control_plane: bool,
}

const OVERRIDES: &str = "Overriding blockers";

impl Default for DrainFlags {
    fn default() -> Self {
        Self::from_words("")
    }
}

impl DrainFlags {
    /// Parses flags that are known to be valid, so that the defaults are written once.
    pub fn from_words(words: &str) -> Self {
        #[derive(clap::Parser)]
        #[command(no_binary_name = true)]
        struct Alone {
            #[command(flatten)]
            flags: DrainFlags,
        }
        <Alone as clap::Parser>::parse_from(words.split_whitespace()).flags
    }

    /// None leaves the pod its own.
    pub fn grace_seconds_for(&self, pod: &Pod) -> Option<u32> {
        let given = u32::try_from(self.grace_period).ok();
        let cap = self.max_grace_period.and_then(|cap| u32::try_from(cap.as_secs()).ok());
        let capped = cap.filter(|cap| given.or(pod.grace_seconds).is_some_and(|it| it > *cap));
        // Zero would remove the pod from the API while it still runs, even on a dead node.
        capped.or(given).map(|seconds| seconds.max(1))
    }
}

fn positive(text: &str) -> Result<Amount, &'static str> {
    match text.parse()? {
        Amount::Count(0) | Amount::Percent(0) => Err("with zero, nothing would ever move"),
        amount => Ok(amount),
    }
}
