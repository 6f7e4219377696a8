//! The flow of every command that changes something: plan, show, ask, run, report.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::try_join;

use super::backup::{optional_reads, unreadable};
use super::{BackupFlags, ChangeFlags, DryRun, Session};
use crate::backup::{Backup, ClusterId};
use crate::cluster::{ApiError, Cluster};
use crate::error::{Exit, Notice};
use crate::kubectl::Kubectl;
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
        let mut backup = backup.map(|flags| flags.check(self.plugin)).transpose()?.flatten();
        let is_backed_up = backup.is_some() && !self.report.dry_run;
        let identify =
            async { Ok(if is_backed_up { Some(ClusterId::of(cluster).await) } else { None }) };
        let prepared = try_join(prepare(cluster, backup.is_some(), &planner), identify);
        let (mut plan, cluster_id) = self.read(prepared).await?;
        let may_run = is_backed_up && plan.blockers.is_empty();
        let new_key = backup.as_mut().filter(|_| may_run).and_then(|backup| backup.make_key(&plan));
        plan.warnings.extend(backup.as_ref().and_then(|backup| backup.warning(&plan)));
        let backup = backup.zip(cluster_id);
        self.ui.plan(&plan, &self.place(), asks && ui::can_ask())?;
        self.admit(&plan)?;
        new_key.iter().for_each(|note| self.ui.say(note));
        let verdict = plan.shortfall.clone().map_or(Ok(()), |shortfall| Err(shortfall.into()));
        if plan.steps().next().is_none() {
            verdict?;
            if let Some((backup, cluster_id)) = backup {
                backup.close_earlier(&plan, &cluster_id);
            }
            self.ui.note(&plan.when_empty.unwrap_or_else(|| Notice::new("Nothing to do.")));
            return Ok(());
        }
        if flags.dry_run == DryRun::Client {
            self.ui.say("Dry run: nothing was changed.");
            return verdict;
        }
        let backup =
            backup.map(|(backup, cluster_id)| backup.open(&plan, cluster_id)).transpose()?;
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
                let fresh = self.read(prepare(cluster, false, &planner)).await?;
                let confirmed = std::mem::replace(&mut plan, fresh);
                plan.limit_to(&confirmed);
                self.admit(&plan)?;
            }
            self.run(cluster, &plan, backup.unwrap_or_default().into(), locks.clone()).await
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
        let restore = backup.folder().filter(|_| backup.has_saved());
        let restore =
            restore.map(|folder| Kubectl::new([self.plugin, "restore", &folder.to_string_lossy()]));
        self.ui.summary(&self.report, restore.as_ref());

        let left = self.report.steps.iter().filter(|step| step.left).count();
        let last_word = if left == 0 { &plan.when_done } else { &plan.when_left };
        last_word.iter().filter(|_| !dry_run).for_each(|note| self.ui.note(note));
        if left == 0 {
            backup.close();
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
    is_backed_up: bool,
    planner: &impl AsyncFn() -> Result<Plan>,
) -> Result<Plan> {
    let mut plan = planner().await?;
    plan.check_order()?;
    let reads = if is_backed_up { optional_reads(&plan) } else { Vec::new() };
    let rights = plan.rights().into_iter().chain(reads.into_iter().map(|(right, _)| right));
    match cluster.denied(rights.collect()).await {
        Ok(denied) => {
            plan.deny(&denied);
            if is_backed_up {
                plan.warnings.extend(unreadable(&plan, &denied));
            }
        }
        Err(error @ ApiError::Refused(_)) if !error.may_have_applied() => {
            plan.warnings
                .push(Notice::new(format!("your rights could not be checked in advance: {error}")));
        }
        Err(error) => return Err(anyhow::Error::from(error).context("cannot check your rights")),
    }
    Ok(plan)
}
