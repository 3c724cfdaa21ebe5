//! Builds the libraries that tests load, so that a test never sees a stale one.

mod variant;

use std::collections::BTreeMap;
use std::env::consts::DLL_SUFFIX;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use parking_lot::Mutex;
use serde_json::Value;
pub use variant::Variant;

/// The library of a fixture: an example whose crate type is `cdylib`.
pub fn fixture(name: &str) -> PathBuf {
    build(name, &["--example", name])
}

/// The library of one of the example plugins.
pub fn example_plugin(package: &str) -> PathBuf {
    // With a test among the targets, cargo picks the features that `cargo test` has built already.
    build(&package.replace('-', "_"), &["--lib", "--test", "files"])
}

fn build(target: &str, selection: &[&str]) -> PathBuf {
    static BUILT: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let mut built = BUILT.lock();
    if !built.contains_key(target) {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--quiet", "--workspace", "--message-format=json-render-diagnostics"]);
        // Cargo sets these for a test, and build scripts that read them would then run again.
        let inherited = std::env::vars().map(|(name, _)| name);
        for name in inherited
            .filter(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
        {
            cargo.env_remove(name);
        }
        cargo.args(selection).current_dir(env!("CARGO_MANIFEST_DIR")).stderr(Stdio::inherit());
        let output = cargo.output().expect("cargo runs");
        assert!(output.status.success(), "{target} does not build");
        built.extend(String::from_utf8_lossy(&output.stdout).lines().filter_map(library));
    }
    built.get(target).unwrap_or_else(|| panic!("no library is named {target}")).clone()
}

/// The target's name and its library, if this message of cargo's is about one.
fn library(message: &str) -> Option<(String, PathBuf)> {
    let message: Value = serde_json::from_str(message).ok()?;
    let mut files = message["filenames"].as_array()?.iter().filter_map(Value::as_str);
    let file = files.find(|file| file.ends_with(DLL_SUFFIX))?;
    Some((message["target"]["name"].as_str()?.into(), file.into()))
}
