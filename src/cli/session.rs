//! One invocation: its connection, its deadline, and the one document that it prints.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;
use tokio_util::task::AbortOnDropHandle;

use super::{CommonFlags, Plugin, signals};
use crate::cluster::config::Config;
use crate::cluster::{ClientEvents, Cluster};
use crate::error::{Exit, Notice};
use crate::kubectl;
use crate::plan::Table;
use crate::run::{Events, Report, Stop, StopCause};
use crate::ui::Ui;

pub struct Session {
    /// A plugin may adjust them before it connects.
    pub flags: CommonFlags,
    pub(super) plugin: &'static str,
    pub(super) idle_limit: Duration,
    pub(super) ui: Arc<Ui>,
    pub(super) stop: Stop,
    pub(super) report: Report,
    /// A listing was printed in place of the report.
    listed: bool,
    started: Instant,
    timer: Option<AbortOnDropHandle<()>>,
}

/// The result of a command that only reads.
pub struct Listing<Item> {
    /// For `-o json`. Each has a `name`.
    pub items: Vec<Item>,
    pub tables: Vec<Table>,
    pub warnings: Vec<Notice>,
    pub when_empty: String,
}

impl Session {
    pub(super) fn new<Args: Plugin>(flags: &CommonFlags) -> Self {
        Self {
            flags: flags.clone(),
            plugin: Args::NAME,
            idle_limit: Args::IDLE_LIMIT,
            ui: Ui::new(flags.output, flags.verbose.is_some_and(|level| level > 0)).into(),
            stop: Stop::default(),
            report: Report::default(),
            listed: false,
            started: Instant::now(),
            timer: None,
        }
    }

    pub(super) fn begin(&mut self) -> Result<()> {
        self.start_timer();
        Ok(signals::listen(self.stop.clone())?)
    }

    fn start_timer(&mut self) {
        let (stop, spent) = (self.stop.clone(), self.started.elapsed());
        self.timer = self.flags.timeout.filter(|limit| !limit.is_zero()).map(|limit| {
            AbortOnDropHandle::new(tokio::spawn(async move {
                tokio::time::sleep(limit.saturating_sub(spent)).await;
                stop.request(StopCause::Timeout(limit));
            }))
        });
    }

    /// The time that a person takes to answer does not count towards `--timeout`.
    pub(super) async fn ask(&mut self, prompt: &str) -> Result<String> {
        self.timer = None;
        let asked = Instant::now();
        let answer = self
            .stop
            .unless_stopped(self.ui.ask(prompt))
            .await
            .inspect_err(|_| self.ui.say(""))??;
        self.started += asked.elapsed();
        self.start_timer();
        Ok(answer)
    }

    pub(super) fn events(&self) -> Events {
        let ui = self.ui.clone();
        Arc::new(move |event| ui.event(event))
    }

    /// For the clients of other servers, such as a cloud's.
    pub fn client_events(&self) -> ClientEvents {
        let ui = self.ui.clone();
        Arc::new(move |event| ui.client_event(event))
    }

    /// Runs work that changes nothing, until a signal or a deadline.
    pub async fn read<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let limit = if self.flags.timeout.is_some() { Duration::MAX } else { self.idle_limit };
        let finished = self.stop.unless_stopped(tokio::time::timeout(limit, work)).await?;
        finished.unwrap_or_else(|_| Err(Notice::new(StopCause::Idle(limit).message()).into()))
    }

    /// Connects to the cluster that the flags select.
    pub async fn connect(&mut self) -> Result<Cluster> {
        let config = Config::load(&self.flags.connection)?;
        self.report.context = config.context.clone().unwrap_or_default();
        self.report.server.clone_from(&config.server);
        kubectl::aim_at(&config.kubectl_flags);
        self.connect_to(config).await
    }

    /// Connects to a further cluster.
    pub async fn connect_to(&self, config: Config) -> Result<Cluster> {
        let (os, architecture) = (std::env::consts::OS, std::env::consts::ARCH);
        let agent =
            format!("kubectl-{}/{} ({os}/{architecture})", self.plugin, env!("CARGO_PKG_VERSION"));

        self.read(Cluster::connect(
            config,
            &agent,
            self.flags.concurrency.into(),
            self.client_events(),
        ))
        .await
    }

    pub fn list<Item: Serialize>(&mut self, listing: Listing<Item>) -> Result<()> {
        #[derive(Serialize)]
        struct Document<Item> {
            items: Vec<Item>,
            warnings: Vec<Notice>,
        }
        self.listed = true;
        listing.warnings.iter().for_each(|warning| self.ui.warn(warning));
        if listing.items.is_empty() {
            self.ui.say(&listing.when_empty);
        }
        if self.ui.format().is_document() {
            self.ui.document(&Document { items: listing.items, warnings: self.ui.warnings() })
        } else {
            self.ui.tables(&listing.tables)
        }
    }

    pub(super) fn end(mut self, result: Result<()>) -> Exit {
        self.report.warnings = self.ui.warnings();
        self.report.error = result.as_ref().err().map(Notice::of);
        let printed = if self.listed { Ok(()) } else { self.ui.document(&self.report) };
        match result.and(printed) {
            Ok(()) => Exit::Done,
            Err(error) => {
                self.ui.error(&Notice::of(&error));
                Exit::of(&error)
            }
        }
    }
}
