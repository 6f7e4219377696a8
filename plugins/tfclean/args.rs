//! The command line.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use kube::core::{Selector, SelectorExt};
use teardown::cli::{BackupFlags, ChangeFlags, CommonFlags, Plugin, ScopeFlags, duration};
use teardown::error::Notice;
use teardown::object::{Labels, selector};

use crate::planner::belonging_parser;
use crate::target::{self, Target};

/// Free what TensorFlow and other training jobs leave behind.
///
/// Examples:
///   kubectl tfclean list -A                            # what is there, and what it holds
///   kubectl tfclean -n ml --dry-run                    # the plan alone
///   kubectl tfclean -A --older-than 1h                 # free what finished jobs still hold
///   kubectl tfclean -A --older-than 7d --delete-jobs   # delete the jobs too
///   kubectl tfclean tfjob/mnist --running              # stop and delete one job
///   kubectl tfclean mnist -n ml                        # take one classic cluster down
#[derive(clap::Parser)]
#[command(name = "kubectl-tfclean", bin_name = "kubectl tfclean", version, verbatim_doc_comment)]
pub struct Args {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten, next_help_heading = "Selecting")]
    pub scope: ScopeFlags,
    #[command(flatten, next_help_heading = "Selecting")]
    pub selection: Selection,
    #[command(flatten, next_help_heading = "How much goes")]
    pub extent: Extent,
    #[command(flatten)]
    pub change: ChangeFlags,
    #[command(flatten)]
    pub backup: BackupFlags,
    /// Whose logs to save beside the backup before their pods go [default: failed]
    #[arg(long, value_enum, value_name = "JOBS", help_heading = "Backup")]
    logs: Option<Logs>,
    #[command(flatten)]
    pub common: CommonFlags,
}

impl Plugin for Args {
    const NAME: &str = "tfclean";

    fn common(&self) -> &CommonFlags {
        &self.common
    }
}

impl Args {
    /// Whether the plan may delete a job itself, and not only what it holds.
    pub fn deletes_jobs(&self) -> bool {
        self.extent.delete_jobs || self.extent.delete_experiments || self.selection.is_forced()
    }

    pub fn logs(&self) -> Result<Logs> {
        match (self.logs, self.backup.no_backup) {
            (None | Some(Logs::None), true) => Ok(Logs::None),
            (Some(_), true) => {
                Err(Notice::new("--logs saves into the backup, which --no-backup turns off")
                    .usage())
            }
            (logs, false) => Ok(logs.unwrap_or(Logs::Failed)),
        }
    }
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the training workloads and what they hold
    List,
    /// Bring back the suggestion service of a Katib Experiment that tfclean has released
    Resume {
        #[arg(value_parser = target::experiment)]
        experiment: String,
        #[command(flatten)]
        change: ChangeFlags,
    },
}

#[derive(clap::Args)]
pub struct Selection {
    /// Jobs or classic clusters, as `list` names them
    #[arg(value_name = "[KIND/]NAME", value_parser = Target::parse, conflicts_with = "prefix")]
    pub targets: Vec<Target>,
    /// Only jobs whose labels match, and classic tasks whose labels or whose pods' labels do
    #[arg(short = 'l', long, global = true, value_parser = selector::parse)]
    selector: Option<Selector>,
    /// Only what finished this long ago, such as 90m or 7d
    #[arg(long, value_name = "AGE", value_parser = duration)]
    pub older_than: Option<Duration>,
    /// Another age for jobs that failed
    #[arg(long, value_name = "AGE", value_parser = duration)]
    pub failed_older_than: Option<Duration>,
    /// Select Services, controllers and bare pods by how their names start, instead of by evidence
    #[arg(long, global = true, value_parser = NonEmptyStringValueParser::new())]
    pub prefix: Option<String>,
    /// Take down classic clusters, and jobs that you name, though they may still be training
    #[arg(long)]
    pub running: bool,
    /// A NAME that matches nothing is not an error
    #[arg(long)]
    pub ignore_not_found: bool,
    #[arg(skip)]
    pub targets_by_name: OnceLock<HashMap<String, Vec<Target>>>,
}

impl Selection {
    pub fn is_by_name(&self) -> bool {
        !self.targets.is_empty()
    }

    /// The user has named what goes, and said that it may still be at work.
    pub fn is_forced(&self) -> bool {
        self.running && self.is_by_name()
    }

    /// `labels` are worked out only if there is a selector.
    pub fn matches(&self, labels: impl FnOnce() -> Labels) -> bool {
        self.selector.as_ref().is_none_or(|selector| selector.matches(&labels()))
    }
}

#[derive(clap::Args)]
pub struct Extent {
    /// Delete finished jobs themselves, with all that they own
    #[arg(long)]
    pub delete_jobs: bool,
    /// Delete finished Katib Experiments; Katib erases their metrics
    #[arg(long)]
    pub delete_experiments: bool,
    /// Delete things even if a volume claim goes with them
    #[arg(long)]
    pub delete_data: bool,
    /// Delete jobs and Ray clusters even if you may not list these kinds; what they own goes, marked or not
    #[arg(long, value_name = "KINDS", value_delimiter = ',', value_parser = belonging_parser())]
    pub delete_unseen: Vec<String>,
    /// Release or delete Experiments even if they could still be resumed
    #[arg(long)]
    pub release_resumable: bool,
    /// Refuse a plan with more than N steps that remove something
    #[arg(long, value_name = "N")]
    pub max_deletions: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Logs {
    Failed,
    All,
    None,
}
