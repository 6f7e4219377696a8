//! The command line, and the plain options that it comes to.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::ArgGroup;
use clap::builder::NonEmptyStringValueParser;
use kube::core::Selector;
use teardown::cli::{
    self, BackupFlags, ChangeFlags, CommonFlags, DryRun, Plugin, RestoreFlags, ScopeFlags,
};
use teardown::error::Notice;

use crate::model::finalizers::Removable;
use crate::model::recipes::{Component, WorkloadName};
use crate::model::{CleanupOptions, DoctorOptions, Options, selector};
use crate::survey::Selection;

/// Remove an add-on completely, and nothing else.
///
/// Examples:
///   kubectl uninstall list -A                          # what can be uninstalled
///   kubectl uninstall helm/ingress -n edge --dry-run   # the plan alone
///   kubectl uninstall -f cert-manager.yaml             # what `kubectl apply -f` installed
///   kubectl uninstall -l app=agent -n tools            # by label, in every kind
///   kubectl uninstall submariner                       # a recipe, which cleans the nodes too
///   kubectl uninstall helm/mesh --purge                # with all that Helm would leave
///   kubectl uninstall namespace/team                   # its releases in order, and then the rest
///   kubectl uninstall leftovers                        # what earlier removals left
///   kubectl uninstall doctor                           # what other tools left broken
///   kubectl uninstall restore                          # undo the last uninstall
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
    sources: SourceFlags,
    #[command(flatten, next_help_heading = "Selecting")]
    pub scope: ScopeFlags,
    #[command(flatten)]
    guards: GuardFlags,
    #[command(flatten)]
    pub change: ChangeFlags,
    #[command(flatten)]
    pub backup: BackupFlags,
    #[command(flatten)]
    common: CommonFlags,
}

impl Args {
    /// What clap cannot check.
    pub fn check(&self) -> Result<()> {
        let fault = match self.command {
            Some(_) if self.has_misplaced_flags() => Notice::new(
                "list, leftovers, doctor and restore take no add-on, and their flags come after them",
            ),
            Some(Command::Restore(_)) if self.scope.is_given() => {
                Notice::new("restore brings back a whole backup, to where it was")
                    .hint("leave out -n and -A")
            }
            None if self.scope.all_namespaces
                && self.sources.selector.is_none()
                && !self.sources.all =>
            {
                Notice::new("--all-namespaces works only with -l or --all")
                    .hint("name the add-on's namespace with -n")
            }
            _ if self.scope.all_namespaces && self.scope.namespace.is_some() => {
                Notice::new("--namespace and --all-namespaces exclude each other")
            }
            _ => return Ok(()),
        };
        Err(fault.usage())
    }

    pub fn selection(&self) -> Selection {
        let flags = self.sources.clone();
        Selection {
            names: flags.name,
            all: flags.all,
            purge: self.guards.purge,
            files: flags.filename,
            recursive: flags.recursive,
            kustomization: flags.kustomize,
            selector: flags.selector,
            recipe: flags.recipe,
            ignore_not_found: flags.ignore_not_found,
            namespace: self.scope.namespace.clone(),
            all_namespaces: self.scope.all_namespaces,
        }
    }

    pub fn options(&self) -> Options {
        let flags = &self.guards;
        Options {
            ignore_not_found: self.sources.ignore_not_found,
            lists_costs: self.sources.all,
            purge: flags.purge,
            keep_crds: flags.keep_crds,
            delete_custom_resources: flags.delete_custom_resources,
            delete_data: flags.delete_data,
            delete_namespace: flags.delete_namespace,
            delete_unseen: flags.delete_unseen.clone(),
            remove_network: flags.remove_network,
            ignore_gitops: flags.ignore_gitops,
            remove_finalizers: flags.finalizers.removable(),
            no_hooks: flags.no_hooks,
            run_hooks: flags.run_hooks,
            keep_history: flags.keep_history,
            cleanup: flags.cleanup.options(),
        }
    }

    /// Before a subcommand they would be ignored, and `--dry-run doctor --fix` would be no dry run.
    fn has_misplaced_flags(&self) -> bool {
        let SourceFlags { name, all, filename, kustomize, selector, recipe, .. } = &self.sources;
        let given = [
            !name.is_empty(),
            *all,
            !filename.is_empty(),
            kustomize.is_some(),
            selector.is_some(),
            recipe.is_some(),
        ];
        given.contains(&true) || self.backup.any_is_given() || self.change.dry_run != DryRun::None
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
    /// Show what earlier removals by any tool have left, and the commands that remove it
    Leftovers,
    /// Find what other tools have left broken, in the whole cluster or around one namespace
    Doctor(DoctorFlags),
    /// Bring back what an uninstall removed, from its backup
    Restore(RestoreFlags),
}

#[derive(clap::Args, Clone)]
#[group(skip)]
#[command(group = ArgGroup::new("source").args(["name", "all", "filename", "kustomize", "selector"]))]
#[command(group = ArgGroup::new("add-on").required(true).multiple(true).args(["name", "all", "filename", "kustomize", "selector", "recipe"]))]
struct SourceFlags {
    /// helm/RELEASE, recipe/NAME, a name that is only one of the two, namespace/NAME, or TYPE/[NAMESPACE/]NAME
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    name: Vec<String>,
    /// Every Helm release in the namespace, or with -A in the cluster
    #[arg(long, conflicts_with = "recipe")]
    all: bool,
    /// Manifests: a file, a folder, a URL, or - for stdin; repeatable
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// Read the folders given to -f recursively
    #[arg(short = 'R', long, requires = "filename")]
    recursive: bool,
    /// A kustomization, built by `kubectl kustomize`
    #[arg(short, long, value_name = "DIR")]
    kustomize: Option<PathBuf>,
    /// Objects of every kind whose labels match
    #[arg(short = 'l', long, value_parser = selector::parse)]
    selector: Option<Selector>,
    /// A recipe of your own, alone or with one of the above
    #[arg(long, value_name = "FILE")]
    recipe: Option<PathBuf>,
    /// A NAME that does not exist is not an error
    #[arg(long)]
    ignore_not_found: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Guards")]
struct GuardFlags {
    /// Also remove what Helm's policy keeps, subcharts' CRDs, and what the add-on's programs made
    #[arg(long)]
    purge: bool,
    /// Leave the add-on's CRDs and their instances
    #[arg(long, conflicts_with = "delete_custom_resources")]
    keep_crds: bool,
    /// Delete every instance of the add-on's CRDs, whoever made it
    #[arg(long)]
    delete_custom_resources: bool,
    /// Delete the add-on's claims and volumes, and remove a storage driver that is in use
    #[arg(long)]
    delete_data: bool,
    /// Delete the add-on's namespace with all else that is in it
    #[arg(long)]
    delete_namespace: bool,
    /// Go on although these kinds cannot be listed; what goes along of them goes unseen, marked or not
    #[arg(long, value_name = "KINDS", value_delimiter = ',', value_parser = cli::resource_name)]
    delete_unseen: Vec<String>,
    /// Remove the cluster's network while other pods run
    #[arg(long)]
    remove_network: bool,
    /// Go on although Argo CD or Flux manages the add-on
    #[arg(long)]
    ignore_gitops: bool,
    #[command(flatten)]
    finalizers: FinalizerFlags,

    /// Do not run the release's delete hooks
    #[arg(long, conflicts_with = "run_hooks", help_heading = "Helm")]
    no_hooks: bool,
    /// Run the delete hooks although custom resources are being kept
    #[arg(long, help_heading = "Helm")]
    run_hooks: bool,
    /// Mark the release as uninstalled, and leave its records
    #[arg(long, help_heading = "Helm")]
    keep_history: bool,

    #[command(flatten)]
    cleanup: CleanupFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Node cleanup")]
#[command(group = ArgGroup::new("how").multiple(true).requires("node_cleanup").args(["cleanup_env", "cleanup_command"]))]
struct CleanupFlags {
    /// Run this workload's container once more on each of its nodes, to clean up; repeatable
    #[arg(long, value_name = "KIND/NAME", value_parser = WorkloadName::parse, requires = "how")]
    node_cleanup: Vec<WorkloadName>,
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
    pause_image: Option<String>,
    /// Finish without the nodes that are not ready, and drop the add-on's pods on them
    #[arg(long)]
    skip_unreachable_nodes: bool,
    /// Run no cleanup helper, although a recipe or an earlier run calls for one
    #[arg(long, conflicts_with = "node_cleanup")]
    no_node_cleanup: bool,
}

/// One value to clap, which would take a `Vec` for many.
type Words = Box<[String]>;

impl CleanupFlags {
    fn options(&self) -> CleanupOptions {
        let components = self.node_cleanup.iter().map(|workload| Component {
            workload: workload.clone(),
            when: None,
            containers: Vec::new(),
            env: self.cleanup_env.iter().cloned().collect(),
            command: self.cleanup_command.clone().unwrap_or_default().into(),
        });
        let timeout = self.cleanup_timeout.unwrap_or(CleanupOptions::default().timeout);
        CleanupOptions {
            components: components.collect(),
            timeout: if timeout.is_zero() { Duration::MAX } else { timeout },
            pause_image: self.pause_image.clone(),
            skip_unreachable_nodes: self.skip_unreachable_nodes,
            disabled: self.no_node_cleanup,
        }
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

#[derive(clap::Args)]
struct FinalizerFlags {
    /// Remove these finalizers, or all but Kubernetes' own, from objects in the plan that they hold
    #[arg(long, value_name = "NAME,...", num_args = 0..=1, require_equals = true, value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    remove_finalizers: Option<Vec<String>>,
}

impl FinalizerFlags {
    fn removable(&self) -> Removable {
        match self.remove_finalizers.as_deref() {
            None => Removable::None,
            Some([]) => Removable::Custom,
            Some(names) => Removable::Named(names.to_vec()),
        }
    }
}

#[derive(clap::Args)]
pub struct DoctorFlags {
    /// Turn the findings into a plan, and run it
    #[arg(long)]
    pub fix: bool,
    /// How long an object may be terminating, or a release uninstalling, before it counts as stuck
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = cli::duration)]
    stuck_after: Duration,
    #[command(flatten)]
    finalizers: FinalizerFlags,
    #[command(flatten)]
    pub change: ChangeFlags,
    #[command(flatten)]
    pub backup: BackupFlags,
}

impl DoctorFlags {
    pub fn options(&self, scope: &ScopeFlags) -> DoctorOptions {
        DoctorOptions {
            namespace: scope.namespace.clone(),
            is_fixing: self.fix,
            stuck_after: self.stuck_after,
            remove_finalizers: self.finalizers.removable(),
        }
    }
}
