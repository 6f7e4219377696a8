//! `kubectl tfclean`: frees what TensorFlow and other training jobs leave behind.

mod actions;
mod args;
mod commands;
#[cfg(test)]
mod fixtures;
mod model;
mod plan;
mod survey;

use std::process::ExitCode;

use args::{Args, Command};

fn main() -> ExitCode {
    teardown::cli::main(async |args: &Args, session| {
        let (scope, options) = (&args.scope, args.options()?);
        match &args.command {
            None => commands::clean(session, scope, &options, &args.change, &args.backup).await,
            Some(Command::List) => commands::list(session, scope, &options.selection).await,
            Some(Command::Resume { experiment, change }) => {
                commands::resume(session, scope, experiment, &args.change_with(change)).await
            }
            Some(Command::Restore(flags)) => {
                commands::restore(session, &args.restore_flags(flags)?).await
            }
        }
    })
}
