//! The flow of every command that changes something: plan, show, ask, run, report.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::core::v1::Secret;

use super::{BackupFlags, ChangeFlags, DryRun, Session};
use crate::cluster::{ApiError, Cluster};
use crate::error::{Exit, Notice};
use crate::plan::Plan;
use crate::run::backup::Backup;
use crate::run::{self, StepResult};
use crate::{text, ui};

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
        if plan.steps().next().is_none() {
            self.ui.note(&plan.when_empty.unwrap_or_else(|| Notice::new("Nothing to do.")));
            return Ok(());
        }
        if flags.dry_run == DryRun::Client {
            self.ui.say("Dry run: nothing was changed.");
            return Ok(());
        }
        let backup = backup
            .filter(|_| !self.report.dry_run)
            .map(|flags| flags.open(self.plugin))
            .transpose()?;
        if asks && plan.steps().any(|step| step.verb.changes_something()) {
            self.confirm(&plan).await?;
            // A person may take minutes, so every guard judges again.
            let confirmed =
                std::mem::replace(&mut plan, self.read(prepare(cluster, None, &planner)).await?);
            plan.limit_to(&confirmed);
            self.admit(&plan)?;
        }
        self.run(cluster, &plan, backup.unwrap_or_default().into()).await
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

    async fn run(&mut self, cluster: &Cluster, plan: &Plan, backup: Arc<Backup>) -> Result<()> {
        let rehearsal = self.report.dry_run;
        let options = run::Options {
            concurrency: self.flags.concurrency.into(),
            idle_limit: self.flags.timeout.is_none().then_some(self.idle_limit),
            rehearsal,
        };
        self.report.steps =
            run::execute(plan, cluster, backup.clone(), options, &self.stop, self.events()).await?;
        let done = self.report.steps.iter().filter(|step| step.result == StepResult::Done);
        self.report.freed = done.map(|step| &step.frees).sum();
        self.report.backup = backup.folder().map(Into::into);
        let connection = self
            .flags
            .connection
            .for_kubectl(cluster.config().context.as_deref(), &self.report.server);
        self.ui.summary(&self.report, &backup.restore_commands(&connection));

        let left = self.report.steps.iter().filter(|step| step.left).count();
        if left == 0 {
            if rehearsal {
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
            .hint(if rehearsal { "" } else { "the same command carries on from here" })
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
        let saves = plan.steps().flat_map(|step| step.action.saves());
        let secrets = saves
            .filter(|(_, object)| object.is::<Secret>())
            .unique_by(|(_, object)| object.uid().clone())
            .count();
        let warning =
            Notice::new(format!("the backup leaves out {}", text::count(secrets, "Secret")));
        plan.warnings
            .extend((secrets > 0).then(|| warning.hint("pass --backup-secrets to include them")));
    }
    Ok(plan)
}
