//! The command line.

use std::time::Duration;

use anyhow::Result;
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use itertools::Itertools;
use kube::core::Selector;
use teardown::cli::{
    BackupFlags, ChangeFlags, CommonFlags, DryRun, Plugin, RestoreFlags, ScopeFlags, duration,
};
use teardown::error::Notice;
use teardown::inventory::Policy;
use teardown::object::{Data, selector};

use crate::model::target::{self, Target};
use crate::model::{Logs, Options, Selection};

/// What a job may own, as `--delete-unseen` names it.
const OWNED_KINDS: [&str; 9] = [
    "secrets",
    "configmaps",
    "persistentvolumeclaims",
    "podgroups",
    "jobs",
    "deployments",
    "replicasets",
    "statefulsets",
    "replicationcontrollers",
];

/// Free what TensorFlow and other training jobs leave behind.
///
/// Examples:
///   kubectl tfclean list -A                            # what is there, and what it holds
///   kubectl tfclean -n ml --dry-run                    # the plan alone
///   kubectl tfclean -A --older-than 1h                 # free what finished jobs still hold
///   kubectl tfclean -A --older-than 7d --delete-jobs   # delete the jobs too
///   kubectl tfclean tfjob/mnist --running              # stop and delete one job
///   kubectl tfclean mnist -n ml                        # take one classic cluster down
///   kubectl tfclean restore                            # undo the last run
#[derive(clap::Parser)]
#[command(name = "kubectl-tfclean", bin_name = "kubectl tfclean", version, verbatim_doc_comment)]
pub struct Args {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten, next_help_heading = "Selecting")]
    pub scope: ScopeFlags,
    #[command(flatten, next_help_heading = "Selecting")]
    selection: SelectionFlags,
    #[command(flatten, next_help_heading = "How much goes")]
    extent: ExtentFlags,
    #[command(flatten)]
    pub change: ChangeFlags,
    #[command(flatten)]
    pub backup: BackupFlags,
    /// Whose logs to save beside the backup before their pods go [default: failed]
    #[arg(long, value_parser = logs_parser(), value_name = "JOBS", help_heading = "Backup")]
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
    pub fn options(&self) -> Result<Options> {
        let (flags, extent) = (&self.selection, &self.extent);
        let selection = Selection {
            targets: flags.targets.clone(),
            targets_by_name: flags
                .targets
                .iter()
                .cloned()
                .into_group_map_by(|target| target.name.clone()),
            selector: flags.selector.clone(),
            older_than: flags.older_than,
            failed_older_than: flags.failed_older_than,
            prefix: flags.prefix.clone(),
            running: flags.running,
            ignore_not_found: flags.ignore_not_found,
        };
        let policy = Policy {
            delete_data: if extent.delete_data { Data::ALL.into() } else { Vec::new() },
            delete_unseen: extent.delete_unseen.clone(),
        };
        Ok(Options {
            selection,
            policy,
            logs: self.logs()?,
            delete_jobs: extent.delete_jobs,
            delete_experiments: extent.delete_experiments,
            release_resumable: extent.release_resumable,
            max_deletions: extent.max_deletions,
        })
    }

    /// `--dry-run` and `--yes` count on both sides of a subcommand.
    pub fn change_with(&self, after: &ChangeFlags) -> ChangeFlags {
        let dry_run =
            if after.dry_run == DryRun::None { self.change.dry_run } else { after.dry_run };
        ChangeFlags { dry_run, yes: self.change.yes || after.yes }
    }

    /// A flag that seems to narrow a restore must not be ignored.
    pub fn restore_flags(&self, after: &RestoreFlags) -> Result<RestoreFlags> {
        let SelectionFlags { targets, selector, prefix, .. } = &self.selection;
        let selects =
            self.scope.is_given() || !targets.is_empty() || selector.is_some() || prefix.is_some();
        if selects || self.backup.any_is_given() {
            let message = "restore brings back a whole backup, and its flags come after it";
            return Err(Notice::new(message).hint("leave out -n, -A, -l and --prefix").usage());
        }
        let mut flags = after.clone();
        flags.change = self.change_with(&after.change);
        Ok(flags)
    }

    fn logs(&self) -> Result<Logs> {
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
    /// Bring back what a run removed, from its backup
    Restore(RestoreFlags),
}

#[derive(clap::Args)]
struct SelectionFlags {
    /// Jobs or classic clusters, as `list` names them
    #[arg(value_name = "[KIND/]NAME", value_parser = Target::parse, conflicts_with = "prefix")]
    targets: Vec<Target>,
    /// Only jobs whose labels match, and classic tasks whose labels or whose pods' labels do
    #[arg(short = 'l', long, global = true, value_parser = selector::parse)]
    selector: Option<Selector>,
    /// Only what finished this long ago, such as 90m or 7d
    #[arg(long, value_name = "AGE", value_parser = duration)]
    older_than: Option<Duration>,
    /// Another age for jobs that failed
    #[arg(long, value_name = "AGE", value_parser = duration)]
    failed_older_than: Option<Duration>,
    /// Select Services, controllers and bare pods by how their names start, instead of by evidence
    #[arg(long, global = true, value_parser = NonEmptyStringValueParser::new())]
    prefix: Option<String>,
    /// Take down classic clusters, and jobs that you name, though they may still be training
    #[arg(long)]
    running: bool,
    /// A NAME that matches nothing is not an error
    #[arg(long)]
    ignore_not_found: bool,
}

#[derive(clap::Args)]
struct ExtentFlags {
    /// Delete finished jobs themselves, with all that they own
    #[arg(long)]
    delete_jobs: bool,
    /// Delete finished Katib Experiments; Katib erases their metrics
    #[arg(long)]
    delete_experiments: bool,
    /// Delete things even if a volume claim goes with them
    #[arg(long)]
    delete_data: bool,
    /// Delete things even if you may not list these kinds; what they own there goes, marked or not
    #[arg(long, value_name = "KINDS", value_delimiter = ',', value_parser = OWNED_KINDS)]
    delete_unseen: Vec<String>,
    /// Release or delete Experiments even if they could still be resumed
    #[arg(long)]
    release_resumable: bool,
    /// Refuse a plan with more than N steps that remove something
    #[arg(long, value_name = "N")]
    max_deletions: Option<usize>,
}

fn logs_parser() -> impl TypedValueParser<Value = Logs> {
    PossibleValuesParser::new(["failed", "all", "none"]).map(|word| match word.as_str() {
        "failed" => Logs::Failed,
        "all" => Logs::All,
        _ => Logs::None,
    })
}
