//! Helm 3's and Helm 4's releases, read from their records.

mod hook;
mod neighbours;
mod record;

use std::sync::Arc;

use anyhow::{Context, Result};
use itertools::Itertools;
use kube::core::Expression;
use teardown::cluster::Query;
use teardown::object::{Meta, Object};

pub use self::hook::{Event, Hook, is_hook};
pub use self::neighbours::Neighbours;
pub use self::record::{Record, Status, is_record, queries, revision, rewritten};
use super::manifests::Manifest;

const RESOURCE_POLICY: &str = "helm.sh/resource-policy";

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ReleaseName {
    pub namespace: String,
    pub name: String,
}

impl ReleaseName {
    /// The release that an object's marks say it belongs to.
    pub fn marked_on(meta: &Meta) -> Option<Self> {
        let namespace = meta.annotation("meta.helm.sh/release-namespace");
        Some(Self {
            name: meta.annotation("meta.helm.sh/release-name")?.into(),
            namespace: namespace.or(meta.namespace.as_deref()).unwrap_or_default().into(),
        })
    }

    pub fn of_record(record: &Object) -> Self {
        Self {
            namespace: record.namespace().unwrap_or_default().into(),
            name: record.meta.label("name").unwrap_or_default().into(),
        }
    }
}

impl std::fmt::Display for ReleaseName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Helm release {}/{}", self.namespace, self.name)
    }
}

pub struct Release {
    pub name: ReleaseName,
    /// Every revision's, oldest first.
    pub records: Vec<Arc<Object>>,
    pub latest: Record,
    pub manifests: Vec<Manifest>,
    /// The chart's `crds/` folder.
    pub definitions: Vec<Manifest>,
    pub hooks: Vec<Hook>,
}

impl Release {
    /// `records` are oldest first, and those [in force](in_force) are whole. None if there are none.
    pub fn of(records: Vec<Arc<Object>>) -> Result<Option<Self>> {
        let Some(newest) = records.last().cloned() else { return Ok(None) };
        let mut release = Self {
            name: ReleaseName::of_record(&newest),
            latest: Record::decode(&newest)?,
            records,
            manifests: Vec::new(),
            definitions: Vec::new(),
            hooks: Vec::new(),
        };
        if release.latest.info.status != Status::Uninstalled {
            release.read_contents().with_context(|| format!("cannot read {newest}"))?;
        }
        Ok(Some(release))
    }

    fn read_contents(&mut self) -> Result<()> {
        self.manifests = self.latest.manifests()?;
        self.definitions = self.latest.definitions()?;
        self.hooks = self.latest.hooks()?;
        for index in in_force(&self.records).into_iter().skip(1) {
            self.manifests.extend(Record::decode(&self.records[index])?.manifests()?);
        }
        Ok(())
    }

    /// In the order in which Helm runs them. None are due if an earlier attempt got past them.
    pub fn hooks_due(&self, event: Event) -> Vec<&Hook> {
        let hooks = self.hooks.iter().filter(|hook| hook.runs_on(event));
        let passed = event == Event::PreDelete
            && self.latest.info.status == Status::Uninstalling
            && hooks.clone().all(Hook::has_succeeded);
        hooks.filter(|_| !passed).sorted_by_key(|hook| hook.rank()).collect()
    }
}

/// The places in `history` of the revisions whose objects may exist, newest first.
///
/// Helm removes a revision's objects only when it replaces that one with success. A rollback that
/// fails still marks the revision before it as superseded.
pub fn in_force(history: &[Arc<Object>]) -> Vec<usize> {
    let status = |index: usize| history.get(index).and_then(|record| record.meta.label("status"));
    let is_in_force = |&index: &usize| match status(index) {
        _ if index + 1 == history.len() => true,
        Some("superseded") => index + 2 == history.len() && status(index + 1) == Some("failed"),
        Some("uninstalled") => false,
        _ => true,
    };
    (0..history.len()).rev().filter(is_in_force).collect()
}

/// Narrows a list to what Helm has labelled, as it has all of a release's objects since 3.2.
pub fn only_labelled(query: Query) -> Query {
    query.labels(Expression::Equal("app.kubernetes.io/managed-by".into(), "Helm".into()))
}

pub fn is_release_name(name: &str) -> bool {
    let allowed = |character: char| matches!(character, 'a'..='z' | '0'..='9' | '-' | '.');
    let alphanumeric = |character: char| character.is_ascii_alphanumeric();
    name.len() <= 63
        && name.chars().all(allowed)
        && name.starts_with(alphanumeric)
        && name.ends_with(alphanumeric)
}

/// `annotation` looks one up on a manifest or on a live object.
pub fn has_keep_policy<'a>(annotation: impl Fn(&str) -> Option<&'a str>) -> bool {
    annotation(RESOURCE_POLICY).is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
}
