//! Adds to a backup folder, which other runs may be adding to as well.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;
use serde_json::value::RawValue;

use super::index::{self, Entry, HEADING, Index, Origin};
use super::{Edit, Recipients, Saved, Section, files, is_confidential, restorable};
use crate::object::{Key, Object, Uid, webhooks};
use crate::yaml;

/// What becomes of [confidential](is_confidential) objects.
pub enum Secrets {
    Encrypted(Recipients),
    InTheClear,
    /// With the reason.
    LeftOut(String),
    /// They are encrypted to the key that this file is to hold.
    AwaitingKey(PathBuf),
}

impl Secrets {
    /// Returns the key's file, if it has made one.
    pub fn make_key(&mut self) -> Option<PathBuf> {
        let Self::AwaitingKey(path) = self else { return None };
        let path = path.clone();
        *self = match Recipients::of_new_key(&path) {
            Ok(recipients) => Self::Encrypted(recipients),
            Err(error) => {
                Self::LeftOut(format!("no key can be made at {}: {error:#}", path.display()))
            }
        };
        matches!(self, Self::Encrypted(_)).then_some(path)
    }
}

pub enum Record {
    Object(Saved),
    Edit(Edit),
    Unsaved(Key),
}

pub struct Writer {
    pub folder: PathBuf,
    pub origin: Origin,
    pub secrets: Secrets,
    /// The name of the file that marks the job as unfinished.
    pub marker: String,
    pub made: Vec<Key>,
}

impl Writer {
    /// Returns once `records` are on disk.
    pub fn commit(&mut self, records: &[Record]) -> Result<()> {
        if records
            .iter()
            .any(|record| matches!(record, Record::Object((_, it)) if is_confidential(it)))
        {
            self.secrets.make_key();
        }
        files::make_folder(&self.folder)?;
        let marker = files::open(&self.folder.join(&self.marker))?;
        // Some network file systems have no locks, and one run at a time needs none.
        marker.lock().ok();
        let mut index = match Index::read(&self.folder)? {
            Some(index) => index,
            // First of all, since documents without an index mean a damaged backup.
            None => {
                let mut index = Index::new(self.origin.clone());
                index.write(&self.folder)?;
                index
            }
        };
        index.made = index.made.iter().chain(&self.made).unique().cloned().collect();
        let mut objects = Vec::new();
        for record in records {
            match record {
                Record::Object(saved) if self.leaves_out(&saved.1) => {
                    index.unsaved.push(Key::of(&saved.1))
                }
                Record::Object(saved) => objects.push(saved),
                Record::Edit(edit) => index.edits.push(edit.clone()),
                Record::Unsaved(key) => index.unsaved.push(key.clone()),
            }
        }
        self.add(&objects, &mut index)?;
        index.write(&self.folder)
    }

    fn leaves_out(&self, object: &Object) -> bool {
        matches!(self.secrets, Secrets::LeftOut(_)) && is_confidential(object)
    }

    fn add(&self, objects: &[&Saved], index: &mut Index) -> Result<()> {
        let earlier = index.objects.iter().map(|entry| (&entry.uid, entry));
        let earlier: HashMap<_, _> = earlier.collect();
        let rewritten = index.edits.iter().filter(|edit| !edit.withheld.is_empty());
        let rewritten: HashSet<&Uid> = rewritten.map(|edit| &edit.uid).collect();
        // A later version that is only on its way out would hide the one worth having.
        let is_news = |object: &Object| {
            earlier.get(object.uid()).is_none_or(|known| {
                known.resource_version != object.meta.resource_version
                    && !object.meta.is_terminating()
                    && !rewritten.contains(object.uid())
            })
        };
        let news = objects.iter().rev().filter(|(_, object)| is_news(object));
        let news = news.unique_by(|(_, object)| object.uid()).collect_vec();
        let sealed = (1..).map(sealed_name).find(|name| !self.folder.join(name).exists());
        let sealed = sealed.unwrap_or_default();

        let (mut texts, mut entries) = (BTreeMap::<&str, String>::new(), Vec::new());
        // Applied before their Service and its pods, webhooks would refuse what follows.
        for (section, object) in
            news.into_iter().rev().sorted_by_key(|it| webhooks::is_webhook(&it.1))
        {
            let value = match section {
                Section::Finished => restorable::record(object)?,
                _ => restorable::restorable(object)?,
            };
            let document = yaml::to_string(&value)?;
            let is_sealed = is_confidential(object) && !matches!(self.secrets, Secrets::InTheClear);
            let file = if is_sealed { &sealed } else { section.file() };
            texts.entry(file).or_default().extend(["---\n", &document]);
            entries.push(Entry {
                key: Key::of(object),
                plural: object.resource.plural.clone(),
                uid: object.uid().clone(),
                resource_version: object.meta.resource_version.clone(),
                file: file.into(),
                checksum: (!is_sealed).then(|| index::checksum(&document)),
                owners: object.meta.owner_references.clone(),
                managed_fields: object.managed_fields().map(RawValue::to_owned),
                assigned: restorable::assigned(object)?,
            });
        }
        for (file, text) in texts {
            match &self.secrets {
                Secrets::Encrypted(recipients) if file == sealed => {
                    files::replace(&self.folder, file, &recipients.encrypt(&text)?[..])?
                }
                _ => extend(&self.folder, file, &text)?,
            }
        }
        if !entries.is_empty() {
            files::sync_folder(&self.folder)?;
        }
        index.objects.extend(entries);
        Ok(())
    }
}

/// Nothing can be added to an age file without its private key, so each save makes one.
fn sealed_name(number: u32) -> String {
    if number == 1 { "secrets.yaml.age".into() } else { format!("secrets-{number}.yaml.age") }
}

fn extend(folder: &Path, name: &str, text: &str) -> io::Result<()> {
    match File::open(folder.join(name)) {
        Ok(earlier) => files::replace(folder, name, earlier.chain(text.as_bytes())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            files::replace(folder, name, HEADING.as_bytes().chain(text.as_bytes()))
        }
        Err(error) => Err(error),
    }
}
