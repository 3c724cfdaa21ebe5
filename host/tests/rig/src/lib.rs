//! Builds the libraries that tests load, so that a test never sees a stale one.

mod variant;

use std::env::consts::{DLL_SUFFIX, EXE_SUFFIX};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use parking_lot::Mutex;
use serde_json::Value;
pub use variant::Variant;

/// The library of a fixture: an example whose crate type is `cdylib`.
pub fn fixture(name: &str) -> PathBuf {
    build(name, DLL_SUFFIX, &["--example", name])
}

/// The library of one of the example plugins.
pub fn example_plugin(package: &str) -> PathBuf {
    // With a test among the targets, cargo picks the features that `cargo test` has built already.
    build(&package.replace('-', "_"), DLL_SUFFIX, &["--lib", "--test", "files"])
}

/// An example that is a program.
pub fn program(name: &str) -> PathBuf {
    build(name, &format!("{name}{EXE_SUFFIX}"), &["--example", name])
}

/// What the compiler needs to check code against a crate that the tests depend on.
pub fn crate_metadata(name: &str) -> PathBuf {
    build(name, ".rmeta", &["--test", "files"])
}

/// The file of `target` whose name ends with `suffix`.
fn build(target: &str, suffix: &str, selection: &[&str]) -> PathBuf {
    static BUILT: Mutex<Vec<(String, String)>> = Mutex::new(Vec::new());
    let is_wanted = |(name, file): &(String, String)| name == target && file.ends_with(suffix);
    let mut built = BUILT.lock();
    if !built.iter().any(is_wanted) {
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
        built.extend(String::from_utf8_lossy(&output.stdout).lines().flat_map(files));
    }
    let file = built.iter().find(|built| is_wanted(built)).map(|(_, file)| file.into());
    file.unwrap_or_else(|| panic!("{target} has no file that ends with {suffix}"))
}

/// The files that this message of cargo's is about, each with its target's name.
fn files(message: &str) -> Vec<(String, String)> {
    let message: Value = serde_json::from_str(message).unwrap_or_default();
    let name = message["target"]["name"].as_str().unwrap_or_default();
    let files = message["filenames"].as_array().into_iter().flatten().filter_map(Value::as_str);
    files.map(|file| (name.into(), file.into())).collect()
}
