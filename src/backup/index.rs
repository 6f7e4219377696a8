//! `backup.json`: what a backup holds, and all that a restore needs beyond what kubectl could apply.

use std::path::Path;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Edit, files};
use crate::cluster::Cluster;
use crate::error::Notice;
use crate::object::{Key, Owner, Resource, Uid};
use crate::yaml;

pub const FILE: &str = "backup.json";
/// Folders of version 1 have no index.
const VERSION: u32 = 2;
/// Starts each file of documents, so that a lost index is not taken for version 1.
pub const HEADING: &str = "# kubectl-teardown backup; backup.json lists what is in it\n";

/// A document is part of the backup once this lists it.
#[derive(Deserialize, Serialize)]
pub struct Index {
    version: u32,
    pub origin: Origin,
    pub created: Timestamp,
    pub updated: Timestamp,
    /// In the order in which they were saved. An object may have several versions.
    pub objects: Vec<Entry>,
    pub edits: Vec<Edit>,
    /// What went, and could not be saved.
    pub unsaved: Vec<Key>,
    /// Our journals and helpers, which a run that does not finish leaves behind.
    pub made: Vec<Key>,
}

/// The run that began a backup.
#[derive(Clone, Deserialize, Serialize)]
pub struct Origin {
    pub plugin: String,
    pub command: String,
    pub cluster: ClusterId,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct ClusterId {
    pub context: String,
    pub server: String,
    /// That of the namespace `kube-system`, if the user may read it.
    pub uid: Option<Uid>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub key: Key,
    pub plural: String,
    pub uid: Uid,
    pub resource_version: String,
    pub file: String,
    /// Finds its document in the file. An encrypted one has none, as that would tell of its content.
    pub checksum: Option<u32>,
    pub owners: Vec<Owner>,
    pub managed_fields: Option<Box<RawValue>>,
    /// The fields of its spec that the document leaves out, and that a restore asks for again.
    pub assigned: Value,
}

impl Index {
    pub fn new(origin: Origin) -> Self {
        let now = Timestamp::now();
        Self {
            version: VERSION,
            origin,
            created: now,
            updated: now,
            objects: Vec::new(),
            edits: Vec::new(),
            unsaved: Vec::new(),
            made: Vec::new(),
        }
    }

    /// None if the folder has none.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let path = folder.join(FILE);
        if !path.exists() {
            return Ok(None);
        }
        let text = yaml::decode(&files::read(&path)?);
        let damaged = || format!("{FILE} is cut short or damaged");
        let Versioned { version } = serde_json::from_str(&text).ok().with_context(damaged)?;
        if version != VERSION {
            let message = format!("it has format {version}, which this release does not know");
            bail!(Notice::new(message).hint("upgrade, and run again"));
        }
        serde_json::from_str(&text).ok().with_context(damaged)
    }

    /// A run was stopped before it had saved anything.
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.edits.is_empty() && self.unsaved.is_empty()
    }

    pub fn write(&mut self, folder: &Path) -> Result<()> {
        self.updated = Timestamp::now();
        files::replace(folder, FILE, &serde_json::to_vec(self)?[..])?;
        Ok(files::sync_folder(folder)?)
    }
}

impl ClusterId {
    pub async fn of(cluster: &Cluster) -> Self {
        let system = cluster.get(&Resource::of::<Namespace>(), None, "kube-system").await;
        Self {
            context: cluster.config().context.clone().unwrap_or_default(),
            server: cluster.config().server.clone(),
            uid: system.ok().flatten().map(|namespace| namespace.meta.uid),
        }
    }

    /// An address may lead to another cluster tomorrow, so it counts only where a UID is unknown.
    pub fn is(&self, other: &Self) -> bool {
        match (&self.uid, &other.uid) {
            (Some(own), Some(others)) => own == others,
            _ => self.server == other.server,
        }
    }

    pub fn name(&self) -> &str {
        if self.context.is_empty() { &self.server } else { &self.context }
    }
}

/// Of a document's text, whatever an editor or git makes of line endings, blank lines and comments.
pub fn checksum(document: &str) -> u32 {
    let mut sum = flate2::Crc::new();
    for line in document.lines().map(str::trim_end) {
        if !line.is_empty() && !line.starts_with('#') {
            sum.update(line.as_bytes());
            sum.update(b"\n");
        }
    }
    sum.sum()
}
