//! A temporary folder with a config file, a plugin folder and a place for private copies.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use aalis_rig::Variant;
use tempfile::TempDir;

pub struct Site(TempDir);

impl Site {
    pub fn new() -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        fs::create_dir(site.path("plugins")).unwrap();
        site.configure("");
        site
    }

    /// A site with version 1.0.0 of a plugin for each name.
    pub fn with(names: &[&str]) -> Self {
        let site = Self::new();
        names.iter().for_each(|name| site.install(name, "1.0.0"));
        site
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    pub fn library(&self, name: &str) -> PathBuf {
        self.path(&format!("plugins/{name}.so"))
    }

    /// Writes the config. `text` begins inside the `[host]` table.
    pub fn configure(&self, text: &str) {
        self.replace("plugins.toml", format!("[host]\ncopy_dir = 'copies'\n{text}").as_bytes());
    }

    pub fn install(&self, name: &str, version: &str) {
        self.put(name, &Variant::new(name, version));
    }

    pub fn put(&self, name: &str, bytes: &[u8]) {
        self.replace(&format!("plugins/{name}.so"), bytes);
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.library(name)).unwrap();
    }

    /// Writes a file in one step.
    pub fn replace(&self, relative: &str, bytes: &[u8]) {
        fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        fs::write(self.path("staged"), bytes).unwrap();
        fs::rename(self.path("staged"), self.path(relative)).unwrap();
    }

    /// Lets go of what waits for the file `gate`.
    pub fn open_gate(&self) {
        fs::write(self.path("gate"), "").unwrap();
    }

    pub fn names_in(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Builds a C library as `output`.
    pub fn compile(&self, output: &str, source: &str, flags: &[&str]) {
        fs::write(self.path("source.c"), source).unwrap();
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "source.c", "-o", output]).args(flags).current_dir(&self.0);
        assert!(cc.status().unwrap().success());
    }
}
