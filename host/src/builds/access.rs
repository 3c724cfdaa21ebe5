//! Who may write a library, and who may enter the store.

#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

#[cfg(unix)]
mod unix {
    use std::fs::{self, DirBuilder, Permissions};
    use std::io;
    use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
    use std::path::{Path, PathBuf};

    const OTHERS_WRITE: u32 = 0o002;
    const STICKY: u32 = 0o1000;

    /// The file, its folder, or the folder of the file that it links to, if anyone may write it.
    pub fn world_writable_part(file: &Path) -> io::Result<Option<PathBuf>> {
        let (file, target) = (std::path::absolute(file)?, file.canonicalize()?);
        for part in [Some(&*target), target.parent(), file.parent()].into_iter().flatten() {
            if fs::metadata(part)?.permissions().mode() & OTHERS_WRITE != 0 {
                return Ok(Some(part.into()));
            }
        }
        Ok(None)
    }

    /// Whether any user may rename what another user has put in the folder.
    pub fn lets_anyone_rename(folder: &Path) -> io::Result<bool> {
        Ok(fs::metadata(folder)?.permissions().mode() & (OTHERS_WRITE | STICKY) == OTHERS_WRITE)
    }

    /// Makes `probe` executable, and asks whether its file system honours that.
    pub fn may_execute(probe: &Path) -> io::Result<bool> {
        fs::set_permissions(probe, Permissions::from_mode(0o700))?;
        Ok(rustix::fs::access(probe, rustix::fs::Access::EXEC_OK).is_ok())
    }

    pub fn private_folder() -> DirBuilder {
        let mut builder = DirBuilder::new();
        builder.mode(0o700);
        builder
    }
}

/// Windows has no mode bits: a folder inherits its access list, which the host does not judge.
#[cfg(windows)]
mod windows {
    use std::fs::DirBuilder;
    use std::io;
    use std::path::{Path, PathBuf};

    pub fn world_writable_part(_: &Path) -> io::Result<Option<PathBuf>> {
        Ok(None)
    }

    pub fn lets_anyone_rename(_: &Path) -> io::Result<bool> {
        Ok(false)
    }

    pub fn may_execute(_: &Path) -> io::Result<bool> {
        Ok(true)
    }

    pub fn private_folder() -> DirBuilder {
        DirBuilder::new()
    }
}
