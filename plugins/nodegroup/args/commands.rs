//! Each command's own arguments.

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser as NonEmpty;
use itertools::Itertools;
use kube::core::Selector;
use teardown::cli::ChangeFlags;
use teardown::error::Notice;
use teardown::object::selector;

use super::drain::{DrainFlags, positive};
use super::selection::{ConfigFlags, MissingFlag, Names};
use crate::commands::{check, delete, drain, remove_node, roll, scale};
use crate::model::{Amount, DrainOptions};
use crate::plan::delete::DeleteOptions;
use crate::plan::remove_node::RemoveOptions;
use crate::plan::roll::RollOptions;
use crate::plan::scale::ScaleOptions;
use crate::plan::select::Selection;
use crate::plan::size::SizeRequest;

/// Say what would block an upgrade or go down in it, taking the nodes one at a time
///
/// It only reads, and exits with 3 if there is a blocker.
///
/// Examples:
///   kubectl nodegroup check                  # every node, those in no group too
///   kubectl nodegroup check old -o json      # each problem with a stable code
///   kubectl nodegroup check --start-first    # as if this plugin drained each node
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct CheckArgs {
    #[command(flatten)]
    names: Names,
    #[command(flatten)]
    draining: DrainFlags,
}

impl CheckArgs {
    pub fn command(&self) -> check::Command {
        // A cloud's own upgrade only evicts.
        let start_first = self.draining.start_first.unwrap_or(false);
        let options = DrainOptions { start_first, ..self.draining.options() };
        check::Command { selection: self.names.selection(), options }
    }
}

/// Cordon groups and move their pods away, without taking an app down
///
/// Examples:
///   kubectl nodegroup drain old --dry-run          # the plan, and every blocker
///   kubectl nodegroup drain gpu --wait-for-jobs    # let training finish first
///   kubectl nodegroup drain node/worker-3          # one node
///   kubectl nodegroup drain -l zone=a              # any nodes, by label
///   kubectl nodegroup drain old --undo             # put the nodes back in service
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
#[command(group = clap::ArgGroup::new("which").args(["groups", "name", "selector", "config_file"]).required(true))]
pub struct DrainArgs {
    #[command(flatten)]
    names: Names,
    /// Drain the nodes whose labels match, instead of a group
    #[arg(short = 'l', long, value_parser = selector::parse)]
    selector: Option<Selector>,
    /// Evict only the pods whose labels match
    #[arg(long, value_name = "SELECTOR", value_parser = selector::parse)]
    pod_selector: Option<Selector>,
    /// Revert what a drain, or an unfinished delete or roll, changed; evicted pods do not move back
    #[arg(long)]
    undo: bool,
    #[command(flatten)]
    draining: DrainFlags,
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    missing: MissingFlag,
    #[command(flatten)]
    change: ChangeFlags,
}

impl DrainArgs {
    pub fn command(&self) -> Result<drain::Command> {
        let pod_selector = self.pod_selector.clone();
        Ok(drain::Command {
            selection: self.config.selection(&self.names, self.missing.only_missing)?,
            selector: self.selector.clone(),
            undo: self.undo,
            options: DrainOptions { pod_selector, ..self.draining.options() },
            change: self.config.confirming(&self.change),
        })
    }
}

/// Drain groups, then delete them and their machines
///
/// Examples:
///   kubectl nodegroup delete old --dry-run                   # the plan, and every blocker
///   kubectl nodegroup delete old-a old-b                     # no pod moves from one to the other
///   kubectl nodegroup delete -f cluster.yaml --only-missing  # what eksctl's config no longer defines
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
#[command(group = clap::ArgGroup::new("which").args(["groups", "name", "config_file"]).required(true))]
pub struct DeleteArgs {
    #[command(flatten)]
    names: Names,
    /// Drain first; with =false, pods die with their machines
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value_t = true, default_missing_value = "true", action = clap::ArgAction::Set, hide_possible_values = true)]
    drain: bool,
    /// Wait until the groups have gone; after =false, a rerun cleans up
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value_t = true, default_missing_value = "true", action = clap::ArgAction::Set, hide_possible_values = true)]
    wait: bool,
    /// Go on although no schedulable node remains, ignoring budgets and pacing
    #[arg(long)]
    last_group: bool,
    #[command(flatten)]
    draining: DrainFlags,
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    missing: MissingFlag,
    #[command(flatten)]
    change: ChangeFlags,
}

impl DeleteArgs {
    pub fn command(&self) -> Result<delete::Command> {
        let Self { drain, wait, last_group, .. } = *self;
        Ok(delete::Command {
            selection: self.config.selection(&self.names, self.missing.only_missing)?,
            options: DeleteOptions { drain, wait, last_group, draining: self.draining.options() },
            change: self.config.confirming(&self.change),
        })
    }
}

/// Grow a group, or shrink it by draining and terminating chosen nodes
///
/// Examples:
///   kubectl nodegroup scale workers --nodes 8                # waits until the new nodes are Ready
///   kubectl nodegroup scale workers --by -2                  # dead and idle nodes go first
///   kubectl nodegroup scale gpu --nodes 0 --nodes-min 0      # empty it, and keep the group
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
#[command(group = clap::ArgGroup::new("which").args(["groups", "name", "config_file"]).required(true).multiple(true))]
#[command(group = clap::ArgGroup::new("what").args(["nodes", "by", "nodes_min", "nodes_max", "config_file"]).required(true).multiple(true))]
pub struct ScaleArgs {
    #[command(flatten)]
    names: Names,
    /// The size to end with, in total
    #[arg(short = 'N', long, value_name = "N", conflicts_with = "by")]
    nodes: Option<u16>,
    /// How many nodes to add; negative to remove
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    by: Option<i16>,
    /// A new minimum size
    #[arg(short = 'm', long, value_name = "N")]
    nodes_min: Option<u16>,
    /// A new maximum size
    #[arg(short = 'M', long, value_name = "N")]
    nodes_max: Option<u16>,
    /// Wait until new nodes are Ready
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value_t = true, default_missing_value = "true", action = clap::ArgAction::Set, hide_possible_values = true)]
    wait: bool,
    #[command(flatten)]
    draining: DrainFlags,
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    change: ChangeFlags,
}

impl ScaleArgs {
    pub fn command(&self) -> Result<scale::Command> {
        let [min, nodes, max] =
            [self.nodes_min, self.nodes, self.nodes_max].map(|size| size.map(usize::from));
        if ![min, nodes, max].into_iter().flatten().is_sorted() {
            let why = "--nodes-min, --nodes and --nodes-max contradict each other";
            return Err(Notice::new(why).usage());
        }
        let request = SizeRequest { nodes, by: self.by.map(Into::into), min, max };
        Ok(scale::Command {
            selection: self.config.selection(&self.names, false)?,
            options: ScaleOptions { request, wait: self.wait, draining: self.draining.options() },
            change: self.config.confirming(&self.change),
        })
    }
}

/// Drain chosen nodes, terminate their machines and lower their groups' sizes
///
/// Examples:
///   kubectl nodegroup remove-node node-a node-b      # the group ends two smaller
///   kubectl nodegroup remove-node node-a --replace   # another is launched first
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct RemoveNodeArgs {
    /// The nodes to remove
    #[arg(value_name = "NODE", required = true, value_parser = NonEmpty::new())]
    nodes: Vec<String>,
    /// Keep the size, so that each node is replaced
    #[arg(long)]
    replace: bool,
    /// With --replace, wait until the replacements are Ready; =false launches them after the drain
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value_t = true, default_missing_value = "true", action = clap::ArgAction::Set, hide_possible_values = true)]
    wait: bool,
    /// A node that does not exist is not an error
    #[arg(long)]
    ignore_not_found: bool,
    #[command(flatten)]
    draining: DrainFlags,
    #[command(flatten)]
    change: ChangeFlags,
}

impl RemoveNodeArgs {
    pub fn command(&self) -> remove_node::Command {
        let Self { replace, wait, ignore_not_found, .. } = *self;
        // `kubectl get nodes -o name` puts `node/` in front.
        let names = self.nodes.iter().map(|name| name.strip_prefix("node/").unwrap_or(name));
        let (nodes, draining) = (names.unique().map_into().collect(), self.draining.options());
        let options = RemoveOptions { nodes, replace, wait, ignore_not_found, draining };
        remove_node::Command { options, change: self.change.clone() }
    }
}

/// Replace a group's machines in batches: launch, drain, terminate
///
/// Examples:
///   kubectl nodegroup roll workers --dry-run        # the batches, and every blocker
///   kubectl nodegroup roll workers --outdated       # those that differ from the group's template
///   kubectl nodegroup roll gpu --max-surge 1        # one extra machine at a time
///   kubectl nodegroup drain workers --undo          # back out of a roll that has stopped
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct RollArgs {
    /// The group, as `list` names it; PROVIDER/NAME where a name is shared
    #[arg(value_name = "GROUP", value_parser = NonEmpty::new())]
    group: String,
    /// How many machines to launch for each batch after the first, which is one
    #[arg(long, value_name = "N|N%", default_value_t = Amount::Percent(25), value_parser = positive)]
    max_surge: Amount,
    /// Replace only the nodes whose labels match
    #[arg(short = 'l', long, value_parser = selector::parse)]
    selector: Option<Selector>,
    /// Replace only the machines that differ from the group's template
    #[arg(long)]
    outdated: bool,
    #[command(flatten)]
    draining: DrainFlags,
    #[command(flatten)]
    change: ChangeFlags,
}

impl RollArgs {
    pub fn command(&self) -> roll::Command {
        let Self { max_surge, outdated, .. } = *self;
        let (selector, draining) = (self.selector.clone(), self.draining.options());
        roll::Command {
            selection: Selection {
                names: vec![self.group.clone()],
                ignore_not_found: false,
                file: None,
            },
            options: RollOptions { max_surge, selector, outdated, draining },
            change: self.change.clone(),
        }
    }
}
