//! The account of a command, which `-o json` prints as it is.

use std::path::PathBuf;

use serde::Serialize;

use super::{Plan, Step};
use crate::error::Notice;
use crate::object::Usage;
use crate::plan::{Kept, Subject, Verb};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub context: String,
    pub server: String,
    pub dry_run: bool,
    pub backup: Option<PathBuf>,
    pub steps: Vec<StepReport>,
    pub kept: Vec<Kept>,
    pub blockers: Vec<Notice>,
    pub warnings: Vec<Notice>,
    /// What the steps that are done have freed.
    pub freed: Usage,
    /// Why the exit code is not 0, where no blocker says so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Notice>,
}

impl Report {
    pub fn describe(&mut self, plan: &Plan) {
        self.steps = plan.steps().map(StepReport::planned).collect();
        self.kept.clone_from(&plan.kept);
        self.blockers.clone_from(&plan.blockers);
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct StepReport {
    pub action: Verb,
    #[serde(flatten)]
    pub subject: Subject,
    pub reason: String,
    pub result: StepResult,
    /// Why it failed or was skipped.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Notice>,
    /// What garbage collection takes along.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub takes: Vec<Subject>,
    #[serde(skip_serializing_if = "Usage::is_empty")]
    pub frees: Usage,
    /// Whether the goal still needs it. A step that was spared or proved needless is not left.
    #[serde(skip)]
    pub left: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum StepResult {
    Planned,
    Done,
    Failed,
    Skipped,
}

impl StepReport {
    pub fn planned(step: &Step) -> Self {
        Self {
            action: step.verb,
            subject: step.subject.clone(),
            reason: step.reason.clone(),
            result: StepResult::Planned,
            causes: Vec::new(),
            takes: step.takes().iter().map(Subject::from).collect(),
            frees: step.frees.clone(),
            left: true,
        }
    }
}
