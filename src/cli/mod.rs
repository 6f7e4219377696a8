//! From arguments to an exit code. A plugin's `main` calls [`main`] and hands the [`Session`] its planner.

mod change;
mod flags;
mod session;
mod signals;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use itertools::Itertools;

pub use self::flags::{BackupFlags, ChangeFlags, CommonFlags, DryRun, ScopeFlags, duration};
pub use self::session::{Listing, Session};
use crate::error::{Exit, Notice};
use crate::run::Report;
use crate::ui::{Format, Ui};

/// A plugin's top-level arguments.
pub trait Plugin: clap::Parser {
    /// What follows `kubectl`.
    const NAME: &'static str;
    /// Without `--timeout`, a run ends after this long with no progress.
    const IDLE_LIMIT: Duration = Duration::from_secs(10 * 60);

    fn common(&self) -> &CommonFlags;
}

pub fn main<Args: Plugin>(
    command: impl AsyncFnOnce(&Args, &mut Session) -> Result<()>,
) -> ExitCode {
    let args = match Args::try_parse() {
        Ok(args) => args,
        Err(error) => return usage_error(&error),
    };
    crate::cluster::install_default_provider();
    let mut session = Session::new::<Args>(args.common());
    let result =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map(|runtime| {
            let result = runtime.block_on(async {
                session.begin()?;
                command(&args, &mut session).await
            });
            // A question that was interrupted still has a thread reading the terminal.
            runtime.shutdown_background();
            result
        });
    ExitCode::from(session.end(result.unwrap_or_else(|error| Err(error.into()))) as u8)
}

fn usage_error(error: &clap::Error) -> ExitCode {
    error.print().ok();
    if !error.use_stderr() {
        return ExitCode::SUCCESS;
    }
    let message = error
        .to_string()
        .lines()
        .next()
        .unwrap_or_default()
        .trim_start_matches("error: ")
        .to_owned();
    let report = Report { error: Some(Notice::new(message)), ..Report::default() };
    let words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    Ui::new(format_in(words), false).document(&report).ok();
    ExitCode::from(Exit::Usage as u8)
}

/// The format that a command line asks for, even though it does not parse.
fn format_in(words: impl Iterator<Item = String>) -> Format {
    let values = words.tuple_windows().filter_map(|(before, word)| match before.as_str() {
        "-o" | "--output" => Format::from_str(&word, false).ok(),
        _ => ["--output=", "-o=", "-o"]
            .iter()
            .find_map(|flag| Format::from_str(word.strip_prefix(flag)?, false).ok()),
    });
    values.last().unwrap_or_default()
}
