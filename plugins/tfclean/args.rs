//! The command line.

use clap::builder::NonEmptyStringValueParser;
use kube::core::Selector;
use teardown::cli::{BackupFlags, ChangeFlags, CommonFlags, Plugin, ScopeFlags};
use teardown::object::selector;

/// Free what TensorFlow and other training jobs leave behind.
///
/// Examples:
///   kubectl tfclean list -A            # what is there, and what it holds
///   kubectl tfclean -n ml --dry-run    # the plan alone
///   kubectl tfclean mnist -n ml        # take one cluster down
#[derive(clap::Parser)]
#[command(name = "kubectl-tfclean", bin_name = "kubectl tfclean", version, verbatim_doc_comment)]
pub struct Args {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten, next_help_heading = "Selecting")]
    pub scope: ScopeFlags,
    #[command(flatten, next_help_heading = "Selecting")]
    pub selection: Selection,
    #[command(flatten)]
    pub change: ChangeFlags,
    #[command(flatten)]
    pub backup: BackupFlags,
    #[command(flatten)]
    pub common: CommonFlags,
}

impl Plugin for Args {
    const NAME: &str = "tfclean";

    fn common(&self) -> &CommonFlags {
        &self.common
    }
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the training workloads and what they hold
    List,
}

#[derive(clap::Args, Default)]
pub struct Selection {
    /// Clusters to take down, as `list` names them
    #[arg(value_name = "NAME", value_parser = NonEmptyStringValueParser::new(), conflicts_with = "prefix")]
    pub names: Vec<String>,
    /// Only tasks whose labels, or whose pods' labels, match
    #[arg(short = 'l', long, global = true, value_parser = selector::parse)]
    pub selector: Option<Selector>,
    /// Select Services, controllers and bare pods by how their names start, instead of by evidence
    #[arg(long, global = true, value_parser = NonEmptyStringValueParser::new())]
    pub prefix: Option<String>,
    /// Take down every classic cluster that is found, though it may still be training
    #[arg(long)]
    pub running: bool,
    /// A NAME that matches nothing is not an error
    #[arg(long)]
    pub ignore_not_found: bool,
}
