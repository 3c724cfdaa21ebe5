//! Other builds of the fixture `subject`, made by rewriting its file, since linking takes seconds.

use std::fs;
use std::ops::Deref;
use std::process::Command;
use std::sync::LazyLock;

use object::{Object, ObjectSection};
use serde_json::{Value, json};

/// Stripped, because each reload copies it twice and hashes it.
static SUBJECT: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let stripped = folder.path().join("stripped");
    let strip =
        Command::new("strip").arg(crate::fixture("subject")).arg("-o").arg(&stripped).status();
    assert!(strip.expect("strip runs").success());
    fs::read(stripped).unwrap()
});

/// The bytes of an ELF library.
pub struct Variant(Vec<u8>);

impl Variant {
    pub fn new(name: &str, version: &str) -> Self {
        Self::identified(name, version, false)
    }

    /// One whose `apply` returns an error of its own type.
    pub fn broken(name: &str, version: &str) -> Self {
        Self::identified(name, version, true)
    }

    fn identified(name: &str, version: &str, fails: bool) -> Self {
        let mut variant = Self(SUBJECT.clone());
        variant.write(".identity", &format!("{name} {version} {fails}"));
        variant.declaring("name", json!(name)).declaring("version", json!(version))
    }

    /// Sets one key of the manifest.
    pub fn declaring(mut self, key: &str, value: Value) -> Self {
        let mut manifest: Value = serde_json::from_slice(self.section(".aalis")).unwrap();
        manifest[key] = value;
        // Leaving out the defaults makes room for a longer name.
        manifest.as_object_mut().unwrap().retain(|_, value| *value != false && *value != json!([]));
        self.write(".aalis", &manifest.to_string());
        self
    }

    /// Sets the flag that the linker's `-z nodelete` sets.
    pub fn nodelete(mut self) -> Self {
        const DT_FLAGS_1: u64 = 0x6fff_fffb;
        const DF_1_NODELETE: u8 = 8;
        let mut entries = self.section(".dynamic").chunks_mut(16);
        let flags = entries.find(|entry| entry[..8] == DT_FLAGS_1.to_le_bytes());
        flags.expect("rustc links with `-z now`")[8] |= DF_1_NODELETE;
        self
    }

    fn write(&mut self, section: &str, text: &str) {
        let section = self.section(section);
        section.fill(b' ');
        section[..text.len()].copy_from_slice(text.as_bytes());
    }

    fn section(&mut self, name: &str) -> &mut [u8] {
        let file = object::File::parse(&*self.0).unwrap();
        let (start, length) = file.section_by_name(name).unwrap().file_range().unwrap();
        &mut self.0[start as usize..][..length as usize]
    }
}

impl Deref for Variant {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}
