//! Private files that survive a crash.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

/// The most that one file of a backup may hold.
const SIZE_LIMIT: u64 = 1 << 30;

pub fn read(path: &Path) -> Result<Vec<u8>> {
    let read = || {
        // Opening a pipe would wait for its writer.
        let metadata = fs::metadata(path)?;
        ensure!(metadata.is_file(), "it is not a file");
        ensure!(metadata.len() <= SIZE_LIMIT, "it is larger than {} GB", SIZE_LIMIT >> 30);
        Ok(fs::read(path)?)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// With those above it.
pub fn make_folder(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    let parent = folder.parent().unwrap_or(folder);
    if parent != folder {
        make_folder(parent)?;
    }
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)?;
    sync_folder(parent)
}

/// A synced file in `folder` that only its owner can read, and that has yet to get its name.
pub fn prepare(folder: &Path, mut content: impl Read) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(folder)?;
    io::copy(&mut content, &mut file)?;
    file.as_file().sync_all()?;
    Ok(file)
}

/// A reader sees the old content or the new, never a part. The folder is left to be synced.
pub fn replace(folder: &Path, name: &str, content: impl Read) -> io::Result<()> {
    prepare(folder, content)?.persist(folder.join(name))?;
    Ok(())
}

pub fn append(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    make_folder(folder)?;
    let mut file = open(path)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    sync_folder(folder)
}

/// For appending. It is made if it does not exist.
pub fn open(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).read(true).append(true).open(path)
}

/// A new name survives a crash only once the folder that lists it is synced too.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}
