//! Reads a backup whole, and checks it, so that a restore never stops halfway for a bad file.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use super::index::{self, Entry, Index, Origin};
use super::{Edit, Identities, Section, files};
use crate::error::Notice;
use crate::object::status::has_finished;
use crate::object::{Key, Object, Owner, Resource};
use crate::yaml;

#[derive(Default)]
pub struct Contents {
    /// None for format 1, which holds the objects alone: no UIDs, owners or field managers.
    pub origin: Option<Origin>,
    pub objects: Vec<Stored>,
    /// Oldest first.
    pub edits: Vec<Edit>,
    pub unsaved: Vec<Key>,
    /// What is encrypted, and was not opened.
    pub unopened: Vec<Key>,
    pub made: Vec<Key>,
}

pub struct Stored {
    /// With its old UID, owners and field managers. In format 1 its resource has no plural.
    pub object: Object,
    pub is_finished: bool,
    /// See [`Entry::assigned`].
    pub assigned: Value,
}

impl Contents {
    /// Without `identities`, what is encrypted is left out.
    pub fn read(folder: &Path, identities: Option<&Identities>) -> Result<Self> {
        match Index::read(folder)? {
            Some(index) => Self::indexed(folder, index, identities),
            None => Ok(Self { objects: unindexed(folder)?, ..Self::default() }),
        }
    }

    fn indexed(folder: &Path, index: Index, identities: Option<&Identities>) -> Result<Self> {
        let (mut files, mut objects) = (HashMap::new(), BTreeMap::<Key, Stored>::new());
        let mut unopened = Vec::new();
        for entry in &index.objects {
            let Entry { key, file, checksum, .. } = entry;
            if checksum.is_none() && identities.is_none() {
                unopened.push(key.clone());
                continue;
            }
            if !files.contains_key(file) {
                let keys = identities.filter(|_| checksum.is_none());
                files.insert(file, Documents::read(folder, file, keys)?);
            }
            // The last version of the first object of its name: a later one was made during the removal.
            let owners = match objects.get(key).map(|earlier| &earlier.object.meta) {
                Some(earlier) if earlier.uid != entry.uid => continue,
                // Its owner was deleted without it in between.
                Some(earlier) if entry.owners.is_empty() => &earlier.owner_references,
                _ => &entry.owners,
            };
            objects.insert(key.clone(), files[file].find(entry, owners)?);
        }
        let unsaved = index.unsaved.into_iter().filter(|key| !objects.contains_key(key));
        Ok(Self {
            origin: Some(index.origin),
            unsaved: unsaved.unique().collect(),
            unopened: unopened.into_iter().unique().collect(),
            objects: objects.into_values().collect(),
            edits: index.edits,
            made: index.made,
        })
    }
}

/// The documents of one file.
enum Documents {
    Clear(HashMap<u32, String>),
    Decrypted(HashMap<Key, Value>),
}

impl Documents {
    fn read(folder: &Path, name: &str, identities: Option<&Identities>) -> Result<Self> {
        ensure!(Path::new(name).file_name() == Some(name.as_ref()), "{} is damaged", index::FILE);
        let bytes = files::read(&folder.join(name))?;
        let Some(identities) = identities else {
            let documents = split(&yaml::decode(&bytes)).into_iter();
            return Ok(Self::Clear(documents.map(|text| (index::checksum(&text), text)).collect()));
        };
        let text =
            identities.decrypt(&bytes).map_err(|_| anyhow!("{name} is cut short or damaged"))?;
        let Some(text) = text else {
            let hint =
                "pass its private key with --identity, or --without-secrets to restore the rest";
            bail!(Notice::new(format!("no key here opens {name}")).hint(hint));
        };
        let keyed =
            parse_all(&text)?.into_iter().map(|value| Ok((Key::of(&object(&value, "")?), value)));
        keyed.collect::<Result<_>>().map(Self::Decrypted)
    }

    fn find(&self, entry: &Entry, owners: &[Owner]) -> Result<Stored> {
        let found = match (self, entry.checksum) {
            (Self::Clear(all), Some(sum)) => all.get(&sum).and_then(|text| parse(text).ok()?.pop()),
            (Self::Decrypted(all), None) => all.get(&entry.key).cloned(),
            _ => None,
        };
        let damaged = || {
            format!(
                "{} is cut short or was changed: {} is not as it was saved",
                entry.file, entry.key
            )
        };
        let mut value =
            found.filter(|value| value["metadata"].is_object()).with_context(damaged)?;
        let metadata = &mut value["metadata"];
        metadata["uid"] = entry.uid.as_str().into();
        metadata["ownerReferences"] = serde_json::to_value(owners)?;
        metadata["managedFields"] = serde_json::to_value(&entry.managed_fields)?;
        let object = object(&value, &entry.plural)?;
        ensure!(Key::of(&object) == entry.key, damaged());
        let is_finished = entry.file == Section::Finished.file() || has_finished(&object);
        Ok(Stored { object, is_finished, assigned: entry.assigned.clone() })
    }
}

pub(super) fn has_documents(folder: &Path) -> bool {
    Section::FILED.iter().any(|section| folder.join(section.file()).exists())
}

/// Format 1. Of an object's versions the last counts.
fn unindexed(folder: &Path) -> Result<Vec<Stored>> {
    ensure!(has_documents(folder), "it holds neither {} nor objects.yaml", index::FILE);
    let mut objects = BTreeMap::new();
    for section in Section::FILED.into_iter().filter(|it| folder.join(it.file()).exists()) {
        let name = section.file();
        let text = yaml::decode(&files::read(&folder.join(name))?);
        ensure!(!text.contains(index::HEADING.trim_end()), "{} is missing", index::FILE);
        // There is no checksum, and what is left of a document may well parse.
        ensure!(text.ends_with('\n'), "{name} is cut short: its last line does not end");
        for value in parse_all(&text).with_context(|| format!("{name} is damaged"))? {
            let object = object(&value, "").with_context(|| format!("{name} is damaged"))?;
            let is_finished = section == Section::Finished;
            objects.insert(Key::of(&object), Stored { object, is_finished, assigned: Value::Null });
        }
    }
    Ok(objects.into_values().collect())
}

/// A whole file may be past the size limit for YAML. No value that we write starts a line with `---`.
fn split(text: &str) -> Vec<String> {
    let runs = text.lines().chunk_by(|line| line.trim_end() == "---");
    runs.into_iter()
        .filter(|(is_rule, _)| !is_rule)
        .map(|(_, mut lines)| lines.join("\n") + "\n")
        .collect()
}

fn parse_all(text: &str) -> Result<Vec<Value>> {
    split(text).iter().map(|document| parse(document)).flatten_ok().collect()
}

fn parse(text: &str) -> Result<Vec<Value>> {
    yaml::documents(text)?.iter().map(yaml::Document::typed).collect()
}

fn object(value: &Value, plural: &str) -> Result<Object> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Kind<'a> {
        api_version: &'a str,
        kind: &'a str,
    }
    let Kind { api_version, kind } =
        Kind::deserialize(value).ok().context("a document has no apiVersion or no kind")?;
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let is_name =
        |text: &str| text.chars().all(|it| it.is_ascii_alphanumeric() || "-.".contains(it));
    ensure!([group, version, plural].into_iter().all(is_name), "a {kind} has no valid apiVersion");
    let object = Object::from_value(Resource::new(group, version, kind, plural), value)?;
    ensure!(!object.name().is_empty(), "a {kind} has no name");
    Ok(object)
}
