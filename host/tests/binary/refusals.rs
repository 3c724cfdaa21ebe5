//! Each refusal names the file, the cause and the fix, and the host goes on.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use aalis_abi::ABI_VERSION;
use aalis_rig::Variant;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::host::Host;
use crate::site::Site;

/// Checks that status and the log have a complaint about the file `name`, with each of `parts`.
#[track_caller]
fn is_refused(host: &Host, name: &str, parts: &[&str]) {
    let complaint = host.await_complaint(&format!("plugins/{name}.so: "));
    assert!(parts.iter().all(|part| complaint.contains(part)), "{complaint}");
    assert!(host.await_log(complaint.lines().next().unwrap()).contains("ERROR"));
}

/// C source for a library that has a manifest, and `code`.
fn with_manifest(name: &str, code: &str) -> String {
    let manifest = json!({"abi": ABI_VERSION, "name": name, "version": "1.0.0"}).to_string();
    format!("__attribute__((section(\".aalis\"))) const char manifest[] = {manifest:?};\n{code}")
}

#[test]
fn each_bad_file_has_its_own_reason_and_the_good_one_runs() {
    let site = Site::with(&["good"]);
    let whole = Variant::new("whole", "1.0.0");
    site.put("text", b"This is not a library.\n");
    site.put("truncated", &whole[..whole.len() / 2]);
    // The machine type is at offset 18, and 243 is RISC-V.
    site.put("foreign", &[&whole[..18], &[243, 0], &whole[20..]].concat());
    site.put("future", &Variant::new("future", "1.0.0").declaring("abi", json!(99)));
    let calls_helper = "int help(void); int run(void) { return help(); }";
    site.compile("plugins/libhelper.so", "int help(void) { return 1; }", &[]);
    site.compile("plugins/bare.so", &with_manifest("bare", ""), &[]);
    site.compile("plugins/unresolved.so", &with_manifest("unresolved", calls_helper), &[]);
    let beside_it = ["-Lplugins", "-lhelper", "-Wl,-rpath,$ORIGIN"];
    site.compile("plugins/needy.so", &with_manifest("needy", calls_helper), &beside_it);
    site.compile("libstd-0123.so", "int help(void) { return 1; }", &[]);
    site.compile(
        "plugins/shared.so",
        &with_manifest("shared", calls_helper),
        &["-L.", "-lstd-0123"],
    );

    let mut host = Host::start(&site);
    is_refused(&host, "shared", &["standard library dynamically", "without `-C prefer-dynamic`"]);
    is_refused(&host, "text", &["not a library", "replace it"]);
    is_refused(&host, "truncated", &["incomplete", "copy the file again"]);
    is_refused(&host, "foreign", &["machine type", "riscv64", std::env::consts::ARCH, "rebuild"]);
    is_refused(&host, "future", &["version 99", &format!("host has {ABI_VERSION}"), "rebuild"]);
    is_refused(&host, "libhelper", &["not a plugin", "#[plugin]"]);
    is_refused(&host, "bare", &["no symbol AALIS_EXPORT", "#[plugin]"]);
    is_refused(&host, "unresolved", &["undefined symbol: help", "link what is missing"]);
    is_refused(&host, "needy", &["libhelper.so", "private copy"]);
    assert_eq!(host.await_version("good", "1.0.0"), 1);
    assert_eq!(host.status().resident, []);
    host.stop();
}

#[test]
fn a_layout_mismatch_shows_both_sides() {
    let site = Site::new();
    let mut library = Variant::new("a", "1.0.0").to_vec();
    // The names of the fields of the handshake's `Host`, in the library's own description of it.
    let (ours, theirs) = (b"library;table", b"lobrary;table");
    let start = library.windows(ours.len()).position(|window| window == ours).unwrap();
    library[start..][..theirs.len()].copy_from_slice(theirs);
    site.put("a", &library);
    let host = Host::start(&site);
    is_refused(
        &host,
        "a",
        &["lays out the handshake differently", "library", "lobrary", "rebuild"],
    );
    host.await_mapped("a", 0);
}

#[test]
fn a_version_outside_the_range_is_refused() {
    let site = Site::with(&["a"]);
    site.configure("[plugins.a]\nversion = '^1'");
    let host = Host::start(&site);
    site.install("a", "2.0.0");
    is_refused(&host, "a", &["version 2.0.0 is outside the range `^1`", "install a version"]);
    assert_eq!(host.await_version("a", "1.0.0"), 1);
    site.configure("[plugins.a]\nversion = '^2'");
    assert_eq!(host.await_version("a", "2.0.0"), 2);
}

#[test]
fn only_the_pinned_bytes_run() {
    let site = Site::with(&["a"]);
    let sha256 = |version| hex::encode(Sha256::digest(&*Variant::new("a", version)));
    site.configure(&format!("[plugins.a]\nsha256 = '{}'", sha256("1.0.0")));
    let host = Host::start(&site);
    site.install("a", "2.0.0");
    is_refused(&host, "a", &[&sha256("1.0.0"), &sha256("2.0.0"), "install the pinned build"]);
    assert_eq!(host.await_version("a", "1.0.0"), 1);
}

#[test]
fn a_second_file_with_one_name_waits_until_the_first_goes() {
    let site = Site::with(&["b"]);
    let host = Host::start(&site);
    site.put("a", &Variant::new("b", "2.0.0"));
    is_refused(&host, "a", &["two files hold the plugin `b`", "plugins/b.so", "remove one"]);
    assert_eq!(host.await_version("b", "1.0.0"), 1);
    site.remove("b");
    assert_eq!(host.await_version("b", "2.0.0"), 2);
}

#[test]
fn what_any_user_may_write_is_refused_until_that_is_fixed() {
    for part in ["plugins", "plugins/a.so"] {
        let site = Site::with(&["a"]);
        let chmod = |mode| fs::set_permissions(site.path(part), PermissionsExt::from_mode(mode));
        chmod(0o777).unwrap();
        let host = Host::start(&site);
        is_refused(&host, "a", &["any user may write", &format!("{part}, and"), "chmod o-w"]);
        assert_eq!(host.mapped("a").len(), 0);
        chmod(0o755).unwrap();
        host.await_version("a", "1.0.0");
    }
}
