//! What the executor tells the UI, so that it need not print.

use std::sync::Arc;

use super::StepReport;
use crate::error::Notice;

#[derive(Debug)]
pub enum Event {
    Warning(Notice),
    /// What holds the run before its first step.
    Waiting(Notice),
    /// A step has ended, one way or another.
    Finished(StepReport),
    /// Sent on a timer during a run.
    Progress(RunProgress),
}

#[derive(Debug, Default)]
pub struct RunProgress {
    pub ended: usize,
    pub total: usize,
    /// What the running steps say about themselves.
    pub status: Vec<String>,
    /// What holds the steps that have waited for a while. Those with a way out come first.
    pub stalls: Vec<Notice>,
}

pub type Events = Arc<dyn Fn(Event) + Send + Sync>;
