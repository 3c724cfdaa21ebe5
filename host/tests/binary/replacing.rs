//! Every ordinary way to replace a library, with good files and bad.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::thread;
use std::time::{Duration, SystemTime};

use aalis_rig::Variant;
use serde_json::json;

use crate::host::{Host, eventually};
use crate::site::Site;

#[test]
fn each_file_answers_as_itself() {
    let site = Site::new();
    let host = Host::start(&site);
    site.install("a", "1.0.0");
    site.install("b", "2.0.0");
    host.await_version("a", "1.0.0");
    host.await_version("b", "2.0.0");
    site.remove("a");
    host.await_mapped("a", 0);
    site.install("c", "3.0.0");
    host.await_version("c", "3.0.0");
    assert_eq!(host.await_version("b", "2.0.0"), 1);
}

#[test]
fn overwriting_in_place_under_calls_loses_none_and_never_goes_back() {
    let site = Site::with(&["a"]);
    let host = Host::start(&site);
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                let mut last = String::new();
                eventually("the last version", || {
                    let version = host.ask("a", "version").as_str().unwrap().to_owned();
                    assert!(version >= last, "{version} came after {last}");
                    last = version;
                    (last == "5.0.0").then_some(())
                })
            });
        }
        for major in 2..=5 {
            let version = format!("{major}.0.0");
            fs::write(site.library("a"), &*Variant::new("a", &version)).unwrap();
            assert_eq!(host.await_version("a", &version), major);
        }
    });
}

#[test]
fn a_file_that_is_written_slowly_starts_once_it_is_whole() {
    let site = Site::with(&["a"]);
    let host = Host::start(&site);
    let new = Variant::new("a", "2.0.0");
    let mut file = File::create(site.library("a")).unwrap();
    let half = new.len() / 2;
    for (part, complaint) in [(0..0, "empty"), (0..2048, "incomplete"), (2048..half, "incomplete")]
    {
        file.write_all(&new[part]).unwrap();
        host.catch_up();
        host.await_complaint(complaint);
        assert_eq!(host.await_version("a", "1.0.0"), 1);
    }
    file.write_all(&new[half..]).unwrap();
    drop(file);
    host.await_version("a", "2.0.0");
    host.catch_up();
    assert_eq!((host.plugin("a").generation, host.plugin("a").error), (2, None));
}

#[test]
fn a_preallocated_file_starts_once_it_is_whole() {
    let site = Site::with(&["a"]);
    let host = Host::start(&site);
    let new = Variant::new("a", "2.0.0");
    let file = File::create(site.library("a")).unwrap();
    file.set_len(new.len() as u64).unwrap();
    for written in [0, 2048, new.len() / 2, new.len() - 64] {
        file.write_all_at(&new[..written], 0).unwrap();
        host.catch_up();
        host.await_complaint("incomplete");
        assert_eq!(host.await_version("a", "1.0.0"), 1);
    }
    file.write_all_at(&new, 0).unwrap();
    // It stays open, so no event tells of the end.
    assert_eq!(host.await_version("a", "2.0.0"), 2);
}

#[test]
fn each_relink_or_rename_reloads_once_and_neighbours_never() {
    let site = Site::with(&["a"]);
    let host = Host::start(&site);
    for major in 2..=7 {
        let (version, built) = (format!("{major}.0.0"), format!("built/{major}"));
        site.replace(&built, &Variant::new("a", &version));
        if major <= 4 {
            site.remove("a");
            fs::hard_link(site.path(&built), site.library("a")).unwrap();
        } else {
            fs::rename(site.path(&built), site.library("a")).unwrap();
        }
        assert_eq!(host.await_version("a", &version), major);
    }
    for neighbour in ["a.d", "a.rlib", "a.so.tmp", ".a.so", "a.so~"] {
        site.replace(&format!("plugins/{neighbour}"), &Variant::new("a", "9.0.0"));
    }
    host.catch_up();
    assert_eq!(host.await_version("a", "7.0.0"), 7);
    assert_eq!(host.status().refused, [""; 0]);
}

#[test]
fn reading_touching_and_identical_bytes_reload_nothing() {
    let site = Site::with(&["a"]);
    let host = Host::start(&site);
    let bytes = fs::read(site.library("a")).unwrap();
    File::open(site.library("a")).unwrap().set_modified(SystemTime::now()).unwrap();
    host.catch_up();
    fs::set_permissions(site.library("a"), PermissionsExt::from_mode(0o700)).unwrap();
    host.catch_up();
    site.put("a", &bytes);
    host.catch_up();
    fs::write(site.library("a"), &bytes).unwrap();
    host.catch_up();

    let bytes_read =
        || -> usize { host.proc("io").split_whitespace().nth(1).unwrap().parse().unwrap() };
    eventually("a spell, longer than the host's tick, in which it reads next to nothing", || {
        let before = bytes_read();
        thread::sleep(Duration::from_secs(3));
        (bytes_read() - before < 4096).then_some(())
    });
    assert_eq!(host.await_version("a", "1.0.0"), 1);
}

#[test]
fn the_last_good_build_serves_through_bad_ones() {
    let site = Site::with(&["a", "b"]);
    let host = Host::start(&site);
    site.put("a", b"junk");
    host.await_complaint("not a library");
    assert_eq!(host.await_version("a", "1.0.0"), 1);

    site.put("a", &Variant::broken("a", "2.0.0"));
    host.await_complaint("version 2.0.0 is broken");
    host.await_version("a", "1.0.0");

    site.install("a", "3.0.0");
    host.await_version("a", "3.0.0");
    assert_eq!(host.plugin("a").error, None);
    assert_eq!(host.plugin("b").generation, 1);
    host.await_mapped("a", 1);
}

#[test]
fn middleware_keeps_its_order_through_a_reload_and_a_restart() {
    let site = Site::with(&["a", "b", "c"]);
    site.configure("[plugins.c]");
    let mut host = Host::start(&site);
    let order = json!(["c", "a", "b"]);
    assert_eq!(host.ask("a", "trail"), order);
    site.install("c", "2.0.0");
    host.await_version("c", "2.0.0");
    assert_eq!(host.ask("a", "trail"), order);
    host.stop();
    assert_eq!(Host::start(&site).ask("a", "trail"), order);
}
