//! Plugin folders that come, go and move, and the folder of private copies.

use std::fs;
use std::os::unix::fs::symlink;

use aalis_rig::Variant;
use rustix::process::Signal;

use crate::host::{Host, command, eventually};
use crate::site::Site;

#[test]
fn a_folder_that_is_removed_and_made_again_is_followed() {
    let site = Site::with(&["a"]);
    let host = Host::start(&site);
    fs::remove_dir_all(site.path("plugins")).unwrap();
    host.await_mapped("a", 0);
    site.install("a", "2.0.0");
    host.await_version("a", "2.0.0");
    site.install("a", "3.0.0");
    host.await_version("a", "3.0.0");
}

#[test]
fn a_folder_that_is_replaced_reloads_only_what_differs() {
    let site = Site::with(&["changed", "same", "dropped"]);
    let host = Host::start(&site);
    for (name, version) in [("changed", "2.0.0"), ("same", "1.0.0"), ("added", "1.0.0")] {
        site.replace(&format!("next/{name}.so"), &Variant::new(name, version));
    }
    fs::rename(site.path("plugins"), site.path("previous")).unwrap();
    fs::rename(site.path("next"), site.path("plugins")).unwrap();
    assert_eq!(host.await_version("changed", "2.0.0"), 2);
    host.await_version("added", "1.0.0");
    host.await_mapped("dropped", 0);
    assert_eq!(host.await_version("same", "1.0.0"), 1);
}

#[test]
fn a_link_on_the_way_to_the_folder_can_be_swapped_back_and_forth() {
    let site = Site::new();
    for version in ["1.0.0", "2.0.0"] {
        site.replace(&format!("{version}/lib/a.so"), &Variant::new("a", version));
    }
    site.configure("plugin_dirs = ['current/lib']");
    let host = Host::start(&site);
    for (generation, version) in (1..).zip(["1.0.0", "2.0.0", "1.0.0"]) {
        symlink(version, site.path("link")).unwrap();
        fs::rename(site.path("link"), site.path("current")).unwrap();
        assert_eq!(host.await_version("a", version), generation);
    }
}

#[test]
fn a_linked_library_follows_its_target() {
    let site = Site::new();
    site.replace("built/a.so", &Variant::new("a", "1.0.0"));
    symlink(site.path("built/a.so"), site.library("a")).unwrap();
    let host = Host::start(&site);
    site.replace("built/a.so", &Variant::new("a", "2.0.0"));
    assert_eq!(host.await_version("a", "2.0.0"), 2);
}

#[test]
fn private_copies_do_not_pile_up_even_after_a_kill() {
    let site = Site::with(&["a"]);
    let mut killed = Host::start(&site);
    site.install("a", "2.0.0");
    killed.await_version("a", "2.0.0");
    let left = site.names_in("copies");
    let copies = || site.names_in(&format!("copies/{}", left[0])).len();
    eventually("only the snapshot and the running copy", || (copies() == 2).then_some(()));
    killed.end_by(Signal::KILL);
    assert_eq!(site.names_in("copies"), left);

    let mut host = Host::start(&site);
    assert!(site.names_in("copies").iter().all(|name| !left.contains(name)));
    host.stop();
    assert_eq!(site.names_in("copies"), [""; 0]);
}

#[test]
fn an_unusable_copy_folder_is_named_with_its_setting() {
    let site = Site::with(&["a"]);
    site.replace("copies", b"a file is in the way");
    let error = command(&site, &[]).unwrap_err();
    assert!(error.contains(site.path("copies").to_str().unwrap()), "{error}");
    assert!(error.contains("host.copy_dir"), "{error}");
}

#[test]
fn reloading_goes_on_after_a_cleaner_has_emptied_the_copy_folder() {
    let site = Site::with(&["a"]);
    let mut host = Host::start(&site);
    fs::remove_dir_all(site.path("copies")).unwrap();
    site.install("a", "2.0.0");
    assert_eq!(host.await_version("a", "2.0.0"), 2);
    host.await_mapped("a", 1);

    fs::remove_dir_all(site.path("copies")).unwrap();
    site.configure("[plugins.a.config]\npanics = false");
    host.await_plugin("a", |plugin| plugin.generation == 3);
    host.stop();
    assert_eq!(site.names_in("copies"), [""; 0]);
}
