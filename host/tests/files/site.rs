//! A temporary folder laid out like a deployment.

use std::env::consts::DLL_EXTENSION;
use std::fs;
use std::path::{Path, PathBuf};

use aalis_host::builds::Store;
use aalis_host::config::Config;
use tempfile::TempDir;

pub struct Site(TempDir);

impl Site {
    pub fn new() -> Self {
        let site = Self(tempfile::Builder::new().prefix("my 插件 ").tempdir().unwrap());
        fs::create_dir(site.path("plugins")).unwrap();
        site
    }

    /// The extension `lib` stands for the platform's own.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(native(name)).components().collect()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    /// Makes the link, or swaps it in one step.
    #[cfg(unix)]
    pub fn symlink(&self, target: &str, link: &str) {
        std::os::unix::fs::symlink(native(target), self.path("next-link")).unwrap();
        self.rename("next-link", link);
    }

    #[cfg(unix)]
    pub fn chmod(&self, name: &str, mode: u32) {
        use std::os::unix::fs::PermissionsExt;
        fs::set_permissions(self.path(name), PermissionsExt::from_mode(mode)).unwrap();
    }

    pub fn config(&self, text: &str) -> Config {
        Config::load(self.write("plugins.toml", native(text))).unwrap()
    }

    pub fn store(&self) -> Store {
        Store::open(Some(&self.path("copies")), &[self.path("plugins")]).unwrap()
    }
}

fn native(text: &str) -> String {
    text.replace(".lib", &format!(".{DLL_EXTENSION}"))
}

pub fn count_files(folder: &Path) -> usize {
    fs::read_dir(folder).unwrap().count()
}

#[track_caller]
pub fn assert_mentions(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    for part in parts {
        assert!(message.contains(&native(part)), "{part:?} is not in: {message}");
    }
}
