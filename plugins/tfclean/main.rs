//! `kubectl tfclean`: frees what TensorFlow and other training jobs leave behind.

mod args;
mod classic;
mod list;
mod plan;
mod survey;

use std::process::ExitCode;

use args::{Args, Command};
use jiff::Timestamp;

fn main() -> ExitCode {
    teardown::cli::main(async |args: &Args, session| {
        let cluster = session.connect().await?;
        let scope = args.scope.scope(&cluster)?;
        let survey = async || survey::survey(&cluster, scope).await;
        match args.command {
            Some(Command::List) => {
                let snapshot = session.read(survey()).await?;
                session.list(list::list(&snapshot, &args.selection, Timestamp::now()))
            }
            None => {
                let planner =
                    async || plan::plan(&survey().await?, &args.selection, Timestamp::now());
                session.change(&cluster, &args.change, Some(&args.backup), planner).await
            }
        }
    })
}
