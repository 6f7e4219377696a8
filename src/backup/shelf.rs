//! The folder that holds backups, one folder each.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use super::Saved;
use super::index::{ClusterId, Index};
use crate::error::Notice;
use crate::object::Key;

/// A file of this name, and then the job's checksum, says that a rerun should add to the backup.
const UNFINISHED: &str = "unfinished-";
/// After this long a rerun counts as a new job, as a scheduled one that always fails must some day.
const RERUN_WINDOW: SignedDuration = SignedDuration::from_hours(7 * 24);

/// The backups of one plugin.
pub struct Shelf {
    pub folder: PathBuf,
    pub plugin: &'static str,
}

impl Shelf {
    /// By name, which is from the oldest to the newest.
    pub fn backups(&self) -> Result<Vec<PathBuf>> {
        let entries = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.with_context(|| format!("cannot read {}", self.folder.display()))?,
        };
        let infix = format!("-{}-", self.plugin);
        let ours =
            entries.flatten().filter(|entry| entry.file_name().to_string_lossy().contains(&infix));
        Ok(ours.map(|entry| entry.path()).filter(|path| path.is_dir()).sorted().collect())
    }

    /// The backup of `cluster` that was last added to. A damaged one may be just that, so it is not passed over.
    pub fn latest(&self, cluster: &ClusterId) -> Result<Option<PathBuf>> {
        let mut latest: Option<(Timestamp, PathBuf)> = None;
        for folder in self.backups()?.into_iter().rev() {
            let index = match Index::read(&folder) {
                Ok(Some(index)) => index,
                _ if latest.is_some() => continue,
                Ok(None) if !super::contents::has_documents(&folder) => continue,
                unknown => {
                    let why = unknown
                        .err()
                        .map_or("it has no backup.json".into(), |error| error.to_string());
                    let message =
                        format!("cannot tell which cluster {} is of: {why}", folder.display());
                    bail!(
                        Notice::new(message)
                            .hint("name the backup to restore; --list shows them")
                            .usage()
                    );
                }
            };
            if latest.as_ref().is_some_and(|(updated, _)| index.created + RERUN_WINDOW < *updated) {
                break;
            }
            if index.origin.cluster.is(cluster) && !index.is_empty() {
                latest = latest.max(Some((index.updated, folder)));
            }
        }
        Ok(latest.map(|(_, folder)| folder))
    }

    pub(super) fn new_folder(&self) -> PathBuf {
        let now = Timestamp::now().strftime("%Y%m%d-%H%M%S");
        self.folder.join(format!("{now}-{}-{:06x}", self.plugin, fastrand::u32(..1 << 24)))
    }

    /// The backup that an earlier run of `job` began, and that is to get `saves` too.
    pub fn unfinished(&self, job: &str, cluster: &ClusterId, saves: &[Saved]) -> Option<PathBuf> {
        let marker = &marker(job);
        let mut marked =
            self.backups().ok()?.into_iter().rev().filter(|it| it.join(marker).exists());
        marked.find(|folder| {
            Index::read(folder).ok().flatten().is_some_and(|index| {
                index.origin.cluster.is(cluster)
                    && Timestamp::now() < index.created + RERUN_WINDOW
                    && !is_installed_anew(&index, saves)
            })
        })
    }
}

/// Whether most of what was saved has a successor. One object that a controller has made again is not that.
fn is_installed_anew(index: &Index, saves: &[Saved]) -> bool {
    let saved: HashMap<_, _> = index.objects.iter().map(|entry| (&entry.key, &entry.uid)).collect();
    let successors = saves
        .iter()
        .filter(|(_, object)| saved.get(&Key::of(object)).is_some_and(|uid| *uid != object.uid()));
    successors.count() * 2 > saved.len()
}

/// `job` may hold a URL with a password, so only its checksum is stored.
pub(super) fn marker(job: &str) -> String {
    format!("{UNFINISHED}{:08x}", super::index::checksum(job))
}

/// Makes the next run begin a backup of its own. A folder that cannot be written gets no more anyway.
pub fn close(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(UNFINISHED) {
            fs::remove_file(entry.path()).ok();
        }
    }
}
