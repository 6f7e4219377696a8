//! Which groups a command is about: by name, or by eksctl's config file and its filters.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use globset::GlobMatcher;
use itertools::Itertools;
use teardown::error::Notice;
use teardown::{Plan, text};

use crate::model::{ClusterConfig, ClusterIndex, Group, GroupId, Groups, Purpose};

pub struct Selection {
    pub names: Vec<String>,
    pub ignore_not_found: bool,
    /// It selects where there are no names.
    pub file: Option<FileSelection>,
}

pub struct FileSelection {
    pub config: ClusterConfig,
    pub include: Vec<GlobMatcher>,
    pub exclude: Vec<GlobMatcher>,
    pub only_missing: bool,
}

pub struct NodeNames {
    names: BTreeSet<String>,
    ignore_not_found: bool,
}

impl NodeNames {
    pub fn find(&self, index: &ClusterIndex) -> Result<BTreeSet<String>> {
        match self.names.iter().find(|name| !index.nodes.contains_key(*name)) {
            Some(name) if !self.ignore_not_found => bail!("there is no node {name:?}"),
            _ => Ok(self.names.clone()),
        }
    }
}

impl Selection {
    pub fn config(&self) -> Option<&ClusterConfig> {
        self.file.as_ref().map(|file| &file.config)
    }

    /// Splits off the names that are a node's, as in `node/NAME`.
    pub fn take_nodes(&mut self) -> NodeNames {
        let node_in = |name: &str| {
            ["node/", "nodes/", "no/"]
                .iter()
                .find_map(|kind| Some(name.strip_prefix(kind)?.to_owned()))
        };
        let names = self.names.iter().filter_map(|name| node_in(name)).collect();
        self.names.retain(|name| node_in(name).is_none());
        NodeNames { names, ignore_not_found: self.ignore_not_found }
    }

    /// What stands in the way goes into `plan`. A file selects no more than the groups that the
    /// user was `shown` before the question.
    pub fn select<'a>(
        &self,
        plan: &mut Plan,
        groups: &'a Groups,
        purpose: Purpose,
        shown: Option<&Vec<GroupId>>,
    ) -> Result<Vec<&'a Group>> {
        let selected = match &self.file {
            Some(file) if self.names.is_empty() => {
                let mut selected = file.select(plan, groups)?;
                selected.retain(|group| shown.is_none_or(|ids| ids.contains(&group.id)));
                selected
            }
            _ => {
                if purpose.needs_provider() {
                    groups.check_known(&self.names)?;
                }
                groups.named(&self.names, self.ignore_not_found)?
            }
        };
        plan.targets = selected.iter().map(|group| group.id.name.clone()).collect();
        Ok(selected)
    }
}

impl FileSelection {
    fn select<'a>(&self, plan: &mut Plan, groups: &'a Groups) -> Result<Vec<&'a Group>> {
        // Unless the cloud confirms it, the file may describe another cluster altogether.
        plan.blockers.extend(groups.unavailable.iter().cloned());
        if !groups.unavailable.is_empty() || !groups.refusals.is_empty() {
            return Ok(Vec::new());
        }
        let defined = self.config.groups().map(|group| group.name.as_str()).collect_vec();
        if self.only_missing && defined.is_empty() {
            let why = "the config defines no group, so --only-missing would select them all";
            let hint = "check the file; to remove every group, name them";
            plan.blockers.push(Notice::new(why).hint(hint));
            return Ok(Vec::new());
        }
        let known = groups.all.iter().filter(|group| is_listed_by_eksctl(group, groups));
        let existing = known.clone().map(|group| group.id.name.as_str()).collect_vec();
        let mut matchable = defined.clone();
        if self.only_missing {
            matchable.extend(&existing);
        } else {
            for name in defined.iter().filter(|name| self.admits(name) && !existing.contains(name))
            {
                let why = format!("the config defines {name}, which the cluster does not have");
                plan.warnings.push(Notice::new(why));
            }
        }
        let is_idle = |glob: &&GlobMatcher| !matchable.iter().any(|name| glob.is_match(name));
        if let Some(idle) = self.include.iter().find(is_idle) {
            let why = Notice::new(format!("--include {} matches no group", idle.glob()));
            let hint = format!("it can match {}", text::some_of(matchable.iter().unique()));
            return Err(why.hint(hint).usage());
        }
        let wanted = |name: &str| defined.contains(&name) != self.only_missing && self.admits(name);
        Ok(known.filter(|group| wanted(&group.id.name)).collect())
    }

    /// As in eksctl, an exclusion beats an inclusion.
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
