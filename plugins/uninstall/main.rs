//! `kubectl uninstall`: removes an add-on completely, and nothing else.
//!
//! ```text
//! sources (what it declares) → survey (what is there) → planner and guards (pure) → actions
//! ```

mod actions;
mod args;
mod doctor;
mod guards;
mod journal;
mod list;
mod model;
mod node_cleanup;
mod planner;
mod recipes;
mod sources;
mod survey;

use std::process::ExitCode;

use args::{Args, Command};
use sources::Source;
use teardown::error::Notice;

fn main() -> ExitCode {
    teardown::cli::main(async |args: &Args, session| match &args.command {
        Some(_) if args.has_misplaced_flags() => {
            Err(Notice::new("list and doctor take no add-on, and their flags come after them")
                .usage())
        }
        Some(Command::List) => {
            let cluster = session.connect().await?;
            let listing = session.read(list::list(&cluster, &args.scope)).await?;
            session.list(listing)
        }
        Some(Command::Doctor(doctor)) => doctor::run(session, args, doctor).await,
        None => {
            let source = session.read(Source::load(&args.selection, &args.scope)).await?;
            let cluster = session.connect().await?;
            let planner = async || {
                planner::plan(
                    &survey::survey(&cluster, &source, &args.options).await?,
                    &args.options,
                )
            };
            session.change(&cluster, &args.change, Some(&args.backup), planner).await
        }
    })
}
