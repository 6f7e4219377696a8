//! The state of every step during a run, from which progress and the report are drawn.

use std::collections::HashMap;
use std::time::Duration;

use itertools::Itertools;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::context::EXPLAIN_EVERY;
use super::{Event, Events, Outcome, Plan, RunProgress, Step, StepReport, StepResult};
use crate::cluster::{ApiError, Query};
use crate::error::Notice;

use crate::plan::{Subject, Verb};

pub struct Board {
    state: Mutex<State>,
    events: Events,
    dry_run: bool,
}

struct State {
    /// The plan's steps by their ids, then those that rules add.
    rows: Vec<Row>,
    issued: HashMap<(Verb, Subject), usize>,
    last_progress: Instant,
}

struct Row {
    report: StepReport,
    hidden: bool,
    running_since: Option<Instant>,
    asking_since: Option<Instant>,
    /// The first list that it is waiting for.
    reading: Option<String>,
    stalls: Vec<Notice>,
    status: Vec<String>,
}

impl Row {
    fn new(step: &Step) -> Self {
        let report = StepReport::planned(step);
        Self {
            report,
            hidden: step.is_hidden(),
            running_since: None,
            asking_since: None,
            reading: None,
            stalls: vec![],
            status: vec![],
        }
    }
}

impl Board {
    pub fn new(plan: &Plan, events: Events, dry_run: bool) -> Self {
        let forecasts = plan.graph().filter(|(_, step)| step.is_forecast());
        let state = State {
            rows: plan.graph().map(|(_, step)| Row::new(step)).collect(),
            issued: forecasts.map(|(id, step)| ((step.verb, step.subject.clone()), id.0)).collect(),
            last_progress: Instant::now(),
        };
        Self { state: state.into(), events, dry_run }
    }

    /// A step that was forecast, or is tried again, keeps its row.
    pub fn row_for(&self, step: &Step) -> usize {
        let State { rows, issued, .. } = &mut *self.state.lock();
        *issued.entry((step.verb, step.subject.clone())).or_insert_with(|| {
            rows.push(Row::new(step));
            rows.len() - 1
        })
    }

    pub fn start(&self, row: usize) {
        let row = &mut self.state.lock().rows[row];
        (row.running_since, row.report.result, row.report.left) =
            (Some(Instant::now()), StepResult::Planned, true);
    }

    pub fn end(&self, row: usize, result: &anyhow::Result<Outcome>) {
        let stalls = std::mem::take(&mut self.state.lock().rows[row].stalls);
        match result {
            Ok(Outcome::Done) => self.settle(row, StepResult::Done, Vec::new(), false),
            Ok(Outcome::Spared(reason) | Outcome::Needless(reason)) => {
                self.settle(row, StepResult::Skipped, vec![Notice::new(reason)], false)
            }
            Ok(Outcome::Deferred(reason)) => {
                self.settle(row, StepResult::Planned, vec![Notice::new(reason)], true)
            }
            Err(error) if !matches!(error.downcast_ref(), Some(ApiError::Stopped)) => {
                self.settle(row, StepResult::Failed, vec![Notice::of(error)], true);
            }
            // Stopped: a step that was waiting has failed, and one that was queued never began.
            Err(_) if stalls.is_empty() => self.skip(row, None, true),
            Err(_) => self.settle(row, StepResult::Failed, stalls, true),
        }
    }

    /// Does nothing to a step that has ended.
    pub fn skip(&self, row: usize, cause: Option<Notice>, left: bool) {
        if self.state.lock().rows[row].report.result == StepResult::Planned {
            self.settle(row, StepResult::Skipped, cause.into_iter().collect(), left);
        }
    }

    fn settle(&self, row: usize, result: StepResult, causes: Vec<Notice>, left: bool) {
        let mut state = self.state.lock();
        // A lock that is taken again and again gets no work done.
        let is_bookkeeping =
            [Verb::WRITE_JOURNAL, Verb::REMOVE_JOURNAL].contains(&state.rows[row].report.action);
        if result == StepResult::Done && !is_bookkeeping {
            state.last_progress = Instant::now();
        }
        let row = &mut state.rows[row];
        if self.dry_run && result == StepResult::Done {
            // The server accepted it, and did nothing.
            (row.running_since, row.report.left) = (None, false);
            return;
        }
        (row.running_since, row.report.result, row.report.causes, row.report.left) =
            (None, result, causes, left);
        if !row.hidden && result != StepResult::Planned {
            (self.events)(Event::Finished(row.report.clone()));
        }
    }

    pub fn set_asking(&self, row: usize, asking: bool) {
        self.state.lock().rows[row].asking_since = if asking { Some(Instant::now()) } else { None };
    }

    pub fn set_reading(&self, row: usize, query: Option<&Query>) {
        self.state.lock().rows[row].reading = query.map(Query::to_string);
    }

    pub fn set_stalls(&self, row: usize, stalls: Vec<Notice>) {
        self.state.lock().rows[row].stalls = stalls;
    }

    pub fn set_status(&self, row: usize, status: Vec<String>) {
        self.state.lock().rows[row].status = status;
    }

    pub fn progressed(&self) {
        self.state.lock().last_progress = Instant::now();
    }

    pub fn idle_for(&self) -> Duration {
        self.state.lock().last_progress.elapsed()
    }

    pub fn progress(&self) -> RunProgress {
        let state = self.state.lock();
        let visible = || state.rows.iter().filter(|row| !row.hidden);
        let running = || visible().filter(|row| row.running_since.is_some());
        let long =
            |since: Option<Instant>| since.is_some_and(|since| since.elapsed() >= EXPLAIN_EVERY);
        let unanswered = running().filter(|row| long(row.asking_since)).map(|row| {
            Notice::new(format!(
                "the request to {} {} has not gone through yet",
                row.report.action.0, row.report.subject
            ))
        });
        let stalls = running().filter(|row| long(row.running_since)).flat_map(|row| {
            let unlisted = row
                .reading
                .iter()
                .map(|query| Notice::new(format!("the server has not listed {query} yet")));
            row.stalls.iter().cloned().chain(unlisted)
        });
        RunProgress {
            ended: visible().filter(|row| row.report.result != StepResult::Planned).count(),
            total: visible().count(),
            status: running().flat_map(|row| row.status.iter().cloned()).collect(),
            stalls: stalls
                .chain(unanswered)
                .unique()
                .sorted_by_key(|stall| stall.hint.is_empty())
                .collect(),
        }
    }

    /// The final account. What has not ended by now never will.
    pub fn close(&self) -> Vec<StepReport> {
        let rows = std::mem::take(&mut self.state.lock().rows);
        let closed = rows.into_iter().filter(|row| !row.hidden).map(
            |Row { mut report, asking_since, .. }| {
                if report.result == StepResult::Planned && report.left {
                    report.result = if asking_since.is_some() {
                        StepResult::Failed
                    } else {
                        StepResult::Skipped
                    };
                }
                if asking_since.is_some() {
                    report.causes = vec![Notice::new(
                        "its request was not answered, and may have been applied",
                    )];
                }
                report
            },
        );
        closed.collect()
    }
}
