//! Tells fingerprints which compiler lays out this build's types.

use std::env;
use std::process::Command;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let version = Command::new(env::var("RUSTC")?).arg("--version").output()?.stdout;
    // With random layouts, equal types say nothing of equal layouts.
    let is_predictable = !env::var("CARGO_ENCODED_RUSTFLAGS")?.contains("randomize-layout");
    let compiler = if is_predictable { str::from_utf8(&version)?.trim() } else { "" };
    println!("cargo::rustc-env=AALIS_COMPILER={compiler}");
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
