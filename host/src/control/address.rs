//! Names a host after the location of its config file, and after nothing else.

use std::io;
use std::path::{self, Path, PathBuf};

use sha2::{Digest, Sha256};

/// The name for the file's canonical location. If the path leads through a symlink, also one for
/// the path as given, which still finds the host after a deployment has swapped that link.
pub fn names(config_path: &Path) -> io::Result<Vec<String>> {
    let given = path::absolute(config_path)?;
    let mut names = vec![name_of(&canonical(&given)), name_of(&given)];
    names.dedup();
    Ok(names)
}

/// Resolves as much as exists, since the file is briefly missing during some saves.
fn canonical(path: &Path) -> PathBuf {
    dunce::canonicalize(path).unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => canonical(folder).join(name),
        _ => path.into(),
    })
}

/// A hash, because a socket's path may have only about 100 bytes.
fn name_of(location: &Path) -> String {
    hex::encode(&Sha256::digest(location.as_os_str().as_encoded_bytes())[..16])
}
