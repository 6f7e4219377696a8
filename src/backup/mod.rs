//! Writes what is about to be deleted or changed to a private folder, and reads it back.

mod contents;
mod edit;
mod files;
mod index;
mod keys;
mod restorable;
mod section;
mod shelf;
mod writer;

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use itertools::Itertools;
use parking_lot::Mutex;

pub(crate) use self::contents::{Contents, Stored};
pub(crate) use self::edit::Edit;
pub(crate) use self::index::{ClusterId, Index, Origin};
pub(crate) use self::keys::{Identities, Recipients};
pub(crate) use self::restorable::restorable;
pub use self::section::{Saved, Section};
pub(crate) use self::section::{is_confidential, is_irreplaceable, is_optional};
pub(crate) use self::shelf::{Shelf, close};
pub(crate) use self::writer::Secrets;
use self::writer::{Record, Writer};
use crate::cluster::Cluster;
use crate::error::Notice;
use crate::object::{Key, Object};

/// The folder is made with the first write. The default writes nothing.
#[derive(Default)]
pub struct Backup(Option<Arc<Open>>);

struct Open {
    folder: PathBuf,
    writer: Mutex<Writer>,
    /// What comes in while one write is synced goes out together in the next.
    queue: Mutex<Vec<Record>>,
}

/// What a run is about to do, as far as its backup cares.
pub(crate) struct Job {
    /// The same for a run and its reruns.
    pub identity: String,
    pub saves: Vec<Saved>,
    pub makes: Vec<Key>,
}

impl Backup {
    /// Carries on with the backup of an earlier run of `job`, if that did not finish.
    pub(crate) fn open(shelf: &Shelf, origin: Origin, secrets: Secrets, job: Job) -> Self {
        let marker = shelf::marker(&job.identity);
        let earlier = shelf.unfinished(&job.identity, &origin.cluster, &job.saves);
        let folder = earlier.unwrap_or_else(|| shelf.new_folder());
        let writer = Writer { folder: folder.clone(), origin, secrets, marker, made: job.makes };
        Self(Some(Open { folder, writer: writer.into(), queue: Mutex::default() }.into()))
    }

    pub fn is_enabled(&self) -> bool {
        self.0.is_some()
    }

    /// None until something has been written.
    pub fn folder(&self) -> Option<&Path> {
        self.0.as_ref().map(|open| &*open.folder).filter(|folder| folder.exists())
    }

    /// Whether there is anything to restore, and not only logs.
    pub(crate) fn has_saved(&self) -> bool {
        self.folder().is_some_and(|folder| folder.join(index::FILE).exists())
    }

    /// Says that the job is done.
    pub(crate) fn close(&self) {
        self.folder().into_iter().for_each(close);
    }

    /// Returns once the objects are on disk. A version that is saved already is not saved twice.
    pub async fn save(&self, cluster: &Cluster, objects: Vec<Saved>) -> Result<()> {
        if !self.is_enabled() {
            return Ok(());
        }
        let objects = objects.into_iter().unique_by(|(_, object)| object.uid().clone());
        let records = try_join_all(objects.map(|saved| whole(cluster, saved)).collect_vec()).await;
        self.record(records.map_err(failed)?.into_iter().flatten().collect()).await
    }

    /// Returns once it is on disk what `edit` is about to change in `object`.
    pub(crate) async fn save_edit(
        &self,
        cluster: &Cluster,
        object: &Arc<Object>,
        mut edit: Edit,
    ) -> Result<()> {
        if !edit.withheld.is_empty() {
            self.save(cluster, vec![(Section::Edited, object.clone())]).await?;
        }
        // Without its field managers, the edit can be reverted all the same.
        if !object.has_body()
            && let Ok(Some(whole)) = cluster.refresh(object).await
        {
            edit = edit.with_managers_of(&whole);
        }
        self.record(vec![Record::Edit(edit)]).await
    }

    /// Adds to a file in the folder, such as a pod's log, and syncs it.
    pub async fn append(&self, relative: &Path, bytes: Vec<u8>) -> Result<()> {
        let Some(open) = &self.0 else { return Ok(()) };
        let inside = relative.components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(inside, "{} would be outside the backup folder", relative.display());
        let path = open.folder.join(relative);
        let append =
            move || files::append(&path, &bytes).with_context(|| path.display().to_string());
        tokio::task::spawn_blocking(append).await?.map_err(failed)
    }

    async fn record(&self, records: Vec<Record>) -> Result<()> {
        let Some(open) = self.0.clone().filter(|_| !records.is_empty()) else { return Ok(()) };
        open.queue.lock().extend(records);
        tokio::task::spawn_blocking(move || open.flush()).await?.map_err(failed)
    }
}

impl Open {
    fn flush(&self) -> Result<()> {
        let mut writer = self.writer.lock();
        let batch = std::mem::take(&mut *self.queue.lock());
        if batch.is_empty() {
            return Ok(());
        }
        let written = writer.commit(&batch).with_context(|| self.folder.display().to_string());
        // Others are waiting for theirs, and must not take an empty queue for success.
        written.inspect_err(|_| drop(self.queue.lock().splice(..0, batch)))
    }
}

/// None if only its metadata was read, and it has gone.
async fn whole(cluster: &Cluster, (section, object): Saved) -> Result<Option<Record>> {
    if object.has_body() {
        return Ok(Some(Record::Object((section, object))));
    }
    let whole = match cluster.refresh(&object).await {
        Err(error) if error.is_forbidden() && is_optional(&object) => {
            return Ok(Some(Record::Unsaved(Key::of(&object))));
        }
        whole => whole?,
    };
    Ok(whole.map(|whole| {
        // Only its status tells whether a job has finished.
        let section = Section::of(&whole).map_or(section, |known| known.max(section));
        Record::Object((section, whole.into()))
    }))
}

fn failed(error: anyhow::Error) -> anyhow::Error {
    let hint = "name a writable folder with --backup-dir, or pass --no-backup";
    Notice::new(format!("cannot write the backup: {error:#}")).hint(hint).into()
}
