//! What an action may use while it runs.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::join_all;
use tokio::sync::SemaphorePermit;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{Event, Outcome, Run, Step, StopCause};
use crate::backup::Backup;
use crate::cluster::{ApiError, Cluster, Informer, Mode, Query};
use crate::error::Notice;
use crate::inventory::LiveOwners;
use crate::plan::{Effect, Subject, Work};
use crate::text;

/// How long a wait may last before it is explained, and how often the explanation is renewed.
pub const EXPLAIN_EVERY: Duration = Duration::from_secs(3);

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

pub struct Context {
    pub(super) run: Arc<Run>,
    row: usize,
    subject: Subject,
    effect: Effect,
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
        let effect = step.effect();
        let cluster = run.cluster.handle(mode(effect, run.dry_run), stop.clone());
        let context =
            Self { run: run.clone(), row, subject: step.subject.clone(), effect, cluster, stop };
        run.board.start(row);
        let result = context.work(step).await;
        run.board.end(row, &result);
        result
    }

    /// What a dry run does with a step is decided here, whatever its action would like.
    async fn work(&self, step: &Step) -> Result<Outcome> {
        let action = match &step.work {
            Work::Action(action) => action,
            Work::Join => return Ok(Outcome::Done),
            Work::Spare(reason) => return Ok(Outcome::Spared((*reason).into())),
        };
        if !self.run.dry_run {
            return match &step.precondition {
                Some(precondition) if !(precondition.holds)() => {
                    Ok(Outcome::Spared(precondition.otherwise.into()))
                }
                _ => action.perform(self).await,
            };
        }
        if self.effect == Effect::WritesElsewhere {
            self.warn(Notice::new(
                "only an API server has a dry run, so other calls were not tried",
            ));
        }
        if self.effect != Effect::Writes || step.needs_real_run {
            return Ok(Outcome::Done);
        }
        Ok(match action.perform(self).await? {
            // A real run would wait and try again, so this is no fault of the plan.
            Outcome::Deferred(_) => Outcome::Done,
            outcome => outcome,
        })
    }

    /// Runs what depends on a write having really happened, which in a dry run none has.
    pub async fn await_effect(&self, wait: impl Future<Output = Result<()>>) -> Result<()> {
        if self.run.dry_run { Ok(()) } else { wait.await }
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        self.run.dry_run
    }

    /// Runs a step that the plan could not list, through the same backup and report.
    pub async fn issue(&self, step: Step) -> Result<Outcome> {
        ensure!(self.effect == Effect::Issues, "the step for {} may issue no others", self.subject);
        let row = self.run.board.row_for(&step);
        let saved = self.run.backup.save(&self.cluster, step.saves()).await;
        if let Err(error) = saved {
            let failed = Err(error);
            self.run.board.end(row, &failed);
            return failed;
        }
        Self::perform(&self.run, row, &step, self.stop.clone()).await
    }

    /// Issues them all at once, and fails if one does. That one's own row tells why.
    pub async fn issue_all(&self, steps: Vec<Step>) -> Result<()> {
        let results = join_all(steps.iter().map(|step| self.issue(step.clone()))).await;
        let failed = steps.iter().zip(results).filter(|(_, result)| result.is_err());
        let failed = text::some_of(failed.map(|(step, _)| step));
        ensure!(failed.is_empty(), "could not {failed}");
        Ok(())
    }

    /// It allows what the step's [`Effect`] does, and sends nothing once the run has stopped.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// A further cluster, under the same limits as [`Self::cluster`].
    pub fn other_cluster(&self, cluster: &Cluster) -> Cluster {
        cluster.handle(mode(self.effect, self.run.dry_run), self.stop.clone())
    }

    pub fn backup(&self) -> &Backup {
        &self.run.backup
    }

    pub(super) fn owners(&self) -> &LiveOwners {
        &self.run.owners
    }

    /// A shared watch, once it has been listed.
    pub async fn informer(&self, query: &Query) -> Result<Arc<Informer>> {
        let informer = self.run.informers.informer(query);
        if !informer.is_listed() {
            self.run.board.set_reading(self.row, Some(query));
            let listed = self.wait(informer.listed()).await;
            self.run.board.set_reading(self.row, None);
            listed??;
        }
        Ok(informer)
    }

    /// [Awaits an effect](Self::await_effect): until `holds` of an informer. `stall` explains a wait that lasts.
    pub async fn until(
        &self,
        query: &Query,
        stall: &Notice,
        holds: impl Fn(&Informer) -> bool,
    ) -> Result<()> {
        self.await_effect(async {
            // Only memory is polled. Were each waiter woken by each change, the cost would be their product.
            let (informer, mut pause) = (self.informer(query).await?, FIRST_PAUSE);
            while !holds(&informer) {
                self.stalled(vec![informer.trouble().unwrap_or_else(|| stall.clone())]);
                self.sleep(pause).await?;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
            Ok(())
        })
        .await
    }

    /// A turn to write. Judge after getting it, so that the verdict is fresh; drop it before waiting.
    pub async fn slot(&self) -> Result<Slot<'_>> {
        let permit = self.wait(self.run.slots.acquire()).await??;
        self.run.board.set_asking(self.row, true);
        Ok(Slot { context: self, _permit: permit })
    }

    /// Waits for `event`, or fails when the run stops. The report then gives the last [stall](Self::stalled).
    pub async fn wait<T>(&self, event: impl Future<Output = T>) -> Result<T> {
        match self.stop.run_until_cancelled(event).await {
            Some(happened) if !self.stop.is_cancelled() => Ok(happened),
            _ => Err(ApiError::Stopped.into()),
        }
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

    /// For a clean-up step: why the run has stopped, if it has.
    pub fn stop_cause(&self) -> Option<StopCause> {
        self.run.stop.cause()
    }

    pub fn subject(&self) -> &Subject {
        &self.subject
    }
}

fn mode(effect: Effect, dry_run: bool) -> Mode {
    match effect {
        Effect::Reads | Effect::Issues => Mode::ReadOnly,
        Effect::Writes | Effect::WritesElsewhere if dry_run => Mode::DryRun,
        Effect::Writes | Effect::WritesElsewhere => Mode::Write,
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
