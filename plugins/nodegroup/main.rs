//! `kubectl nodegroup`: lists, drains, resizes and deletes groups of nodes.

mod args;
mod commands;
mod drain;
#[cfg(test)]
mod fixtures;
mod groups;
mod survey;
mod world;

use std::process::ExitCode;

use args::{Args, Command};

fn main() -> ExitCode {
    teardown::cli::main(async |args: &Args, session| match &args.command {
        Command::List(list) => list.run(&args.finding, session).await,
        Command::Describe(describe) => describe.run(&args.finding, session).await,
        Command::Drain(drain) => drain.run(&args.finding, session).await,
    })
}
