//! One host's private folder for copies of libraries.
//!
//! Beside each host's folder lies a lock file, locked before the folder is made and deleted after
//! the folder is. A folder whose lock can be taken therefore belongs to a dead host.

use std::fs::{self, File};
use std::io;
use std::path::{self, Path, PathBuf};

use fs4::FileExt;

use super::access;

const PREFIX: &str = "aalis-copies-";

/// Removed on drop with all that is in it, so it must outlive the use of its builds.
#[derive(Debug)]
pub struct Store {
    folder: PathBuf,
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
        Self::open_in(&root, plugin_dirs).map_err(|reason| StoreError { folder: root, reason })
    }

    pub fn path(&self) -> &Path {
        &self.folder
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
        let folder = lock.path().with_extension("");
        access::private_folder().create(&folder)?;
        Ok(Self { folder, _lock: lock.keep()?.0 })
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        // Windows cannot delete a library that is still loaded; the next start sweeps it.
        let _ = remove(&self.folder);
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
    fs::remove_dir_all(folder)?;
    fs::remove_file(folder.with_extension("lock"))
}
