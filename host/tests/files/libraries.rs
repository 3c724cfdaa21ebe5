//! Real libraries. One is compiled, and each test writes its own manifest into a copy of it.

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use aalis_abi::ABI_VERSION;
use serde_json::json;

const ROOM: usize = 256;
const SOURCE: &str = r#"
    #[used]
    #[unsafe(no_mangle)]
    #[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".aalis"))]
    #[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__aalis"))]
    static MANIFEST: [u8; 256] = [b'@'; 256];

    #[unsafe(no_mangle)]
    extern "C" fn greet() { println!("Hello") }
"#;

static TEMPLATE: LazyLock<Vec<u8>> = LazyLock::new(|| compile(SOURCE, &["--crate-type=cdylib"]));

pub fn compile(source: &str, flags: &[&str]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("source.rs"), source).unwrap();
    let status = Command::new("rustc")
        .args(["source.rs", "--edition=2024", "-Cstrip=debuginfo", "-o", "output.bin"])
        .args(flags)
        .current_dir(&folder)
        .status();
    assert!(status.unwrap().success());
    fs::read(folder.path().join("output.bin")).unwrap()
}

pub fn with_manifest(json: &str) -> Vec<u8> {
    let mut library = TEMPLATE.clone();
    let start = library.windows(ROOM).position(|window| window == [b'@'; ROOM]).unwrap();
    library[start..][..ROOM].fill(0);
    library[start..][..json.len()].copy_from_slice(json.as_bytes());
    library
}

pub fn plugin(name: &str, version: &str) -> Vec<u8> {
    let manifest = json!({"abi": ABI_VERSION, "name": name, "version": version, "reusable": true});
    with_manifest(&manifest.to_string())
}
