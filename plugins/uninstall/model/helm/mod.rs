//! Helm 3's and Helm 4's releases, read from their records.

mod hook;
mod others;
mod record;
mod storage;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use anyhow::{Context, Result};
use itertools::Itertools;
use kube::core::Expression;
use teardown::cluster::Query;
pub use teardown::object::helm::{is_hook, is_record};
use teardown::object::{Key, Meta, Object};
use teardown::text::shell_word;

pub use self::hook::{Event, Hook};
pub use self::others::OtherReleases;
pub use self::record::{Record, Status, rewritten};
pub use self::storage::{in_force, newest, queries, revision};
use super::authors;
use super::manifests::{Manifest, Part};

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const RESOURCE_POLICY: &str = "helm.sh/resource-policy";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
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

    pub fn show_hooks(&self) -> String {
        format!("helm get hooks {} -n {}", shell_word(&self.name), shell_word(&self.namespace))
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

#[derive(Default)]
pub struct Release {
    /// As its records are filed.
    pub name: ReleaseName,
    /// Every revision's, oldest first.
    pub records: Vec<Arc<Object>>,
    pub latest: Record,
    /// Of every revision [in force](in_force), with the chart's `crds/` and the hooks.
    pub manifests: Vec<Manifest>,
    pub hooks: Vec<Hook>,
    /// What is wrong with files in `crds/` and with delete hooks. Helm need never have read those.
    pub unreadable_definitions: Vec<String>,
    pub unreadable_hooks: Vec<String>,
}

impl Release {
    /// `records` are oldest first, and those [in force](in_force) are whole. None if there are none.
    pub fn of(records: Vec<Arc<Object>>) -> Result<Option<Self>> {
        let Some(newest) = records.last().cloned() else { return Ok(None) };
        let (name, latest) = (ReleaseName::of_record(&newest), Record::decode(&newest)?);
        let mut release = Self { name, latest, records, ..Self::default() };
        if release.latest.info.status != Status::Uninstalled {
            release.read_contents().with_context(|| format!("cannot read {newest}"))?;
        }
        Ok(Some(release))
    }

    fn read_contents(&mut self) -> Result<()> {
        self.manifests = self.latest.manifests(Part::Template)?;
        for index in in_force(&self.records).into_iter().skip(1) {
            let earlier = Record::decode(&self.records[index])?;
            self.manifests.extend(earlier.manifests(Part::EarlierTemplate)?);
        }
        let crds;
        (crds, self.unreadable_definitions) = read_and_unread(self.latest.definitions());
        (self.hooks, self.unreadable_hooks) = read_and_unread(self.latest.hooks());
        self.manifests.extend(crds);
        self.manifests.extend(self.hooks.iter().map(|hook| hook.manifest.clone()));
        Ok(())
    }

    /// What its objects' marks call it.
    pub fn mark(&self) -> ReleaseName {
        self.latest.mark(&self.name)
    }

    /// Whether Helm made `crd` as it makes those in a subchart's `crds/`, for this release or another.
    pub fn may_have_brought(&self, crd: &Object) -> bool {
        self.latest.has_subcharts()
            && ReleaseName::marked_on(&crd.meta).is_none()
            && authors::began_with_helm(crd)
    }

    pub fn has_delete_hooks(&self) -> bool {
        self.hooks.iter().any(|hook| Event::ALL.into_iter().any(|event| hook.runs_on(event)))
    }

    pub fn is_delete_hook(&self, object: &Object) -> bool {
        let mut named = self.hooks.iter().filter(|hook| hook.manifest.key == Key::of(object));
        named.any(|hook| Event::ALL.into_iter().any(|event| hook.runs_on(event)))
    }

    /// In the order in which Helm runs them. None are due if an earlier attempt got past them.
    pub fn hooks_due(&self, event: Event) -> Vec<&Hook> {
        let hooks = self.hooks.iter().filter(|hook| hook.runs_on(event));
        if event == Event::PreDelete
            && self.latest.info.status == Status::Uninstalling
            && hooks.clone().all(Hook::has_succeeded)
        {
            return Vec::new();
        }
        hooks.sorted_by_key(|hook| hook.rank()).collect()
    }
}

fn read_and_unread<T>(parts: impl Iterator<Item = Result<Vec<T>>>) -> (Vec<T>, Vec<String>) {
    parts.map(|part| part.map_err(|error| format!("{error:#}"))).flatten_ok().partition_result()
}

/// Narrows a list to what Helm has labelled, as it has all of a release's objects since 3.2.
pub fn only_labelled(query: Query) -> Query {
    query.labels(Expression::Equal(MANAGED_BY.into(), "Helm".into()))
}

pub fn is_release_name(name: &str) -> bool {
    let allowed = |character: char| matches!(character, 'a'..='z' | '0'..='9' | '-' | '.');
    let alphanumeric = |character: char| character.is_ascii_alphanumeric();
    name.len() <= 63
        && name.chars().all(allowed)
        && name.starts_with(alphanumeric)
        && name.ends_with(alphanumeric)
}

/// Why a release's record is no ground to remove the `live` object of one of its manifests.
pub fn objection(manifest: &Manifest, live: &Object) -> Option<String> {
    let doubt = match manifest.part {
        Part::Hook if !is_hook(live) => "it only shares the name of a hook",
        Part::ChartCrd if !authors::began_with_helm(live) => "it was not installed by Helm",
        Part::Template | Part::EarlierTemplate if !is_marked(&live.meta) => {
            "it is not the one that Helm made, or Helm's marks were taken off it"
        }
        _ => return None,
    };
    Some(doubt.into())
}

pub fn is_marked(meta: &Meta) -> bool {
    ReleaseName::marked_on(meta).is_some() && meta.label(MANAGED_BY) == Some("Helm")
}

/// Why Helm would leave the `live` object of a manifest.
pub fn policy(manifest: &Manifest, live: &Object) -> Option<String> {
    let policy = keep_policy(|key| manifest.helm_annotation(key)).or_else(|| live_policy(live));
    policy.filter(|_| manifest.part != Part::File)
}

pub fn live_policy(live: &Object) -> Option<String> {
    keep_policy(|key| live.meta.annotation(key))
}

/// Why an object stays, if its policy says so. `annotation` looks on a manifest or a live object.
///
/// Helm leaves an object with any policy at all, so a misspelt one has always protected it.
pub fn keep_policy<'a>(annotation: impl Fn(&str) -> Option<&'a str>) -> Option<String> {
    let policy = annotation(RESOURCE_POLICY)?.trim();
    (!policy.eq_ignore_ascii_case("delete")).then(|| format!("it has {RESOURCE_POLICY}: {policy}"))
}
