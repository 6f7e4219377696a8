//! The one executor: it starts every step whose predecessors are done, and reports through events.

mod action;
pub mod actions;

mod board;
mod context;
mod event;
pub mod journal;
mod lock;
mod report;
mod schedule;
mod stop;
pub mod stuck;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{MissedTickBehavior, interval, sleep};
use tokio_util::sync::CancellationToken;

pub use self::action::{Action, Outcome, Plan, Step};
use self::board::Board;
pub use self::context::{Context, EXPLAIN_EVERY, Slot};
pub use self::event::{Event, Events, RunProgress};
pub(crate) use self::lock::Locks;
pub use self::lock::{Outwait, Turn};
pub use self::report::{Report, StepReport, StepResult};
use self::schedule::{Ended, Next, Schedule};
pub use self::stop::{Stop, StopCause};
use crate::backup::Backup;
use crate::cluster::{Cluster, Informers};
use crate::error::Notice;
use crate::inventory::LiveOwners;
use crate::object::{Object, Uid};
use crate::plan::{Start, StepId};

/// After a stop, how long requests in flight may take.
const IN_FLIGHT_GRACE: Duration = Duration::from_secs(5);
/// After a stop, how long the clean-up steps may take.
const CLEAN_UP_GRACE: Duration = Duration::from_secs(45);

pub struct Options {
    pub concurrency: usize,
    /// Stop after this long with no progress.
    pub idle_limit: Option<Duration>,
    /// `--dry-run=server`.
    pub dry_run: bool,
}

/// What all the steps of a run share.
struct Run {
    cluster: Cluster,
    informers: Informers,
    owners: LiveOwners,
    locks: Arc<Locks>,
    /// Objects as our own edits left them, which spares their deletes a conflict.
    edited: Mutex<HashMap<Uid, Arc<Object>>>,
    backup: Arc<Backup>,
    board: Board,
    slots: Semaphore,
    dry_run: bool,
    stop: Stop,
    events: Events,
}

impl Run {
    fn note_edit(&self, edited: Object) {
        if !self.dry_run {
            self.edited.lock().insert(edited.uid().clone(), edited.into());
        }
    }
}

/// Backs up, then runs the plan. An error means that nothing was changed.
pub(crate) async fn execute(
    plan: &Plan,
    cluster: &Cluster,
    backup: Arc<Backup>,
    locks: Arc<Locks>,
    options: Options,
    stop: &Stop,
    events: Events,
) -> anyhow::Result<Vec<StepReport>> {
    let run = Arc::new(Run {
        cluster: cluster.clone(),
        informers: Informers::new(cluster.clone()),
        owners: LiveOwners::default(),
        locks,
        edited: Mutex::default(),
        backup,
        board: Board::new(plan, events.clone(), options.dry_run),
        slots: Semaphore::new(options.concurrency),
        dry_run: options.dry_run,
        stop: stop.clone(),
        events,
    });
    // The watches get ready while the backup is written.
    for query in plan.steps().filter_map(Step::action).flat_map(|action| action.watches()) {
        run.informers.informer(&query);
    }
    let saves = plan.steps().flat_map(Step::saves).collect();
    stop.unless_stopped(run.backup.save(cluster, saves)).await??;

    let clean_up = CancellationToken::new();
    tokio::select! {
        () = run_steps(&run, plan, stop, &clean_up) => {}
        () = supervise(&run, options.idle_limit, stop) => {}
        () = wind_down(stop, &clean_up) => {}
        () = stop.aborted() => {}
    }
    Ok(run.board.close())
}

async fn run_steps(run: &Arc<Run>, plan: &Plan, stop: &Stop, clean_up: &CancellationToken) {
    let perform = async |id: StepId| {
        let step = plan.step(id);
        let is_clean_up = matches!(step.start, Start::Always | Start::OnFailure);
        let token = if is_clean_up { clean_up.clone() } else { stop.token() };
        let overdue = async {
            token.cancelled().await;
            sleep(IN_FLIGHT_GRACE).await;
        };
        let ended = tokio::select! {
            biased;
            () = std::future::ready(()), if token.is_cancelled() => Ended::Left,
            result = Context::perform(run, id.0, step, token.clone()) => match result {
                Ok(Outcome::Done | Outcome::Needless(_)) => Ended::Done,
                Ok(Outcome::Spared(_)) => Ended::Spared,
                Ok(Outcome::Deferred(_)) | Err(_) => Ended::Left,
            },
            () = overdue => Ended::Left,
        };
        (id, ended)
    };
    let mut schedule = Schedule::new(plan);
    let mut running = FuturesUnordered::new();
    loop {
        while let Some(next) = schedule.next() {
            match next {
                Next::Start(id) => running.push(perform(id)),
                // In a dry run rules issue nothing, so their forecasts are what there is to try.
                Next::Skip { step, because: None, .. }
                    if run.dry_run && plan.step(step).is_forecast() =>
                {
                    running.push(perform(step));
                }
                Next::Skip { step, because, left } => {
                    let cause = match (because, stop.cause()) {
                        (Some(first), None) => {
                            Some(Notice::new(format!("\"{}\" was not done", plan.step(first))))
                        }
                        _ => None,
                    };
                    run.board.skip(step.0, cause, left);
                }
            }
        }
        let Some((id, ended)) = running.next().await else { return };
        if !plan.step(id).is_forecast() {
            schedule.end(id, ended);
        }
    }
}

/// Reports progress and stops a run that is idle. It never returns.
async fn supervise(run: &Run, idle_limit: Option<Duration>, stop: &Stop) {
    let mut ticks = interval(Duration::from_millis(250));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        (run.events)(Event::Progress(run.board.progress()));
        if let Some(limit) = idle_limit.filter(|limit| run.board.idle_for() >= *limit) {
            stop.request(StopCause::Idle(limit));
        }
    }
}

/// Gives the clean-up steps their own deadline after a stop. It never returns.
async fn wind_down(stop: &Stop, clean_up: &CancellationToken) {
    stop.token().cancelled().await;
    sleep(CLEAN_UP_GRACE).await;
    clean_up.cancel();
    std::future::pending().await
}
