//! Writes what is about to be deleted to a private folder.

mod restorable;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::{DirBuilder, OpenOptions};
use std::io::Write;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use itertools::Itertools;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Namespace, PersistentVolumeClaim, Pod, Secret};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use parking_lot::Mutex;

pub(crate) use self::restorable::restorable;
use crate::cluster::Cluster;
use crate::error::Notice;
use crate::kubectl::Kubectl;
use crate::object::status::{job_ending, pod_is_finished};
use crate::object::{Object, Uid};
use crate::yaml;

/// Where in the backup an object goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    /// Applied first, then awaited.
    Prerequisites,
    Objects,
    /// Beside the objects: it stays, and restoring it overwrites our edit.
    Edited,
    /// Only a record: applying a finished job would run it again.
    Finished,
}

impl Section {
    /// Where an object belongs, as far as its kind tells. None if its controller makes it again.
    pub fn of(object: &Object) -> Option<Self> {
        let is_derived = object.is::<Pod>()
            || ["ReplicaSet", "ControllerRevision"].contains(&&*object.resource.kind);
        if is_derived && object.meta.controller().is_some() {
            None
        } else if object.is::<Namespace>() || object.is::<CustomResourceDefinition>() {
            Some(Self::Prerequisites)
        } else if (object.is::<Job>()
            && object.status().is_ok_and(|status| job_ending(&status).is_some()))
            || (object.is::<Pod>() && object.status().is_ok_and(|status| pod_is_finished(&status)))
        {
            Some(Self::Finished)
        } else {
            Some(Self::Objects)
        }
    }

    /// For something that goes along with its owner, which would make it again unless it holds data.
    pub fn of_dependent(object: &Object) -> Option<Self> {
        let holds_data = object.is::<Secret>() || object.is::<PersistentVolumeClaim>();
        if holds_data || object.meta.controller().is_none() { Self::of(object) } else { None }
    }

    fn file(self) -> &'static str {
        match self {
            Self::Prerequisites => "prerequisites.yaml",
            Self::Objects | Self::Edited => "objects.yaml",
            Self::Finished => "finished.yaml",
        }
    }
}

pub type Saved = (Section, Arc<Object>);

/// The folder is made with the first write. The default writes nothing.
#[derive(Default)]
pub struct Backup {
    folder: Option<PathBuf>,
    secrets: bool,
    made: OnceLock<()>,
    /// Held while writing, so that documents never interleave.
    writing: tokio::sync::Mutex<()>,
    saved: Mutex<HashSet<(Uid, String)>>,
    sections: Mutex<BTreeSet<Section>>,
    /// The CRDs that were saved, as kubectl names them.
    definitions: Mutex<BTreeSet<String>>,
}

impl Backup {
    pub fn under(parent: &Path, plugin: &str, secrets: bool) -> Result<Self> {
        let name = format!(
            "{}-{plugin}-{:06x}",
            jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"),
            fastrand::u32(..1 << 24)
        );
        Ok(Self {
            folder: Some(std::path::absolute(parent)?.join(name)),
            secrets,
            ..Self::default()
        })
    }

    pub fn is_enabled(&self) -> bool {
        self.folder.is_some()
    }

    /// None until something has been written.
    pub fn folder(&self) -> Option<&Path> {
        self.made.get().and(self.folder.as_deref())
    }

    /// Returns once the objects are on disk. A version that is saved already is not saved twice.
    pub async fn save(&self, cluster: &Cluster, mut objects: Vec<Saved>) -> Result<()> {
        objects.retain(|(_, object)| self.is_enabled() && (self.secrets || !object.is::<Secret>()));
        if objects.is_empty() {
            return Ok(());
        }
        let _writing = self.writing.lock().await;
        let version =
            |object: &Object| (object.uid().clone(), object.meta.resource_version.clone());
        objects.retain(|(_, object)| !self.saved.lock().contains(&version(object)));
        let objects = objects.into_iter().unique_by(|(_, object)| object.uid().clone());
        let whole = objects.map(async |(section, object)| {
            let whole = if object.has_body() {
                Some(object)
            } else {
                cluster.refresh(&object).await?.map(Arc::new)
            };
            anyhow::Ok(whole.map(|object| (section, object)))
        });
        let objects = try_join_all(whole.collect_vec())
            .await
            .map_err(failed)?
            .into_iter()
            .flatten()
            .collect_vec();

        let mut files = BTreeMap::<_, String>::new();
        // Restored before their Service and its pods, webhooks would refuse what follows.
        let is_webhook = |object: &Object| object.resource.kind.ends_with("WebhookConfiguration");
        for (section, object) in objects.iter().sorted_by_key(|(_, object)| is_webhook(object)) {
            let value = if *section == Section::Finished {
                restorable::record(object)
            } else {
                restorable::restorable(object)
            };
            files.entry(section.file()).or_default().extend(["---\n", &yaml::to_string(&value?)?]);
        }
        for (file, documents) in files {
            self.append(Path::new(file), documents.into_bytes()).await?;
        }
        self.sections.lock().extend(objects.iter().map(|(section, _)| *section));
        self.saved.lock().extend(objects.iter().map(|(_, object)| version(object)));
        let definitions = objects.iter().filter(|(section, object)| {
            *section == Section::Prerequisites && object.is::<CustomResourceDefinition>()
        });
        self.definitions.lock().extend(definitions.map(|(_, crd)| format!("crd/{}", crd.name())));
        Ok(())
    }

    /// Adds to a file in the folder, such as a pod's log, and syncs it.
    pub async fn append(&self, relative: &Path, bytes: Vec<u8>) -> Result<()> {
        let Some(folder) = self.folder.clone() else { return Ok(()) };
        let inside = relative.components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(inside, "{} would be outside the backup folder", relative.display());
        let path = folder.join(relative);
        let written = tokio::task::spawn_blocking(move || {
            append_privately(&path, &folder, &bytes)
                .map_err(|error| anyhow::anyhow!("{}: {error}", path.display()))
        });
        written.await?.map_err(failed)?;
        self.made.get_or_init(|| ());
        Ok(())
    }

    /// The commands that bring the objects back.
    pub fn restore_commands(&self) -> Vec<Kubectl> {
        let Some(folder) = self.folder() else { return Vec::new() };
        let (used, definitions) = (self.sections.lock(), self.definitions.lock());
        let apply = |section: Section, flags: &[&str]| {
            let path = folder.join(section.file());
            Kubectl::new(["apply", "--server-side"])
                .args(flags)
                .args(["-f", &path.to_string_lossy()])
        };
        let mut commands = Vec::new();
        if used.contains(&Section::Prerequisites) {
            commands.push(apply(Section::Prerequisites, &[]));
        }
        // By name, since no one condition fits the whole file: a Namespace is usable at once.
        if !definitions.is_empty() {
            commands
                .push(Kubectl::new(["wait", "--for", "condition=Established"]).args(&*definitions));
        }
        if used.contains(&Section::Edited) {
            commands.push(apply(Section::Edited, &["--force-conflicts"]));
        } else if used.contains(&Section::Objects) {
            commands.push(apply(Section::Objects, &[]));
        }
        commands
    }
}

fn failed(error: anyhow::Error) -> anyhow::Error {
    let hint = "name a writable folder with --backup-dir, or pass --no-backup";
    Notice::new(format!("cannot write the backup: {error:#}")).hint(hint).into()
}

#[cfg_attr(not(unix), allow(unused_mut, unused_variables))]
fn append_privately(path: &Path, folder: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let (mut folders, mut files) = (DirBuilder::new(), OpenOptions::new());
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut files, 0o600);
    }
    folders.recursive(true).create(path.parent().unwrap_or(folder))?;
    let mut file = files.create(true).append(true).open(path)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    // A new name survives a crash only once the folder that lists it is synced too.
    #[cfg(unix)]
    for listing in path
        .ancestors()
        .skip(1)
        .take_while(|above| above.starts_with(folder))
        .chain(folder.parent())
    {
        std::fs::File::open(listing)?.sync_all()?;
    }
    Ok(())
}
