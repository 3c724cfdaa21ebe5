//! Dependencies run one way: plugin → contract → sdk → abi ← kernel ← host.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

struct Package {
    /// Within the workspace.
    folder: PathBuf,
    is_library: bool,
    /// Without those that only its tests have.
    dependencies: BTreeSet<String>,
}

fn workspace() -> BTreeMap<String, Package> {
    let mut cargo = Command::new(env!("CARGO"));
    let output = cargo.args(["metadata", "--no-deps", "--format-version=1"]).output().unwrap();
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let list = |value: &Value| value.as_array().unwrap().clone();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let package = |package: Value| {
        let manifest = PathBuf::from(text(&package["manifest_path"]));
        let folder = manifest.parent().unwrap().strip_prefix(text(&metadata["workspace_root"]));
        let dependencies =
            list(&package["dependencies"]).into_iter().filter(|d| d["kind"] != "dev");
        let found = Package {
            folder: folder.unwrap().into(),
            is_library: list(&package["targets"])
                .iter()
                .any(|target| target["kind"][0] == "cdylib"),
            dependencies: dependencies.map(|dependency| text(&dependency["name"])).collect(),
        };
        (text(&package["name"]), found)
    };
    list(&metadata["packages"]).into_iter().map(package).collect()
}

fn is_contract(package: &Package) -> bool {
    package.folder.starts_with("sdk/api") || package.folder.ends_with("api")
}

#[test]
fn each_layer_depends_only_on_those_below_it() {
    let workspace = workspace();
    let mut plugins = 0;
    for (name, package) in &workspace {
        let may_use = |used: &str| match name.as_str() {
            "aalis-abi" | "aalis-macros" => false,
            "aalis-kernel" => used == "aalis-abi",
            "aalis-sdk" => ["aalis-abi", "aalis-macros"].contains(&used),
            "aalis-host" => ["aalis-abi", "aalis-kernel", "aalis-sdk"].contains(&used),
            _ if package.is_library || is_contract(package) => {
                used == "aalis-sdk" || is_contract(&workspace[used])
            }
            _ => !package.folder.starts_with(Path::new("example-plugins")),
        };
        for used in package.dependencies.iter().filter(|used| workspace.contains_key(*used)) {
            assert!(may_use(used), "{name} must not depend on {used}");
        }
        plugins += usize::from(package.is_library);
    }
    assert!(plugins >= 5, "the example plugins were not recognised");
}

#[test]
fn only_the_abi_knows_abi_stable() {
    let users =
        workspace().into_iter().filter(|(_, package)| package.dependencies.contains("abi_stable"));
    assert_eq!(users.map(|(name, _)| name).collect::<Vec<_>>(), ["aalis-abi"]);
}

#[test]
fn the_kernel_has_no_means_to_load_or_watch_files() {
    let kernel = &workspace()["aalis-kernel"];
    for forbidden in ["libloading", "libc", "notify", "object", "tempfile", "toml"] {
        assert!(!kernel.dependencies.contains(forbidden), "the kernel must not use {forbidden}");
    }
}
