//! A release's hooks.

use std::fmt;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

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
    pub fn is_running(&self) -> bool {
        self.last_run.phase == "Running"
    }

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

    /// The image and the program of each container. Empty if it is no Job or Pod. Charts render
    /// passwords into arguments and scripts, so those are never shown.
    pub fn programs(&self) -> String {
        let pod = self.pod();
        let containers = ["initContainers", "containers"].map(|list| pod[list].as_array());
        let mut programs = containers.into_iter().flatten().flatten().map(|container| {
            let image = container["image"].as_str().unwrap_or_default();
            let first_word =
                container["command"][0].as_str().and_then(|it| it.split_whitespace().next());
            match first_word.filter(|word| !word.contains(['=', ':'])) {
                Some(program) => format!("{program} in {image}"),
                None => image.into(),
            }
        });
        programs.join("; ")
    }

    pub fn account(&self) -> String {
        let pod = self.pod();
        let name = pod["serviceAccountName"].as_str().or(pod["serviceAccount"].as_str());
        name.filter(|name| !name.is_empty()).unwrap_or("default").into()
    }

    fn pod(&self) -> Value {
        let spec = &self.manifest.body().unwrap_or_default()["spec"];
        spec.pointer("/template/spec").unwrap_or(spec).clone()
    }
}
