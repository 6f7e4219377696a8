//! What the user asked for.

use std::collections::HashMap;
use std::time::Duration;

use itertools::Itertools;
use kube::core::{Selector, SelectorExt};
use teardown::inventory::Policy;
use teardown::object::Labels;

use super::target::{Alias, Named, Target};

pub struct Options {
    pub selection: Selection,
    pub policy: Policy,
    pub logs: Logs,
    pub delete_jobs: bool,
    pub delete_experiments: bool,
    pub release_resumable: bool,
    pub max_deletions: Option<usize>,
}

impl Options {
    /// Whether the plan may delete a job itself, and not only what it holds.
    pub fn deletes_jobs(&self) -> bool {
        self.delete_jobs || self.delete_experiments || self.selection.is_forced()
    }
}

/// Whose logs are saved before their pods go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Logs {
    Failed,
    All,
    None,
}

pub struct Selection {
    pub targets: Vec<Target>,
    pub targets_by_name: HashMap<String, Vec<Target>>,
    pub selector: Option<Selector>,
    pub older_than: Option<Duration>,
    pub failed_older_than: Option<Duration>,
    pub prefix: Option<String>,
    pub running: bool,
    pub ignore_not_found: bool,
}

impl Selection {
    pub fn is_by_name(&self) -> bool {
        !self.targets.is_empty()
    }

    /// What it selects by, apart from ages and the flags that a rerun may have to add.
    pub fn identity(&self) -> String {
        let selector = self.selector.as_ref().map(Selector::to_string);
        let targets = self.targets.iter().map(Target::to_string).sorted();
        targets.chain(selector).chain(self.prefix.clone()).join(" ")
    }

    /// The user has named what goes, and said that it may still be at work.
    pub fn is_forced(&self) -> bool {
        self.running && self.is_by_name()
    }

    /// `labels` are worked out only if there is a selector.
    pub fn matches(&self, labels: impl FnOnce() -> Labels) -> bool {
        self.selector.as_ref().is_none_or(|selector| selector.matches(&labels()))
    }

    pub fn names(&self, alias: Alias) -> bool {
        self.targets_by_name.get(alias.1).into_iter().flatten().any(|target| target.picks(alias))
    }

    /// Without targets, everything is picked.
    pub fn picks(&self, candidate: &impl Named) -> bool {
        !self.is_by_name() || candidate.aliases().into_iter().any(|alias| self.names(alias))
    }
}
