//! The command line. Each command's own arguments are beside its planner.

use std::time::Duration;

use clap::builder::NonEmptyStringValueParser as NonEmpty;
use teardown::cli::{CommonFlags, Plugin};
use teardown::object::selector;

use crate::commands::{delete, describe, drain, list, remove_node, scale};
use crate::providers::ProviderFlags;

/// List, drain, resize and delete groups of nodes.
///
/// Examples:
///   kubectl nodegroup list                   # the groups, and what runs on them
///   kubectl nodegroup describe old           # its nodes, and what would block a drain
///   kubectl nodegroup drain old --dry-run    # the plan alone
///   kubectl nodegroup drain old              # move its pods without taking an app down
///   kubectl nodegroup delete old             # drain it, then delete its machines
///   kubectl nodegroup scale new --by -2      # choose two nodes, drain them, terminate them
#[derive(clap::Parser)]
#[command(
    name = "kubectl-nodegroup",
    bin_name = "kubectl nodegroup",
    version,
    verbatim_doc_comment
)]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub finding: FindingFlags,
    #[command(flatten)]
    pub common: CommonFlags,
}

impl Plugin for Args {
    const NAME: &str = "nodegroup";
    const LIST_FOR_COMPLETION: &[&str] = &["list", "--no-cloud"];
    const IDLE_LIMIT: Duration = Duration::from_secs(25 * 60);

    fn common(&self) -> &CommonFlags {
        &self.common
    }
}

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(visible_alias = "get")]
    List(list::Args),
    Describe(describe::Args),
    Drain(drain::Args),
    Delete(delete::Args),
    Scale(scale::Args),
    RemoveNode(remove_node::Args),
}

#[derive(clap::Args)]
#[command(next_help_heading = "Finding groups")]
pub struct FindingFlags {
    /// Group nodes by this label instead of the well-known ones
    #[arg(long, global = true, value_name = "KEY", value_parser = selector::key)]
    pub group_label: Option<String>,
    /// Make no cloud call: know groups by their nodes' labels alone
    #[arg(long, global = true)]
    pub no_cloud: bool,
    #[arg(short, long, global = true, hide = true, value_parser = no_namespace)]
    namespace: Option<String>,
    #[command(flatten)]
    pub providers: ProviderFlags,
}

/// To kubectl's users `-n` is a namespace, and to eksctl's a group. Either guess could do harm.
fn no_namespace(_: &str) -> Result<String, &'static str> {
    Err("node groups have no namespace; give a group's name as an argument, or with --name")
}

/// Groups by name, as arguments or in eksctl's way.
#[derive(clap::Args)]
pub struct Names {
    /// Groups, as `list` names them; PROVIDER/NAME where a name is shared
    #[arg(value_name = "GROUP", value_parser = NonEmpty::new())]
    groups: Vec<String>,
    /// The same as GROUP
    #[arg(long, value_name = "GROUP", value_parser = NonEmpty::new())]
    name: Vec<String>,
    /// A name that matches nothing is not an error
    #[arg(long)]
    pub ignore_not_found: bool,
}

impl Names {
    pub fn all(&self) -> Vec<String> {
        [&self.groups[..], &self.name].concat()
    }
}
