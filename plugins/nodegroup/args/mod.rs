//! The command line. It turns flags into plain options, and nothing else knows of clap.

mod commands;
mod drain;
mod finding;
mod selection;

use std::time::Duration;

use teardown::cli::{CommonFlags, Plugin};

use self::commands::{CheckArgs, DeleteArgs, DrainArgs, RemoveNodeArgs, RollArgs, ScaleArgs};
use self::finding::FindingFlags;
use self::selection::Names;

/// List, drain, resize, roll and delete groups of nodes.
///
/// Examples:
///   kubectl nodegroup list                   # the groups, and what runs on them
///   kubectl nodegroup describe old           # its nodes, and what would block a drain
///   kubectl nodegroup check                  # what would block an upgrade, or go down
///   kubectl nodegroup drain old --dry-run    # the plan alone
///   kubectl nodegroup drain old              # move its pods without taking an app down
///   kubectl nodegroup delete old             # drain it, then delete its machines
///   kubectl nodegroup scale new --by -2      # choose two nodes, drain them, terminate them
///   kubectl nodegroup roll workers           # replace its machines, the new ones first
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
    /// Show the groups, their sizes and what is requested of them
    #[command(visible_alias = "get")]
    List(Names),
    /// Show a group's nodes and workloads, and what would block a drain
    #[command(group = clap::ArgGroup::new("which").args(["groups", "name"]).required(true).multiple(true))]
    Describe(Names),
    Check(CheckArgs),
    Drain(DrainArgs),
    Delete(DeleteArgs),
    Scale(ScaleArgs),
    RemoveNode(RemoveNodeArgs),
    Roll(RollArgs),
}
