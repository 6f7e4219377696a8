//! What one revision of a release records.

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use itertools::Itertools;
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use teardown::object::{Key, Object};
use teardown::yaml;

use super::hook::{Event, Hook, Stored};
use super::{ReleaseName, storage};
use crate::model::manifests::{self, Manifest, Part};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Uninstalling,
    Uninstalled,
    Superseded,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Record {
    pub info: Info,
    /// Where its objects are. Flux can file the record in another namespace.
    namespace: Option<String>,
    chart: Chart,
    manifest: String,
    hooks: Option<Vec<Stored>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Info {
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Chart {
    metadata: ChartMetadata,
    files: Option<Vec<File>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChartMetadata {
    pub name: String,
    pub version: String,
    pub app_version: String,
    dependencies: Option<Vec<IgnoredAny>>,
}

#[derive(Deserialize)]
struct File {
    name: String,
    data: Option<String>,
}

impl Record {
    pub fn decode(record: &Object) -> Result<Self> {
        storage::unpack(record)
    }

    /// What its objects' marks call the release that is filed as `filed`.
    pub fn mark(&self, filed: &ReleaseName) -> ReleaseName {
        let namespace = self.namespace.as_ref().unwrap_or(&filed.namespace).clone();
        ReleaseName { namespace, name: filed.name.clone() }
    }

    pub fn chart(&self) -> &ChartMetadata {
        &self.chart.metadata
    }

    /// A chart need not declare what is in its `charts/` folder, but Helm names each template.
    pub fn has_subcharts(&self) -> bool {
        let ChartMetadata { name, dependencies, .. } = self.chart();
        dependencies.iter().flatten().next().is_some()
            || self.manifest.contains(&format!("\n# Source: {name}/charts/"))
    }

    /// Whether Helm was waiting for one of its hooks when it last wrote the record.
    pub fn runs_a_hook(&self) -> bool {
        self.hooks.iter().flatten().any(Stored::is_running)
    }

    pub(super) fn manifests(&self, part: Part) -> Result<Vec<Manifest>> {
        self.parse(&self.manifest, part)
    }

    /// Each file in the chart's `crds/`. A subchart's are not recorded.
    pub(super) fn definitions(&self) -> impl Iterator<Item = Result<Vec<Manifest>>> {
        self.definition_files().map(|file| {
            file.text()
                .and_then(|text| self.parse(&text, Part::ChartCrd))
                .with_context(|| file.name.clone())
        })
    }

    /// Every object that it has applied or may apply, with an error for each text that is no YAML.
    pub(super) fn shipped(&self) -> impl Iterator<Item = Result<Key>> {
        let hooks = self.hooks.iter().flatten().map(|hook| &hook.manifest);
        let texts = hooks.chain([&self.manifest]).cloned().map(Ok);
        let texts = texts.chain(self.definition_files().map(File::text));
        let documents = texts.map(|text| manifests::each(&self.chart().name, &separated(&text?)));
        // A document without a name, such as a hook with a generated one, names nothing.
        documents.flatten_ok().flatten_ok().map_ok(|manifest| manifest.key)
    }

    fn definition_files(&self) -> impl Iterator<Item = &File> {
        self.chart.files.iter().flatten().filter(|file| {
            let extension = file.name.rsplit('.').next().unwrap_or_default().to_lowercase();
            file.name.starts_with("crds/") && ["yaml", "yml", "json"].contains(&&*extension)
        })
    }

    /// A hook with a generated name cannot be found again, which matters only if it has yet to run.
    pub(super) fn hooks(&self) -> impl Iterator<Item = Result<Vec<Hook>>> {
        self.hooks.iter().flatten().filter_map(|stored| {
            match self.parse(&stored.manifest, Part::Hook) {
                Ok(parsed) => Some(Ok(parsed
                    .into_iter()
                    .map(|manifest| Hook::new(stored, manifest))
                    .collect())),
                Err(error) if Event::ALL.into_iter().any(|event| stored.runs_on(event)) => {
                    Some(Err(error.context(stored.path.clone())))
                }
                Err(_) => None,
            }
        })
    }

    fn parse(&self, text: &str, part: Part) -> Result<Vec<Manifest>> {
        let mut parsed = manifests::parse(&self.chart().name, &separated(text))?;
        for manifest in &mut parsed {
            manifest.part = part;
            manifest.key.namespace = manifest.key.namespace.take().or(self.namespace.clone());
        }
        Ok(parsed)
    }
}

/// Helm's `SplitManifests` cuts at any `---` that starts a line, even with text straight after it.
fn separated(text: &str) -> String {
    format!("\n{text}").replace("\n---", "\n---\n")
}

impl File {
    fn text(&self) -> Result<String> {
        let data = self.data.as_deref().unwrap_or_default();
        Ok(yaml::decode(&BASE64_STANDARD.decode(data).ok().context("it is not base64")?))
    }
}

/// A record with all its fields, so that those unknown to us survive a change.
#[derive(Deserialize, Serialize)]
struct Whole {
    info: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hooks: Option<Vec<Map<String, Value>>>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

/// A merge patch that gives the record a new status, in the words of `helm uninstall`.
pub fn rewritten(record: &Object, status: Status, pre_delete_ran: bool) -> Result<Value> {
    let (mut release, now) = (storage::unpack::<Whole>(record)?, Timestamp::now());
    release.info.insert("status".into(), json!(status));
    if status != Status::Superseded {
        let progress = if status == Status::Uninstalled { "complete" } else { "in progress" };
        release.info.insert("deleted".into(), json!(now));
        release.info.insert("description".into(), format!("Uninstallation {progress}").into());
    }
    for hook in release.hooks.iter_mut().flatten() {
        if pre_delete_ran
            && Stored::deserialize(&*hook).is_ok_and(|hook| hook.runs_on(Event::PreDelete))
        {
            let run = json!({"started_at": now, "completed_at": now, "phase": "Succeeded"});
            hook.insert("last_run".into(), run);
        }
    }
    let labels = json!({"status": status, "modifiedAt": now.as_second().to_string()});
    let mut patch = json!({"metadata": {"labels": labels}});
    match storage::pack(record, &serde_json::to_vec(&release)?)? {
        Some(data) => patch["data"] = json!({"release": data}),
        // A passing mark is not worth stopping for.
        None => ensure!(status == Status::Uninstalling, "{record} has no room for a new status"),
    }
    Ok(patch)
}
