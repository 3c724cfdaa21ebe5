//! Takes a snapshot of a library file, and hands out copies of it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use aalis_abi::Manifest;
use sha2::{Digest, Sha256};

use super::inspect::inspect;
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
    snapshot: PrivateCopy,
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
        let folder = self.snapshot.path.parent().expect("a snapshot lies in its store");
        File::open(&self.snapshot.path)
            .and_then(|snapshot| PrivateCopy::create(folder, &self.source, snapshot))
            .map(|(copy, _)| copy)
            .map_err(|reason| StoreError { folder: folder.into(), reason })
    }

    fn copy_and_check(store: &Store, source: &Path) -> Result<Self, Cause> {
        let original = open_source(source)?;
        let before = original.metadata()?;
        if before.len() > MAX_BYTES {
            return Err(Cause::TooLarge(before.len()));
        }
        let (snapshot, file) =
            PrivateCopy::create(store.path(), source, (&original).take(before.len()))
                .map_err(|reason| StoreError { folder: store.path().into(), reason })?;
        if !Stamp::from(original.metadata()?).has_content_of(&before.into()) {
            return Err(Cause::Incomplete("it changed while it was being copied"));
        }
        let manifest = inspect(&file)?;
        Ok(Self { manifest, sha256: sha256(&file)?, source: source.into(), snapshot })
    }
}

impl PrivateCopy {
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn create(folder: &Path, source: &Path, mut content: impl Read) -> io::Result<(Self, File)> {
        // The system's loader answers a path that it knows with the library that it already has.
        static SERIAL: AtomicU64 = AtomicU64::new(1);
        let mut name = OsString::from(format!("{}-", SERIAL.fetch_add(1, Ordering::Relaxed)));
        name.push(source.file_name().unwrap_or_default());
        let copy = Self { path: folder.join(name) };
        let mut file = File::create_new(&copy.path)?;
        io::copy(&mut content, &mut file)?;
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
