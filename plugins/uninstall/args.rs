//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::ArgGroup;
use clap::builder::NonEmptyStringValueParser;
use kube::core::Selector;
use teardown::cli::{self, BackupFlags, ChangeFlags, CommonFlags, Plugin, ScopeFlags};
use teardown::object::selector;

use crate::model::finalizers;

/// Remove an add-on completely, and nothing else.
///
/// Examples:
///   kubectl uninstall list -A                          # what can be uninstalled
///   kubectl uninstall helm/ingress -n edge --dry-run   # the plan alone
///   kubectl uninstall -f cert-manager.yaml             # what `kubectl apply -f` installed
///   kubectl uninstall -l app=agent -n tools            # by label, in every kind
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
#[command(group = ArgGroup::new("source").required(true).args(["name", "filename", "kustomize", "selector"]))]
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
    #[arg(short = 'l', long, value_parser = selector::parse)]
    pub selector: Option<Selector>,
    /// A NAME that does not exist is not an error
    #[arg(long)]
    pub ignore_not_found: bool,
}

impl Selection {
    pub fn names_something(&self) -> bool {
        self.name.is_some()
            || !self.filename.is_empty()
            || self.kustomize.is_some()
            || self.selector.is_some()
    }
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
