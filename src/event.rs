//! What the client and the executor tell the UI, so that neither has to print.

use std::sync::Arc;

use crate::error::Notice;
use crate::run::StepReport;

#[derive(Debug)]
pub enum Event {
    /// A request and its result, for `-v`.
    Request(String),
    Warning(Notice),
    /// A step has ended, one way or another.
    Finished(StepReport),
    /// Sent on a timer during a run.
    Progress(Progress),
}

#[derive(Debug, Default)]
pub struct Progress {
    pub ended: usize,
    pub total: usize,
    /// What the running steps say about themselves.
    pub status: Vec<String>,
    /// What holds the steps that have waited for a while. Those with a way out come first.
    pub stalls: Vec<Notice>,
}

pub type Events = Arc<dyn Fn(Event) + Send + Sync>;
