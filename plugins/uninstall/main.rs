//! `kubectl uninstall`: removes an add-on completely, and nothing else.
//!
//! Each folder uses only those after it:
//!
//! ```text
//! args → commands → plan → node_cleanup → actions → survey → model
//! ```

mod actions;
mod args;
mod commands;
#[cfg(test)]
mod fixtures;
mod model;
mod node_cleanup;
mod plan;
mod survey;

use std::process::ExitCode;

use args::{Args, Command};
use commands::{doctor, leftovers, list, uninstall};

fn main() -> ExitCode {
    teardown::cli::main(async |args: &Args, session| {
        args.check()?;
        match &args.command {
            Some(Command::List) => list::run(session, &args.scope).await,
            Some(Command::Doctor(flags)) if flags.fix => {
                doctor::fix(session, &flags.options(&args.scope), &flags.change, &flags.backup)
                    .await
            }
            Some(Command::Doctor(flags)) => {
                doctor::report(session, &flags.options(&args.scope)).await
            }
            Some(Command::Leftovers) => {
                leftovers::run(session, args.scope.namespace.as_deref()).await
            }
            Some(Command::Restore(flags)) => session.restore(flags, |_| None).await,
            None => {
                let (selection, options) = (args.selection(), args.options());
                uninstall::run(session, &selection, &options, &args.change, &args.backup).await
            }
        }
    })
}
