//! `kubectl nodegroup`: lists, drains, resizes, rolls and deletes groups of nodes.
//!
//! Each folder uses only those after it: args, commands, plan, actions, survey, providers, model.

mod actions;
mod args;
mod commands;
#[cfg(test)]
mod fixtures;
mod model;
mod plan;
mod providers;
mod survey;

use std::process::ExitCode;

use args::{Args, Command};
use commands::{check, delete, describe, drain, list, remove_node, roll, scale};

fn main() -> ExitCode {
    teardown::cli::main(async |args: &Args, session| {
        model::hint::carry(args.finding.words());
        let survey = args.finding.options();
        match &args.command {
            Command::List(names) => list::run(session, survey, names.selection()).await,
            Command::Describe(names) => describe::run(session, survey, names.selection()).await,
            Command::Check(args) => check::run(session, survey, args.command()).await,
            Command::Drain(args) => drain::run(session, survey, args.command()?).await,
            Command::Delete(args) => delete::run(session, survey, args.command()?).await,
            Command::Scale(args) => scale::run(session, survey, args.command()?).await,
            Command::RemoveNode(args) => remove_node::run(session, survey, args.command()).await,
            Command::Roll(args) => roll::run(session, survey, args.command()).await,
        }
    })
}
