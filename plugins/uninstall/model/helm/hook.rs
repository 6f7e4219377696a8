//! A release's hooks.

use std::fmt;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;
use teardown::object::Object;

use crate::model::manifests::Manifest;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    PreDelete,
    PostDelete,
}

impl Event {
    pub const ALL: [Self; 2] = [Self::PreDelete, Self::PostDelete];
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::PreDelete => "pre-delete",
            Self::PostDelete => "post-delete",
        })
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Stored {
    /// Its template.
    pub path: String,
    pub manifest: String,
    events: Option<Vec<String>>,
    weight: i64,
    delete_policies: Option<Vec<String>>,
    last_run: LastRun,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct LastRun {
    phase: String,
}

impl Stored {
    pub fn runs_on(&self, event: Event) -> bool {
        self.events.iter().flatten().contains(&event.to_string())
    }
}

#[derive(Clone)]
pub struct Hook {
    pub manifest: Manifest,
    stored: Stored,
}

impl Hook {
    pub(super) fn new(stored: &Stored, manifest: Manifest) -> Self {
        Self { manifest, stored: stored.clone() }
    }

    pub fn runs_on(&self, event: Event) -> bool {
        self.stored.runs_on(event)
    }

    pub(super) fn has_succeeded(&self) -> bool {
        self.stored.last_run.phase == "Succeeded"
    }

    /// Helm's `hookByWeight`.
    pub(super) fn rank(&self) -> (i64, String) {
        (self.stored.weight, self.manifest.key.name.clone())
    }

    pub fn goes_on_success(&self) -> bool {
        self.has_policy("hook-succeeded")
    }

    pub fn goes_on_failure(&self) -> bool {
        self.has_policy("hook-failed")
    }

    fn has_policy(&self, policy: &str) -> bool {
        self.stored.delete_policies.iter().flatten().any(|given| given == policy)
    }

    /// What its containers run, on one line. Empty if it is no Job or Pod.
    pub fn command(&self) -> String {
        fn list<'a>(value: &'a Value, fields: [&str; 2]) -> impl Iterator<Item = &'a Value> {
            fields.map(|field| value[field].as_array()).into_iter().flatten().flatten()
        }
        let spec = &self.manifest.body().unwrap_or_default()["spec"];
        let pod = spec.pointer("/template/spec").unwrap_or(spec);
        let mut commands = list(pod, ["initContainers", "containers"]).map(|container| {
            let image =
                if container["command"].is_null() { Some(&container["image"]) } else { None };
            let words = image.into_iter().chain(list(container, ["command", "args"]));
            words.filter_map(Value::as_str).flat_map(str::split_whitespace).join(" ")
        });
        commands.join("; ")
    }
}

/// Helm puts none of the release's marks on a hook, so this one must do.
pub fn is_hook(object: &Object) -> bool {
    object.meta.annotation("helm.sh/hook").is_some()
}
