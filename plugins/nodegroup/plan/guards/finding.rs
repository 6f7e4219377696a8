//! What a guard says about some pods.

use std::sync::Arc;

use serde::Serialize;
use teardown::error::Notice;

use crate::model::Pod;

pub struct Finding<'a> {
    pub code: Code,
    pub blocks: bool,
    pub pods: Vec<&'a Arc<Pod>>,
    /// For a plan. It names the pods or their workloads.
    pub notice: Notice,
    /// For a row that names a workload already.
    pub brief: String,
}

/// Scripts rely on these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    NoController,
    DoNotDisrupt,
    RunningJob,
    LocalData,
    BudgetClosed,
    BudgetUnhealthy,
    BudgetsOverlap,
    Unschedulable,
    LastWebhookPod,
    GoesDown,
    BudgetWaits,
    NeedsNewNode,
    Preempts,
    LosesEmptyDir,
    IgnoresCordon,
    Degraded,
    CannotStartFirst,
}

impl Code {
    pub fn warning<'a>(
        self,
        pods: Vec<&'a Arc<Pod>>,
        brief: impl Into<String>,
        notice: Notice,
    ) -> Finding<'a> {
        Finding { code: self, blocks: false, pods, notice, brief: brief.into() }
    }

    pub fn blocker<'a>(
        self,
        pods: Vec<&'a Arc<Pod>>,
        brief: impl Into<String>,
        notice: Notice,
    ) -> Finding<'a> {
        Finding { blocks: true, ..self.warning(pods, brief, notice) }
    }
}
