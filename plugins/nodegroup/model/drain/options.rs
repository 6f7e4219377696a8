//! How to drain, for every command that does.

use std::time::Duration;

use kube::core::Selector;

use crate::model::cluster::{Amount, Pod};

/// Most of these are the flags of the same names.
#[derive(Clone, Default)]
pub struct DrainOptions {
    pub pacing: Pacing,
    pub start_first: bool,
    pub wait_for_apps: bool,
    pub grace_seconds: Option<u32>,
    pub max_grace_period: Option<Duration>,
    pub wait_for_jobs: bool,
    pub give_up_after: Option<Duration>,
    pub force: bool,
    pub delete_emptydir_data: bool,
    pub evict_jobs: bool,
    pub ignore_do_not_disrupt: bool,
    pub allow_pending: bool,
    pub disable_eviction: bool,
    pub include_control_plane: bool,
    /// Only `drain` sets it: a machine must not be removed with pods left on it.
    pub pod_selector: Option<Selector>,
    /// The machines are terminated afterwards.
    pub removes_machines: bool,
    /// No node remains, so no pod is expected back.
    pub stops_everything: bool,
}

#[derive(Clone, Copy)]
pub struct Pacing {
    /// If the user has given one. It then holds beside a surge too.
    pub max_unavailable: Option<Amount>,
    pub parallel: Amount,
}

impl Default for Pacing {
    fn default() -> Self {
        Self { max_unavailable: None, parallel: Amount::Percent(100) }
    }
}

impl Pacing {
    /// How many of `replicas` may be down at once, where no budget says and none starts first.
    pub fn at_once(self, replicas: usize) -> usize {
        self.max_unavailable.unwrap_or(Amount::Percent(50)).at_least_one_of(replicas)
    }
}

impl DrainOptions {
    /// None leaves the pod its own.
    pub fn grace_seconds_for(&self, pod: &Pod) -> Option<u32> {
        let given = self.grace_seconds;
        let cap = self.max_grace_period.and_then(|cap| u32::try_from(cap.as_secs()).ok());
        let capped = cap.filter(|cap| given.or(pod.grace_seconds) > Some(*cap));
        // Zero would remove the pod from the API while it still runs, even on a dead node.
        capped.or(given).map(|seconds| seconds.max(1))
    }
}
