//! eksctl's ways of naming a cluster and choosing groups.

mod config;

use std::cell::OnceCell;
use std::path::PathBuf;

use anyhow::{Context, Result};
use globset::{Glob, GlobMatcher};
use itertools::Itertools;
use serde::Deserialize;
use teardown::cli::ChangeFlags;
use teardown::cluster::config::{Config, ConnectionFlags, Entries};
use teardown::error::Notice;
use teardown::plan::Plan;
use teardown::text;

pub use self::config::ClusterConfig;
use crate::groups::{Group, GroupId, Groups};

#[derive(clap::Args)]
#[command(next_help_heading = "As in eksctl")]
pub struct ConfigFlags {
    /// Take the cluster and the groups from a ClusterConfig; - is standard input
    #[arg(short = 'f', long, value_name = "FILE")]
    config_file: Option<PathBuf>,
    /// Only the file's groups that match one of these globs
    #[arg(long, alias = "only", value_name = "GLOB", value_delimiter = ',', value_parser = glob, requires = "config_file")]
    include: Vec<GlobMatcher>,
    /// Not the groups that match one of these globs, even if included
    #[arg(long, value_name = "GLOB", value_delimiter = ',', value_parser = glob, requires = "config_file")]
    exclude: Vec<GlobMatcher>,
    /// The same as --yes
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    approve: Option<bool>,
    /// What the first plan chose, which the plan after the question may not widen.
    #[arg(skip)]
    chosen: OnceCell<Vec<GroupId>>,
}

/// For the commands that can act on what a config leaves out.
#[derive(clap::Args)]
#[command(next_help_heading = "As in eksctl")]
pub struct MissingFlag {
    /// Select the groups that the file does not define
    #[arg(long, requires = "config_file")]
    pub only_missing: bool,
}

fn glob(text: &str) -> Result<GlobMatcher, String> {
    match text.trim() {
        "" => Err("an empty glob matches nothing".into()),
        text => {
            Glob::new(text).map(|glob| glob.compile_matcher()).map_err(|error| error.to_string())
        }
    }
}

impl ConfigFlags {
    pub fn confirming(&self, flags: &ChangeFlags) -> ChangeFlags {
        ChangeFlags { yes: flags.yes || self.approve == Some(true), ..flags.clone() }
    }

    pub fn load(&self) -> Result<Option<ClusterConfig>> {
        let Some(path) = &self.config_file else { return Ok(None) };
        ClusterConfig::read(path)
            .with_context(|| path.display().to_string())
            .map(Some)
            .map_err(|error| Notice::of(&error).usage())
    }

    /// The groups that the file and the globs select. What stands in the way goes into `plan`.
    pub fn select<'a>(
        &self,
        config: &ClusterConfig,
        only_missing: bool,
        groups: &'a Groups,
        plan: &mut Plan,
    ) -> Result<Vec<&'a Group>> {
        // Unless the cloud confirms it, the file may describe another cluster altogether.
        plan.blockers.extend(groups.unavailable.iter().cloned());
        if !groups.unavailable.is_empty() || !groups.refusals.is_empty() {
            return Ok(Vec::new());
        }
        let defined = config.groups().map(|group| group.name.as_str()).collect_vec();
        if only_missing && defined.is_empty() {
            let why =
                Notice::new("the config defines no group, so --only-missing would select them all");
            plan.blockers.push(why.hint("check the file; to remove every group, name them"));
            return Ok(Vec::new());
        }
        let known =
            groups.all.iter().filter(|group| is_listed_by_eksctl(group, groups)).collect_vec();
        let existing = known.iter().map(|group| group.id.name.as_str()).collect_vec();
        let matchable = defined.iter().chain(existing.iter().filter(|_| only_missing));
        if let Some(idle) =
            self.include.iter().find(|glob| !matchable.clone().any(|name| glob.is_match(name)))
        {
            let why = Notice::new(format!("--include {} matches no group", idle.glob()));
            return Err(why
                .hint(format!("it can match {}", text::some_of(matchable.unique())))
                .usage());
        }
        let absent = defined
            .iter()
            .filter(|name| !only_missing && self.admits(name) && !existing.contains(name));
        plan.warnings.extend(absent.map(|name| {
            Notice::new(format!("the config defines {name}, which the cluster does not have"))
        }));

        let wanted = |group: &&Group| {
            defined.contains(&group.id.name.as_str()) != only_missing && self.admits(&group.id.name)
        };
        let selected = known.into_iter().filter(wanted).collect_vec();
        let chosen =
            self.chosen.get_or_init(|| selected.iter().map(|group| group.id.clone()).collect());
        Ok(selected.into_iter().filter(|group| chosen.contains(&group.id)).collect())
    }

    fn admits(&self, name: &str) -> bool {
        let matches = |globs: &[GlobMatcher]| globs.iter().any(|glob| glob.is_match(name));
        (self.include.is_empty() || matches(&self.include)) && !matches(&self.exclude)
    }
}

/// eksctl sees its own stacks and EKS's managed groups: no plain Auto Scaling group, no Karpenter pool.
fn is_listed_by_eksctl(group: &Group, groups: &Groups) -> bool {
    matches!(&*group.id.provider, "eks" | "eksctl")
        && (!groups.has_gone(group) || group.record.is_some())
}

/// The cloud's name for the cluster, as eksctl's users give it.
#[derive(Clone, Default, Deserialize)]
pub struct EksClusterName {
    pub name: Option<String>,
    #[cfg_attr(not(feature = "aws"), expect(dead_code))]
    pub region: Option<String>,
}

impl EksClusterName {
    /// `--cluster` means the EKS cluster, unless the kubeconfig has a cluster of that name, or AWS
    /// will not be asked whether the two are the same.
    pub fn take(
        connection: &mut ConnectionFlags,
        config: Option<&ClusterConfig>,
        asks_aws: bool,
    ) -> Result<Self> {
        let mut named = config.map(|config| config.metadata.clone()).unwrap_or_default();
        let Some(typed) = connection.cluster.clone() else { return Ok(named) };
        if asks_aws && !Config::names(connection, Entries::Clusters)?.contains(&typed) {
            if let Some(other) = named.name.as_ref().filter(|name| **name != typed) {
                return Err(Notice::new(format!(
                    "--cluster says {typed}, but the config file says {other}"
                ))
                .usage());
            }
            named.name = connection.cluster.take();
        }
        Ok(named)
    }
}
