//! `kubectl tfclean`: frees what TensorFlow and other training jobs leave behind.

mod actions;
mod args;
mod classic;
#[cfg(test)]
mod fixtures;
mod jobs;
mod katib;
mod list;
mod plan;
mod planner;
mod snapshot;
mod survey;
mod target;
mod workloads;

use std::process::ExitCode;

use args::{Args, Command};
use jiff::Timestamp;
use teardown::cli::{ChangeFlags, DryRun};
use teardown::error::Notice;

fn main() -> ExitCode {
    teardown::cli::main(async |args: &Args, session| {
        args.logs()?;
        let cluster = session.connect().await?;
        let scope = args.scope.scope(&cluster)?;
        match &args.command {
            None => {
                let planner = async || {
                    let snapshot = survey::for_plan(&cluster, scope, args).await?;
                    plan::plan(&snapshot, args, Timestamp::now())
                };
                session.change(&cluster, &args.change, Some(&args.backup), planner).await
            }
            Some(Command::List) => {
                let snapshot = session.read(survey::workloads(&cluster, scope)).await?;
                session.list(list::list(&snapshot, &args.selection, Timestamp::now()))
            }
            Some(Command::Resume { experiment, change }) => {
                let no_namespace = || Notice::new("resume works in one namespace; pass -n").usage();
                let namespace = scope.ok_or_else(no_namespace)?;
                let planner = async || katib::resume(&cluster, namespace, experiment).await;
                session.change(&cluster, &either(&args.change, change), None, planner).await
            }
        }
    })
}

/// `--dry-run` and `--yes` count on both sides of a subcommand.
fn either(before: &ChangeFlags, after: &ChangeFlags) -> ChangeFlags {
    let dry_run = if after.dry_run == DryRun::None { before.dry_run } else { after.dry_run };
    ChangeFlags { dry_run, yes: before.yes || after.yes }
}
