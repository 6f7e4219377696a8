//! From arguments to an exit code. A plugin's `main` calls [`main`] and hands the [`Session`] its planner.

mod backup;
mod change;
mod completion;
mod flags;
mod restore;
mod session;
mod signals;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use itertools::Itertools;

pub use self::backup::BackupFlags;
pub use self::flags::{ChangeFlags, CommonFlags, DryRun, ScopeFlags, duration, resource_name};
pub use self::restore::RestoreFlags;
pub use self::session::{Listing, Session};
use crate::error::{Exit, Notice};
use crate::run::Report;
use crate::ui::{Format, Ui};

/// Parsing objects is mostly allocating, and musl, which the Linux releases link, is slow at it.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A plugin's top-level arguments.
pub trait Plugin: clap::Parser {
    /// What follows `kubectl`.
    const NAME: &'static str;
    /// Without `--timeout`, a run ends after this long with no progress.
    const IDLE_LIMIT: Duration = Duration::from_secs(10 * 60);
    /// The command that lists names for tab completion. It should be quick.
    const LIST_FOR_COMPLETION: &'static [&'static str] = &["list"];

    fn common(&self) -> &CommonFlags;
}

pub fn main<Args: Plugin>(
    command: impl AsyncFnOnce(&Args, &mut Session) -> Result<()>,
) -> ExitCode {
    crate::cluster::install_default_provider();
    let mut parser =
        Args::command().subcommand(completion::install_command()).subcommand_negates_reqs(true);
    let mut words = std::env::args_os().skip(1);
    if words.next().is_some_and(|word| word == completion::REQUEST) {
        Ui::new(Format::Table, false)
            .lines(&completion::answer::<Args>(parser, words.collect()))
            .ok();
        return ExitCode::SUCCESS;
    }
    let exit =
        parser.try_get_matches_from_mut(std::env::args_os()).and_then(|matches| {
            match matches.subcommand() {
                Some((completion::INSTALL, arguments)) => {
                    Ok(install_completion(Args::NAME, arguments))
                }
                _ => Args::from_arg_matches(&matches).map(|args| run(&args, command)),
            }
        });
    ExitCode::from(exit.unwrap_or_else(|error| usage_error(&error)) as u8)
}

fn run<Args: Plugin>(
    args: &Args,
    command: impl AsyncFnOnce(&Args, &mut Session) -> Result<()>,
) -> Exit {
    let mut session = Session::new::<Args>(args.common());
    let result = block_on(async {
        session.begin()?;
        command(args, &mut session).await
    });
    session.end(result)
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    // A question that was interrupted still has a thread reading the terminal.
    runtime.shutdown_background();
    result
}

fn install_completion(plugin: &str, arguments: &clap::ArgMatches) -> Exit {
    let ui = Ui::new(Format::Table, false);
    match completion::install(plugin, arguments) {
        Ok(path) => {
            ui.say(&format!("Installed {}", path.display()));
            Exit::Done
        }
        Err(error) => {
            ui.error(&Notice::of(&error));
            Exit::Failed
        }
    }
}

fn usage_error(error: &clap::Error) -> Exit {
    error.print().ok();
    if !error.use_stderr() {
        return Exit::Done;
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
    Exit::Usage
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
