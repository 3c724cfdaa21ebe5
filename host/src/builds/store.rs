//! One host's private folder for copies of libraries.
//!
//! Beside each host's folder lies a lock file, locked before the folder is made and deleted after
//! the folder is. A folder whose lock can be taken therefore belongs to a dead host.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::path::{self, Path, PathBuf};
use std::sync::{Arc, Weak};

use fs4::FileExt;
use parking_lot::Mutex;

use super::access;

const PREFIX: &str = "aalis-copies-";

/// Removed on drop with all that is in it, so it must outlive the use of its builds.
#[derive(Debug)]
pub struct Store(Arc<Mutex<Folder>>);

/// Makes files in a store, for as long as that lasts.
#[derive(Clone, Debug)]
pub(super) struct Shelf(Weak<Mutex<Folder>>);

#[derive(Debug)]
struct Folder {
    path: PathBuf,
    _lock: File,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot keep private copies of libraries in {folder}: {reason}; \
     set `host.copy_dir` to a folder where the host's user may write and execute files"
)]
pub struct StoreError {
    pub folder: PathBuf,
    pub reason: io::Error,
}

impl Store {
    /// Makes a folder under `copy_dir`, or else under the user's cache folder, and sweeps away
    /// those that killed hosts left there.
    pub fn open(copy_dir: Option<&Path>, plugin_dirs: &[PathBuf]) -> Result<Self, StoreError> {
        let default = || Some(dirs::cache_dir()?.join("aalis"));
        let Some(root) = copy_dir.map(Path::to_owned).or_else(default) else {
            let reason = io::Error::other("the user has no home folder");
            return Err(StoreError { folder: "~/.cache".into(), reason });
        };
        let folder = Folder::open_in(&root, plugin_dirs);
        let folder = folder.map_err(|reason| StoreError { folder: root, reason })?;
        Ok(Self(Arc::new(Mutex::new(folder))))
    }

    pub fn path(&self) -> PathBuf {
        self.0.lock().path.clone()
    }

    pub(super) fn shelf(&self) -> Shelf {
        Shelf(Arc::downgrade(&self.0))
    }
}

impl Shelf {
    pub fn create(&self, name: &OsStr) -> Result<(PathBuf, File), StoreError> {
        let reason = || io::Error::other("the host has stopped");
        let folder = self.0.upgrade();
        let folder = folder.ok_or_else(|| StoreError { folder: name.into(), reason: reason() })?;
        let folder = &mut *folder.lock();
        folder.create(name).map_err(|reason| StoreError { folder: folder.path.clone(), reason })
    }
}

impl Folder {
    fn create(&mut self, name: &OsStr) -> io::Result<(PathBuf, File)> {
        // Cache folders get cleaned, with no regard for running programs.
        if !self.path.exists() {
            *self = Self::open_in(self.path.parent().expect("it lies in `copy_dir`"), &[])?;
        }
        let path = self.path.join(name);
        File::create_new(&path).map(|file| (path, file))
    }

    fn open_in(root: &Path, plugin_dirs: &[PathBuf]) -> io::Result<Self> {
        access::private_folder().recursive(true).create(path::absolute(root)?)?;
        let root = dunce::canonicalize(root)?;
        if plugin_dirs.iter().flat_map(dunce::canonicalize).any(|folder| folder == root) {
            return Err(io::Error::other("it is a plugin folder"));
        }
        if access::lets_anyone_rename(&root)? {
            return Err(io::Error::other("any user may replace what is in it"));
        }
        sweep(&root)?;

        let lock = tempfile::Builder::new().prefix(PREFIX).suffix(".lock").tempfile_in(&root)?;
        FileExt::lock(lock.as_file())?;
        if !access::may_execute(lock.path())? {
            return Err(io::Error::other("its file system is mounted `noexec`"));
        }
        let path = lock.path().with_extension("");
        access::private_folder().create(&path)?;
        Ok(Self { path, _lock: lock.keep()?.0 })
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Windows cannot delete a library that is still loaded; the next start sweeps it.
        let _ = remove(&self.path);
    }
}

fn sweep(root: &Path) -> io::Result<()> {
    for entry in fs::read_dir(root)? {
        let entry = entry?;
        let is_store = entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.file_type().is_ok_and(|kind| kind.is_dir());
        if is_store {
            // It fails for a live host's folder and for another user's, and both must stay.
            let _ = remove_if_abandoned(&entry.path());
        }
    }
    Ok(())
}

fn remove_if_abandoned(folder: &Path) -> io::Result<()> {
    let lock = File::options().read(true).write(true).open(folder.with_extension("lock"))?;
    FileExt::try_lock(&lock)?;
    remove(folder)
}

fn remove(folder: &Path) -> io::Result<()> {
    fs::remove_dir_all(folder)
        .or_else(|error| if folder.exists() { Err(error) } else { Ok(()) })?;
    fs::remove_file(folder.with_extension("lock"))
}
