//! `kubectl nodegroup`: lists, drains, resizes and deletes groups of nodes.

mod args;
mod commands;
mod drain;
mod eksctl;
mod finder;
#[cfg(test)]
mod fixtures;
mod groups;
mod journal;
mod machines;
mod providers;
mod survey;
mod world;

use std::process::ExitCode;

use args::{Args, Command};

fn main() -> ExitCode {
    teardown::cli::main(async |args: &Args, session| match &args.command {
        Command::List(list) => list.run(&args.finding, session).await,
        Command::Describe(describe) => describe.run(&args.finding, session).await,
        Command::Drain(drain) => drain.run(&args.finding, session).await,
        Command::Delete(delete) => delete.run(&args.finding, session).await,
        Command::Scale(scale) => scale.run(&args.finding, session).await,
        Command::RemoveNode(remove) => remove.run(&args.finding, session).await,
    })
}
