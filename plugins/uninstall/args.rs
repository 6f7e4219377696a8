//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::ArgGroup;
use clap::builder::NonEmptyStringValueParser;
use kube::core::Selector;
use teardown::cli::{self, BackupFlags, ChangeFlags, CommonFlags, DryRun, Plugin, ScopeFlags};

use crate::model::finalizers;
use crate::recipes::{Component, Workload};
use crate::sources::add_on_selector;

/// Remove an add-on completely, and nothing else.
///
/// Examples:
///   kubectl uninstall list -A                          # what can be uninstalled
///   kubectl uninstall helm/ingress -n edge --dry-run   # the plan alone
///   kubectl uninstall -f cert-manager.yaml             # what `kubectl apply -f` installed
///   kubectl uninstall -l app=agent -n tools            # by label, in every kind
///   kubectl uninstall submariner                       # a recipe, which cleans the nodes too
///   kubectl uninstall doctor                           # what other tools left broken
#[derive(clap::Parser)]
#[command(
    name = "kubectl-uninstall",
    bin_name = "kubectl uninstall",
    version,
    verbatim_doc_comment
)]
#[command(subcommand_negates_reqs = true)]
pub struct Args {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten, next_help_heading = "Selecting")]
    pub selection: Selection,
    #[command(flatten, next_help_heading = "Selecting")]
    pub scope: ScopeFlags,
    #[command(flatten)]
    pub options: Options,
    #[command(flatten)]
    pub change: ChangeFlags,
    #[command(flatten)]
    pub backup: BackupFlags,
    #[command(flatten)]
    pub common: CommonFlags,
}

impl Args {
    /// Before a subcommand they would be ignored, and `--dry-run doctor --fix` would be no dry run.
    pub fn has_misplaced_flags(&self) -> bool {
        let Selection { name, filename, kustomize, selector, recipe, .. } = &self.selection;
        let BackupFlags { backup_dir, no_backup, backup_secrets } = &self.backup;
        let given = [
            name.is_some(),
            !filename.is_empty(),
            kustomize.is_some(),
            selector.is_some(),
            recipe.is_some(),
        ];
        given.contains(&true)
            || [backup_dir.is_some(), *no_backup, *backup_secrets].contains(&true)
            || self.change.dry_run != DryRun::None
    }
}

impl Plugin for Args {
    const NAME: &str = "uninstall";

    fn common(&self) -> &CommonFlags {
        &self.common
    }
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the releases and recipes that can be uninstalled here
    List,
    /// Find what other tools have left broken, in the whole cluster
    Doctor(Doctor),
}

#[derive(clap::Args)]
#[group(skip)]
#[command(group = ArgGroup::new("source").args(["name", "filename", "kustomize", "selector"]))]
#[command(group = ArgGroup::new("add-on").required(true).multiple(true).args(["name", "filename", "kustomize", "selector", "recipe"]))]
pub struct Selection {
    /// helm/RELEASE, recipe/NAME, or a name that is only one of the two
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub name: Option<String>,
    /// Manifests: a file, a folder, a URL, or - for stdin; repeatable
    #[arg(short, long, value_name = "FILE")]
    pub filename: Vec<PathBuf>,
    /// Read the folders given to -f recursively
    #[arg(short = 'R', long, requires = "filename")]
    pub recursive: bool,
    /// A kustomization, built by `kubectl kustomize`
    #[arg(short, long, value_name = "DIR")]
    pub kustomize: Option<PathBuf>,
    /// Objects of every kind whose labels match
    #[arg(short = 'l', long, value_parser = add_on_selector)]
    pub selector: Option<Selector>,
    /// A recipe of your own, alone or with one of the above
    #[arg(long, value_name = "FILE")]
    pub recipe: Option<PathBuf>,
    /// A NAME that does not exist is not an error
    #[arg(long)]
    pub ignore_not_found: bool,
}

/// What changes the plan, once the add-on is known.
#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Guards")]
pub struct Options {
    /// Leave the add-on's CRDs and their instances
    #[arg(long, conflicts_with = "delete_custom_resources")]
    pub keep_crds: bool,
    /// Delete every instance of the add-on's CRDs, whoever made it
    #[arg(long)]
    pub delete_custom_resources: bool,
    /// Delete the add-on's claims and volumes, and remove a storage driver that is in use
    #[arg(long)]
    pub delete_data: bool,
    /// Delete the add-on's namespace with all else that is in it
    #[arg(long)]
    pub delete_namespace: bool,
    /// Remove the cluster's network while other pods run
    #[arg(long)]
    pub remove_network: bool,
    /// Go on although Argo CD or Flux manages the add-on
    #[arg(long)]
    pub ignore_gitops: bool,
    #[command(flatten)]
    pub finalizers: FinalizerFlags,

    /// Do not run the release's delete hooks
    #[arg(long, conflicts_with = "run_hooks", help_heading = "Helm")]
    pub no_hooks: bool,
    /// Run the delete hooks although custom resources are being kept
    #[arg(long, help_heading = "Helm")]
    pub run_hooks: bool,
    /// Mark the release as uninstalled, and leave its records
    #[arg(long, help_heading = "Helm")]
    pub keep_history: bool,

    #[command(flatten)]
    pub cleanup: CleanupFlags,
}

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Node cleanup")]
#[command(group = ArgGroup::new("how").multiple(true).requires("node_cleanup").args(["cleanup_env", "cleanup_command"]))]
pub struct CleanupFlags {
    /// Run this workload's container once more on each of its nodes, to clean up; repeatable
    #[arg(long, value_name = "KIND/NAME", value_parser = Workload::parse, requires = "how")]
    node_cleanup: Vec<Workload>,
    /// The variable that makes it clean up; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    cleanup_env: Vec<(String, String)>,
    /// The command that cleans up, with quotes as in a shell
    #[arg(long, value_name = "COMMAND", value_parser = words)]
    cleanup_command: Option<Words>,
    /// How long each component may take; 0 means no limit [default: 2m]
    #[arg(long, value_name = "DURATION", value_parser = cli::duration)]
    cleanup_timeout: Option<Duration>,
    /// The image that idles after the cleanup [default: the recipe's, or Kubernetes' pause image]
    #[arg(long, value_name = "IMAGE", value_parser = NonEmptyStringValueParser::new())]
    pub pause_image: Option<String>,
    /// Finish without the nodes that are not ready, and drop the add-on's pods on them
    #[arg(long)]
    pub skip_unreachable_nodes: bool,
    /// Run no cleanup helper, although a recipe or an earlier run calls for one
    #[arg(long, conflicts_with = "node_cleanup")]
    pub no_node_cleanup: bool,
}

/// One value to clap, which would take a `Vec` for many.
type Words = Box<[String]>;

impl CleanupFlags {
    pub fn components(&self) -> impl Iterator<Item = Component> {
        self.node_cleanup.iter().map(|workload| Component {
            workload: workload.clone(),
            when: None,
            containers: Vec::new(),
            env: self.cleanup_env.iter().cloned().collect(),
            command: self.cleanup_command.clone().unwrap_or_default().into(),
        })
    }

    pub fn timeout(&self) -> Duration {
        let limit = self.cleanup_timeout.unwrap_or(Duration::from_secs(120));
        if limit.is_zero() { Duration::MAX } else { limit }
    }
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("expected KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

fn words(text: &str) -> Result<Words, &'static str> {
    let words = shell_words::split(text).map_err(|_| "a quote is not closed")?;
    if words.is_empty() { Err("the command is empty") } else { Ok(words.into()) }
}

#[derive(clap::Args, Clone, Default)]
pub struct FinalizerFlags {
    /// Remove these finalizers, or all but Kubernetes' own, from objects in the plan that they hold
    #[arg(long, value_name = "NAME,...", num_args = 0..=1, require_equals = true, value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    pub remove_finalizers: Option<Vec<String>>,
}

impl FinalizerFlags {
    pub fn removes(&self, finalizer: &str) -> bool {
        match self.remove_finalizers.as_deref() {
            None => false,
            Some([]) => !finalizers::is_built_in(finalizer),
            Some(names) => names.iter().any(|name| name == finalizer),
        }
    }
}

#[derive(clap::Args)]
pub struct Doctor {
    /// Turn the findings into a plan, and run it
    #[arg(long)]
    pub fix: bool,
    /// How long an object may be terminating before it counts as stuck
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = cli::duration)]
    pub stuck_after: Duration,
    #[command(flatten)]
    pub finalizers: FinalizerFlags,
    #[command(flatten)]
    pub change: ChangeFlags,
    #[command(flatten)]
    pub backup: BackupFlags,
}
