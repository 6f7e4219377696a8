//! The flow of every command that changes something: plan, show, ask, run, report.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::core::v1::Secret;

use super::{BackupFlags, ChangeFlags, DryRun, Session};
use crate::backup::Backup;
use crate::cluster::{ApiError, Cluster};
use crate::error::{Exit, Notice};
use crate::run::{self, Locks, Plan, Step, StepResult};
use crate::{text, ui};

/// A Lease that outlasts this expires by itself.
const UNLOCK_LIMIT: Duration = Duration::from_secs(5);

impl Session {
    /// `planner` surveys and plans. It may be called twice, and must change nothing.
    pub async fn change(
        &mut self,
        cluster: &Cluster,
        flags: &ChangeFlags,
        backup: Option<&BackupFlags>,
        planner: impl AsyncFn() -> Result<Plan>,
    ) -> Result<()> {
        self.report.dry_run = flags.dry_run != DryRun::None;
        let asks = !flags.yes && !self.report.dry_run;
        let mut plan = self.read(prepare(cluster, backup, &planner)).await?;
        self.ui.plan(&plan, &self.place(), asks && ui::can_ask())?;
        self.admit(&plan)?;
        let verdict = plan.shortfall.clone().map_or(Ok(()), |shortfall| Err(shortfall.into()));
        if plan.steps().next().is_none() {
            verdict?;
            self.ui.note(&plan.when_empty.unwrap_or_else(|| Notice::new("Nothing to do.")));
            return Ok(());
        }
        if flags.dry_run == DryRun::Client {
            self.ui.say("Dry run: nothing was changed.");
            return verdict;
        }
        let backup = match backup {
            Some(flags) if !self.report.dry_run => flags.open(self.plugin)?,
            _ => Backup::default(),
        };
        let asks = asks && plan.steps().any(Step::changes_something);
        if asks {
            self.confirm(&plan).await?;
        }
        let locks = Arc::new(Locks::new(cluster, self.stop.clone(), self.events()));
        let result = async {
            let wanted = if self.report.dry_run { Vec::new() } else { plan.all_locks() };
            let is_stale = self.read(locks.acquire(&wanted)).await?;
            // A person may take minutes, and so may another run, so every guard judges again.
            if asks || is_stale {
                let fresh = self.read(prepare(cluster, None, &planner)).await?;
                let confirmed = std::mem::replace(&mut plan, fresh);
                plan.limit_to(&confirmed);
                self.admit(&plan)?;
            }
            self.run(cluster, &plan, backup.into(), locks.clone()).await
        }
        .await;
        self.stop.unless_aborted(tokio::time::timeout(UNLOCK_LIMIT, locks.unlock())).await;
        result.and(verdict)
    }

    /// `context prod (https://…)`.
    fn place(&self) -> String {
        match self.report.context.as_str() {
            "" => format!("server {}", self.report.server),
            context => format!("context {context} ({})", self.report.server),
        }
    }

    fn admit(&mut self, plan: &Plan) -> Result<()> {
        self.report.describe(plan);
        plan.warnings.iter().for_each(|warning| self.ui.warn(warning));
        self.ui.blockers(&plan.blockers);
        match plan.blockers.len() {
            0 => Ok(()),
            count => {
                Err(refused(&format!("refused because of {}", text::count(count, "blocker")), ""))
            }
        }
    }

    async fn confirm(&mut self, plan: &Plan) -> Result<()> {
        if !ui::can_ask() {
            return Err(refused(
                "there is no terminal to confirm on",
                "pass --yes to run this plan, or --dry-run",
            ));
        }
        let context =
            if self.report.context.is_empty() { &self.report.server } else { &self.report.context }
                .clone();
        let name = plan.name_to_type(&context);
        let how = name.map_or("[y/N]".into(), |name| format!("Type \"{name}\" to go on"));
        let answer = self.ask(&format!("Run this plan on {}? {how}", self.place())).await?;
        let confirmed = match name {
            Some(name) => answer.trim() == name,
            None => ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()),
        };
        if confirmed { Ok(()) } else { Err(refused("not confirmed", "")) }
    }

    async fn run(
        &mut self,
        cluster: &Cluster,
        plan: &Plan,
        backup: Arc<Backup>,
        locks: Arc<Locks>,
    ) -> Result<()> {
        let dry_run = self.report.dry_run;
        let options = run::Options {
            concurrency: self.flags.concurrency.into(),
            idle_limit: if self.flags.timeout.is_some() { None } else { Some(self.idle_limit) },
            dry_run,
        };
        self.report.steps =
            run::execute(plan, cluster, backup.clone(), locks, options, &self.stop, self.events())
                .await?;
        let done = self.report.steps.iter().filter(|step| step.result == StepResult::Done);
        self.report.freed = done.map(|step| &step.frees).sum();
        self.report.backup = backup.folder().map(Into::into);

        self.ui.summary(&self.report, &backup.restore_commands());

        let left = self.report.steps.iter().filter(|step| step.left).count();
        if left == 0 {
            if dry_run {
                self.ui.say("Dry run: the server accepted every write, and nothing was changed.");
            }
            return Ok(());
        }
        let (cause, exit) = self
            .stop
            .cause()
            .map_or(("incomplete".into(), Exit::Failed), |cause| (cause.message(), cause.exit()));
        let message = format!(
            "{cause}, with {left} of {} left",
            text::count(self.report.steps.len(), "step")
        );
        Err(Notice::new(message)
            .hint(if dry_run { "" } else { "the same command carries on from here" })
            .exit(exit))
    }
}

fn refused(why: &str, hint: &str) -> anyhow::Error {
    Notice::new(format!("{why}; nothing was changed")).hint(hint).exit(Exit::Refused)
}

/// The plugin's plan, with the checks that all plans get.
async fn prepare(
    cluster: &Cluster,
    backup: Option<&BackupFlags>,
    planner: &impl AsyncFn() -> Result<Plan>,
) -> Result<Plan> {
    let mut plan = planner().await?;
    plan.check_order()?;
    match cluster.denied(plan.rights()).await {
        Ok(denied) => plan.deny(&denied),
        Err(error @ ApiError::Refused(_)) if !error.may_have_applied() => {
            plan.warnings
                .push(Notice::new(format!("your rights could not be checked in advance: {error}")));
        }
        Err(error) => return Err(anyhow::Error::from(error).context("cannot check your rights")),
    }
    if backup.is_some_and(|flags| !flags.no_backup && !flags.backup_secrets) {
        let saves = plan.steps().flat_map(Step::saves);
        let secrets = saves
            .filter(|(_, object)| object.is::<Secret>())
            .unique_by(|(_, object)| object.uid().clone())
            .count();
        if secrets > 0 {
            let warning = format!("the backup leaves out {}", text::count(secrets, "Secret"));
            plan.warnings.push(Notice::new(warning).hint("pass --backup-secrets to include them"));
        }
    }
    Ok(plan)
}
