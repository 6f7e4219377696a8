//! What an action may use while it runs.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::SemaphorePermit;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::backup::Backup;
use super::lineage::Lineage;
use super::{Outcome, Run};
use crate::cluster::{ApiError, Cluster, Feed, Query};
use crate::error::Notice;
use crate::event::Event;
use crate::plan::{Step, Subject};

/// How long a wait may last before it is explained, and how often the explanation is renewed.
pub const EXPLAIN_EVERY: Duration = Duration::from_secs(3);

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

pub struct Context {
    pub(super) run: Arc<Run>,
    row: usize,
    subject: Subject,
    cluster: Cluster,
    stop: CancellationToken,
}

impl Context {
    /// Runs one step and records how it ended.
    pub(super) async fn perform(
        run: &Arc<Run>,
        row: usize,
        step: &Step,
        stop: CancellationToken,
    ) -> Result<Outcome> {
        let cluster = run.cluster.until(stop.clone());
        let context = Self { run: run.clone(), row, subject: step.subject.clone(), cluster, stop };
        run.board.start(row);
        let result = step.action.perform(&context).await;
        run.board.end(row, &result);
        result
    }

    /// Runs a step that the plan could not list, through the same backup and report.
    pub async fn run_step(&self, step: Step) -> Result<Outcome> {
        let row = self.run.board.row_for(&step);
        let saved = self.run.backup.save(&self.cluster, step.action.saves()).await;
        if let Err(error) = saved {
            let failed = Err(error);
            self.run.board.end(row, &failed);
            return failed;
        }
        Self::perform(&self.run, row, &step, self.stop.clone()).await
    }

    /// It refuses to send anything once the run has stopped.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// `--dry-run=server`: send each write as a dry run, and wait for nothing.
    pub fn is_rehearsal(&self) -> bool {
        self.run.rehearsal
    }

    pub fn backup(&self) -> &Backup {
        &self.run.backup
    }

    pub(super) fn lineage(&self) -> &Lineage {
        &self.run.lineage
    }

    /// A shared watch, once it has been listed.
    pub async fn feed(&self, query: &Query) -> Result<Arc<Feed>> {
        let feed = self.run.watches.feed(query);
        if !feed.is_listed() {
            self.run.board.set_reading(self.row, Some(query));
            let listed = self.wait(feed.listed()).await;
            self.run.board.set_reading(self.row, None);
            listed??;
        }
        Ok(feed)
    }

    /// Waits until `holds` of a feed. `stall` explains a wait that lasts.
    pub async fn until(
        &self,
        query: &Query,
        stall: &Notice,
        holds: impl Fn(&Feed) -> bool,
    ) -> Result<()> {
        if self.is_rehearsal() {
            return Ok(());
        }
        // Only memory is polled. Were each waiter woken by each change, the cost would be their product.
        let (feed, mut pause) = (self.feed(query).await?, FIRST_PAUSE);
        while !holds(&feed) {
            self.stalled(vec![feed.trouble().unwrap_or_else(|| stall.clone())]);
            self.sleep(pause).await?;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        Ok(())
    }

    /// A turn to write. Judge after getting it, so that the verdict is fresh; drop it before waiting.
    pub async fn slot(&self) -> Result<Slot<'_>> {
        let permit = self.wait(self.run.slots.acquire()).await??;
        self.run.board.set_asking(self.row, true);
        Ok(Slot { context: self, _permit: permit })
    }

    /// Waits for `event`, or fails when the run stops. The report then gives the last [stall](Self::stalled).
    pub async fn wait<T>(&self, event: impl Future<Output = T>) -> Result<T> {
        let happened = self.stop.run_until_cancelled(event).await;
        Ok(happened.filter(|_| !self.stop.is_cancelled()).ok_or(ApiError::Stopped)?)
    }

    pub async fn sleep(&self, duration: Duration) -> Result<()> {
        self.wait(sleep(duration)).await
    }

    /// Says what holds this step now, and the way out. Users see it once the wait has lasted a while.
    pub fn stalled(&self, causes: Vec<Notice>) {
        self.run.board.set_stalls(self.row, causes);
    }

    /// Lines for the live progress, such as one for each node.
    pub fn status(&self, lines: Vec<String>) {
        self.run.board.set_status(self.row, lines);
    }

    /// Something moved, so the run is not idle.
    pub fn progressed(&self) {
        self.run.board.progressed();
    }

    pub fn warn(&self, warning: Notice) {
        (self.run.events)(Event::Warning(warning));
    }

    pub fn subject(&self) -> &Subject {
        &self.subject
    }
}

pub struct Slot<'a> {
    context: &'a Context,
    _permit: SemaphorePermit<'a>,
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.context.run.board.set_asking(self.context.row, false);
    }
}
