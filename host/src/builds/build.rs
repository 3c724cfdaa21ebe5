//! Takes a snapshot of a library file, and hands out copies of it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use aalis_abi::Manifest;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::inspect::inspect;
use super::store::Shelf;
use super::{Cause, Refusal, Stamp, Store, StoreError, access};

const MAX_BYTES: u64 = 2 << 30;

/// An immutable snapshot of a plugin's library that has passed every check short of loading.
#[derive(Debug)]
pub struct Build {
    pub manifest: Manifest,
    /// In lowercase hex.
    pub sha256: String,
    /// Where these bytes were first found. The file may have changed or gone since.
    pub source: PathBuf,
    shelf: Shelf,
    /// Kept open, so that a rollback works even if the store has been emptied.
    bytes: Mutex<File>,
    _snapshot: PrivateCopy,
}

/// A file in the store, with its own inode and a path that is never used again. Deleted on drop,
/// so on Windows it must outlive the library loaded from it.
#[derive(Debug)]
pub struct PrivateCopy {
    path: PathBuf,
}

impl Build {
    /// Copies `source` into the store and checks the copy, without running any of its code.
    pub fn snapshot(store: &Store, source: &Path) -> Result<Self, Refusal> {
        Self::copy_and_check(store, source).map_err(|cause| Refusal { path: source.into(), cause })
    }

    /// A fresh file to load, which shares no statics with any earlier one.
    pub fn private_copy(&self) -> Result<PrivateCopy, StoreError> {
        PrivateCopy::create(&self.shelf, &self.source, &self.bytes.lock(), u64::MAX)
            .map(|(copy, _)| copy)
    }

    fn copy_and_check(store: &Store, source: &Path) -> Result<Self, Cause> {
        let original = open_source(source)?;
        let before = original.metadata()?;
        if before.len() > MAX_BYTES {
            return Err(Cause::TooLarge(before.len()));
        }
        let shelf = store.shelf();
        let (_snapshot, file) = PrivateCopy::create(&shelf, source, &original, before.len())?;
        if !Stamp::from(original.metadata()?).has_content_of(&before.into()) {
            return Err(Cause::Incomplete("it changed while it was being copied"));
        }
        let (manifest, sha256) = (inspect(&file)?, sha256(&file)?);
        Ok(Self { manifest, sha256, source: source.into(), shelf, bytes: file.into(), _snapshot })
    }
}

impl PrivateCopy {
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn create(
        shelf: &Shelf,
        source: &Path,
        mut content: &File,
        limit: u64,
    ) -> Result<(Self, File), StoreError> {
        // The system's loader answers a path that it knows with the library that it already has.
        static SERIAL: AtomicU64 = AtomicU64::new(1);
        let mut name = OsString::from(format!("{}-", SERIAL.fetch_add(1, Ordering::Relaxed)));
        name.push(source.file_name().unwrap_or_default());
        let (path, mut file) = shelf.create(&name)?;
        let copy = Self { path };
        let copied = content.rewind().and_then(|()| io::copy(&mut content.take(limit), &mut file));
        copied.map_err(|reason| StoreError { folder: copy.path.with_file_name(""), reason })?;
        Ok((copy, file))
    }
}

impl Drop for PrivateCopy {
    fn drop(&mut self) {
        // What cannot be deleted now goes with the store.
        let _ = fs::remove_file(&self.path);
    }
}

fn open_source(source: &Path) -> Result<File, Cause> {
    // Opening a named pipe would block.
    if !fs::metadata(source)?.is_file() {
        return Err(Cause::NotALibrary("a folder or a special file"));
    }
    match access::world_writable_part(source)? {
        Some(part) => Err(Cause::WorldWritable(part)),
        None => Ok(File::open(source)?),
    }
}

fn sha256(mut file: &File) -> io::Result<String> {
    file.rewind()?;
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 64 << 10]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            count => hasher.update(&buffer[..count]),
        }
    }
}
