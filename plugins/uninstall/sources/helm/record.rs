//! One revision of a release, as the Secret and ConfigMap drivers store it.

use std::io::{Read, Write};

use anyhow::{Context, Result};
use base64::prelude::*;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::core::Expression;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use teardown::cluster::Query;
use teardown::object::Object;
use teardown::yaml::{self, SIZE_LIMIT};

use super::hook::{Event, Hook, Stored};
use crate::sources::manifests::{self, Manifest};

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
    chart: Chart,
    manifest: String,
    hooks: Option<Vec<Stored>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Info {
    pub status: Status,
    first_deployed: String,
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

/// One for each driver. `filter` narrows it by the labels `name`, `status` and `version`.
pub fn queries(namespace: Option<&str>, filter: Expression) -> [Query; 2] {
    let labels = [Expression::Equal("owner".into(), "helm".into()), filter];
    [Query::of::<Secret>(namespace), Query::of::<ConfigMap>(namespace)]
        .map(|query| query.labels(kube::core::Selector::from_iter(labels.clone())))
}

pub fn is_record(object: &Object) -> bool {
    (object.is::<Secret>() || object.is::<ConfigMap>())
        && object.meta.label("owner") == Some("helm")
        && object.name().starts_with("sh.helm.release.")
}

pub fn revision(record: &Object) -> u64 {
    record.meta.label("version").and_then(|number| number.parse().ok()).unwrap_or_default()
}

impl Record {
    pub fn decode(record: &Object) -> Result<Self> {
        unpack(record)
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

    pub fn first_deployed(&self) -> Option<Timestamp> {
        self.info.first_deployed.parse().ok()
    }

    pub(super) fn manifests(&self) -> Result<Vec<Manifest>> {
        self.parse(&self.manifest)
    }

    pub(super) fn definitions(&self) -> Result<Vec<Manifest>> {
        let parsed = self.definition_files().map(|text| self.parse(&text));
        itertools::Itertools::flatten_ok(parsed).collect()
    }

    /// All the YAML that it has applied or may apply.
    pub(super) fn texts(&self) -> impl Iterator<Item = String> {
        let hooks = self.hooks.iter().flatten().map(|hook| &hook.manifest);
        self.definition_files().chain(hooks.chain([&self.manifest]).cloned())
    }

    fn definition_files(&self) -> impl Iterator<Item = String> {
        let is_definition = |file: &&File| {
            let extensions = [".yaml", ".yml", ".json"];
            file.name.starts_with("crds/") && extensions.iter().any(|it| file.name.ends_with(it))
        };
        let files = self.chart.files.iter().flatten().filter(is_definition);
        files.filter_map(|file| {
            yaml::decode(&BASE64_STANDARD.decode(file.data.as_ref()?).ok()?).ok()
        })
    }

    pub(super) fn hooks(&self) -> Result<Vec<Hook>> {
        let mut hooks = Vec::new();
        for stored in self.hooks.iter().flatten() {
            match self.parse(&stored.manifest) {
                Ok(parsed) => hooks.extend(parsed.into_iter().map(|it| Hook::new(stored, it))),
                // A hook with a generated name cannot be found again, and only delete hooks must run.
                Err(_)
                    if !stored.runs_on(Event::PreDelete) && !stored.runs_on(Event::PostDelete) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(hooks)
    }

    /// Helm cuts at any `---` that starts a line, even with text straight after it.
    pub(super) fn parse(&self, text: &str) -> Result<Vec<Manifest>> {
        let text = format!("\n{text}").replace("\n---", "\n---\n");
        manifests::parse(&self.chart().name, &text)
    }
}

/// A merge patch that gives the record a new status. Unknown fields survive it.
pub fn rewritten(record: &Object, status: Status, pre_delete_ran: bool) -> Result<Value> {
    let mut release: Value = unpack(record)?;
    let now = Timestamp::now();
    release["info"]["status"] = json!(status);
    if status != Status::Superseded {
        let progress = if status == Status::Uninstalled { "complete" } else { "in progress" };
        release["info"]["deleted"] = json!(now);
        release["info"]["description"] = format!("Uninstallation {progress}").into();
    }
    for hook in release.get_mut("hooks").and_then(Value::as_array_mut).into_iter().flatten() {
        if pre_delete_ran && Stored::deserialize(&*hook)?.runs_on(Event::PreDelete) {
            hook["last_run"] =
                json!({"started_at": now, "completed_at": now, "phase": "Succeeded"});
        }
    }
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    packed.write_all(&serde_json::to_vec(&release)?)?;
    let mut data = BASE64_STANDARD.encode(packed.finish()?);
    if record.is::<Secret>() {
        data = BASE64_STANDARD.encode(data);
    }
    let labels = json!({"status": status, "modifiedAt": now.as_second().to_string()});
    Ok(json!({"metadata": {"labels": labels}, "data": {"release": data}}))
}

/// The error quotes nothing: a record holds the release's values.
fn unpack<T: DeserializeOwned>(record: &Object) -> Result<T> {
    let read = || {
        let whole: Value = record.parse().ok()?;
        let mut bytes = BASE64_STANDARD.decode(whole["data"]["release"].as_str()?).ok()?;
        if record.is::<Secret>() {
            bytes = BASE64_STANDARD.decode(bytes).ok()?;
        }
        if bytes.starts_with(&[0x1f, 0x8b]) {
            let packed = std::mem::take(&mut bytes);
            GzDecoder::new(&packed[..]).take(SIZE_LIMIT as u64).read_to_end(&mut bytes).ok()?;
        }
        bytes.starts_with(b"{").then(|| serde_json::from_slice(&bytes).ok())?
    };
    read().with_context(|| format!("{record} is damaged: it does not hold a Helm release"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::planner::tests::object;

    const RELEASE: &str = r#"{"info": {"status": "failed"}, "config": {"password": "hunter2"}, "later": 1,
        "manifest": "---apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n--- # x\n"}"#;

    fn record(content: &[u8]) -> std::sync::Arc<Object> {
        object("ConfigMap", "record", json!({"data/release": BASE64_STANDARD.encode(content)}))
    }

    #[test]
    fn a_plain_record_is_read_and_keeps_unknown_fields_when_rewritten() {
        let plain = record(RELEASE.as_bytes());
        assert_eq!(Record::decode(&plain).unwrap().manifests().unwrap()[0].key.name, "a");
        let patch = rewritten(&plain, Status::Uninstalled, false).unwrap();
        let whole: Value =
            unpack(&object("ConfigMap", "record", json!({"data": patch["data"]}))).unwrap();
        assert_eq!((&whole["later"], &whole["info"]["status"]), (&json!(1), &json!("uninstalled")));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_damaged_record_is_named_and_never_quoted(at in 0..RELEASE.len(), junk: Vec<u8>, packed: bool) {
            let magic = if packed { &[0x1f, 0x8b][..] } else { &[] };
            let damaged = record(&[magic, &RELEASE.as_bytes()[..at], &junk].concat());
            let error = format!("{:#}", Record::decode(&damaged).err().unwrap());
            prop_assert_eq!(error, "ConfigMap apps/record is damaged: it does not hold a Helm release");
        }
    }
}
