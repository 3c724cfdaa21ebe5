//! A unix socket in a folder that only the user can enter.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use fs4::FileExt;
use rustix::process::geteuid;
use tokio::net::UnixListener;
pub use tokio::net::UnixStream as Stream;

use super::means_no_listener;

pub struct Listener {
    socket: UnixListener,
    path: PathBuf,
}

impl Listener {
    /// `None` if a live host has the name.
    pub fn bind(name: &str) -> io::Result<Option<Self>> {
        let (folder, path) = (folder(), address(name));
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(naming(&folder))?;
        check_private(&folder)?;
        // Of two hosts that start together, one must not take the other's socket for a stale one.
        let turn = File::open(&folder)?;
        FileExt::lock(&turn)?;
        match std::os::unix::net::UnixStream::connect(&path) {
            Ok(_) => return Ok(None),
            Err(error) if !means_no_listener(&error) => return Err(naming(&path)(error)),
            Err(_) if path.exists() => fs::remove_file(&path)?,
            Err(_) => {}
        }
        Ok(Some(Self { socket: UnixListener::bind(&path).map_err(naming(&path))?, path }))
    }

    pub async fn accept(&self) -> io::Result<Stream> {
        Ok(self.socket.accept().await?.0)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // If it stays, the next host removes it.
        let _ = fs::remove_file(&self.path);
    }
}

pub async fn connect(name: &str) -> io::Result<Stream> {
    check_private(&folder())?;
    Stream::connect(address(name)).await
}

pub fn address(name: &str) -> PathBuf {
    folder().join(name).with_extension("sock")
}

/// Not from the environment, which differs between a service and its operator's shell.
fn folder() -> PathBuf {
    format!("/tmp/aalis-{}", geteuid().as_raw()).into()
}

/// Anyone can make a folder of that name first, and then pose as the host.
fn check_private(folder: &Path) -> io::Result<()> {
    let metadata = fs::symlink_metadata(folder)?;
    if metadata.is_dir() && metadata.uid() == geteuid().as_raw() && metadata.mode() & 0o077 == 0 {
        return Ok(());
    }
    let advice = "it must be a folder that this user owns, with mode 0700; remove it";
    Err(naming(folder)(io::Error::other(advice)))
}

fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn only_a_real_folder_closed_to_others_is_private() {
        let root = tempfile::tempdir().unwrap();
        let (folder, link) = (root.path().join("folder"), root.path().join("link"));
        DirBuilder::new().mode(0o700).create(&folder).unwrap();
        symlink(&folder, &link).unwrap();
        assert!(check_private(&folder).is_ok());
        assert!(check_private(&link).is_err());

        fs::set_permissions(&folder, PermissionsExt::from_mode(0o750)).unwrap();
        assert!(check_private(&folder).unwrap_err().to_string().contains("0700"));
    }
}
