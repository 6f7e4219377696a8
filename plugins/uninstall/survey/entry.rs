//! One declared object, and what proves that a live object of its name is the same.

use std::sync::Arc;

use teardown::object::{Object, Resource};

use super::{Candidate, Origin};
use crate::model::{Key, authors};
use crate::sources::helm::{self, ReleaseName};
use crate::sources::manifests::Manifest;

/// Where a manifest is from.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    File,
    Template,
    /// A template of a revision that the newest has not fully replaced.
    EarlierTemplate,
    ChartCrd,
    Hook,
}

impl Part {
    pub fn is_template(self) -> bool {
        matches!(self, Self::Template | Self::EarlierTemplate)
    }
}

pub struct Entry<'a> {
    pub manifest: &'a Manifest,
    pub part: Part,
    pub resource: Resource,
    pub key: Key,
}

impl Entry<'_> {
    pub fn candidate(&self, live: &Arc<Object>) -> Candidate {
        let (origin, reason) = match self.part {
            Part::File => (Origin::Declared, format!("in {}", self.manifest.file_name())),
            Part::Template => (Origin::Declared, "in the release".into()),
            // Marking the release as uninstalling erases the sign that a rollback failed.
            Part::EarlierTemplate => (Origin::Found, "in an earlier revision".into()),
            Part::ChartCrd => (Origin::Declared, "in the chart's crds/".into()),
            Part::Hook => (Origin::Hook, "left by a hook".into()),
        };
        Candidate { objection: self.objection(live), ..Candidate::new(live, origin, reason) }
    }

    fn objection(&self, live: &Object) -> Option<String> {
        let doubt = match self.part {
            Part::File => return None,
            Part::Hook if !helm::is_hook(live) => Some("it only shares the name of a hook"),
            Part::ChartCrd if !authors::began_with_helm(live) => {
                Some("it was not installed by Helm")
            }
            part if part.is_template() && !is_helms(live) => {
                Some("it is not the one that Helm made")
            }
            _ => None,
        };
        helm::keep_policy(|key| self.manifest.annotation(key))
            .or_else(|| helm::keep_policy(|key| live.meta.annotation(key)))
            .or(doubt.map(Into::into))
    }
}

/// Helm has marked what it applies only since 3.2.
fn is_helms(live: &Object) -> bool {
    ReleaseName::marked_on(&live.meta).is_some() || authors::include_helm(live)
}
