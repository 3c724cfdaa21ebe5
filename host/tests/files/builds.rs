use std::fs::{self, File};
use std::io::{Seek, Write};

use aalis_abi::ABI_VERSION;
use aalis_host::builds::{Build, Cause, Refusal};
use object::{Object, ObjectSection};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use sha2::{Digest, Sha256};

use crate::libraries::{compile, plugin, with_manifest};
use crate::site::{Site, assert_mentions, count_files};

fn snapshot(content: impl AsRef<[u8]>) -> Result<(), Refusal> {
    let site = Site::new();
    let store = site.store();
    let result = Build::snapshot(&store, &site.write("plugins/a.lib", content)).map(drop);
    assert_eq!(count_files(&store.path()), 0);
    result
}

#[track_caller]
fn assert_refused(content: impl AsRef<[u8]>, parts: &[&str]) {
    let refusal = snapshot(content).unwrap_err();
    assert_mentions(&refusal, &["a.lib: "]);
    assert_mentions(&refusal, parts);
}

fn seeded_runner() -> TestRunner {
    let rng_seed = RngSeed::Fixed(7);
    TestRunner::new(Config { cases: 200, rng_seed, failure_persistence: None, ..Config::default() })
}

#[test]
fn a_build_outlives_its_source_and_gives_independent_copies() {
    let site = Site::new();
    let (store, library) = (site.store(), plugin("greeter", "1.2.3"));
    let source = site.write("plugins/greeter.lib", &library);
    let build = Build::snapshot(&store, &source).unwrap();
    assert_eq!((&*build.manifest.name, &build.source), ("greeter", &source));
    assert_eq!(build.sha256, hex::encode(Sha256::digest(&library)));
    fs::write(&source, "overwritten in place").unwrap();
    fs::remove_file(&source).unwrap();

    let first = build.private_copy().unwrap();
    let first_path = first.path().to_owned();
    assert_mentions(first_path.display(), &["greeter.lib"]);
    fs::write(&first_path, "scribbled").unwrap();
    drop(first);
    let second = build.private_copy().unwrap();
    assert_ne!(second.path(), first_path);
    assert!(fs::read(second.path()).unwrap() == library);

    drop((build, second));
    assert_eq!(count_files(&store.path()), 0);
}

#[test]
fn what_is_not_a_plugin_library_is_named_for_what_it_is() {
    assert_refused("", &["not a library", "empty"]);
    assert_refused("Hello, this is prose.", &["not a library", "text"]);
    assert_refused("!<arch>\n", &["not a library", "archive"]);
    assert_refused(compile("fn main() {}", &[]), &["not a library", "executable"]);
    assert_refused(compile("", &["--crate-type=cdylib"]), &["not a plugin", "#[plugin]"]);
    if cfg!(unix) {
        assert_refused(compile("", &["--crate-type=lib", "--emit=obj"]), &["object file"]);
    }
}

#[test]
fn the_abi_version_is_judged_before_the_rest_of_the_manifest() {
    let host = format!("this host has {ABI_VERSION}");
    assert_refused(with_manifest(r#"{"abi": 99, "name": []}"#), &["ABI version 99", &host]);
    assert_refused(with_manifest("not json"), &["unreadable manifest"]);
    assert_refused(plugin("a", "one"), &["unreadable manifest"]);
    assert_refused(plugin("a:b", "1.0.0"), &["unreadable manifest", "a:b"]);
}

#[test]
#[cfg(target_os = "linux")]
fn other_machines_and_systems_are_refused_with_both_sides_shown() {
    let mut library = plugin("a", "1.0.0");
    library[18..20].copy_from_slice(&22u16.to_le_bytes());
    assert_refused(library, &["another machine", "s390x", std::env::consts::ARCH]);

    // The header of an arm64 dylib, and one empty segment.
    let header = [0xfeed_facf_u32, 0x0100_000c, 0, 6, 1, 72, 0, 0, 0x19, 72];
    let mut dylib = header.map(u32::to_le_bytes).concat();
    dylib.resize(32 + 72, 0);
    assert_refused(dylib, &["another operating system", "macOS", "Linux"]);
}

#[test]
fn a_truncated_library_is_incomplete() {
    let library = plugin("a", "1.0.0");
    let check = |length: usize| assert_refused(&library[..length], &["incomplete"]);
    (1..80).chain(library.len() - 80..library.len()).for_each(check);
    seeded_runner()
        .run(&(1..library.len()), |length| {
            check(length);
            Ok(())
        })
        .unwrap();
}

#[test]
#[cfg(not(target_vendor = "apple"))]
fn a_preallocated_library_is_incomplete_until_its_last_bytes() {
    let library = plugin("a", "1.0.0");
    let check = |written: usize| {
        let mut partial = library[..written].to_vec();
        partial.resize(library.len(), 0);
        assert_refused(partial, &["incomplete"]);
    };
    // The loader reads nothing from the last few bytes.
    let end = library.iter().rposition(|&byte| byte != 0).unwrap() - 32;
    (0..80).chain(end - 80..end).for_each(check);
    seeded_runner()
        .run(&(0..end), |written| {
            check(written);
            Ok(())
        })
        .unwrap();
}

#[test]
fn a_library_whose_code_is_still_missing_is_incomplete() {
    let mut library = plugin("a", "1.0.0");
    let text =
        object::File::parse(&*library).unwrap().section_by_name(".text").unwrap().file_range();
    library[text.unwrap().0 as usize + 1000..][..32 << 10].fill(0);
    assert_refused(library, &["incomplete", "zeros"]);
}

#[test]
fn damaged_headers_are_refused_or_harmless() {
    let library = plugin("a", "1.0.0");
    let site = Site::new();
    let store = site.store();
    let damage = (0..1024usize, proptest::bool::ANY, 0..=u8::MAX);
    let outcome = seeded_runner().run(&proptest::collection::vec(damage, 1..16), |damage| {
        let mut damaged = library.clone();
        for (offset, from_end, byte) in damage {
            damaged[if from_end { library.len() - 1 - offset } else { offset }] = byte;
        }
        match Build::snapshot(&store, &site.write("plugins/a.lib", damaged)) {
            Ok(build) => assert_eq!(build.manifest.name, "a"),
            Err(refusal) => assert_mentions(refusal, &["a.lib: "]),
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_file_that_changes_during_the_copy_is_incomplete() {
    let site = Site::new();
    let store = site.store();
    let source = site.write("plugins/a.lib", plugin("a", "1.0.0"));
    let mut file = File::options().write(true).open(&source).unwrap();
    file.seek(std::io::SeekFrom::End(8 << 20)).unwrap();
    let refusal = std::thread::scope(|scope| {
        let reader = scope.spawn(|| (0..500).find_map(|_| Build::snapshot(&store, &source).err()));
        while !reader.is_finished() {
            file.write_all(b"+").unwrap();
        }
        reader.join().unwrap()
    });
    assert_mentions(refusal.unwrap(), &["incomplete", "changed while"]);
}

#[test]
fn an_oversized_file_and_a_folder_are_refused() {
    let site = Site::new();
    let store = site.store();
    let cause = |name| Build::snapshot(&store, &site.path(name)).unwrap_err().cause;
    File::create(site.path("plugins/a.lib")).unwrap().set_len((2 << 30) + 1).unwrap();
    assert!(matches!(cause("plugins/a.lib"), Cause::TooLarge(_)));
    assert!(matches!(cause("plugins"), Cause::NotALibrary(_)));
}

#[test]
#[cfg(unix)]
fn a_file_or_folder_that_anyone_may_write_is_refused() {
    let site = Site::new();
    let store = site.store();
    site.write("real/a.lib", plugin("a", "1.0.0"));
    site.symlink("../real/a.lib", "plugins/a.lib");
    let snapshot = || Build::snapshot(&store, &site.path("plugins/a.lib"));
    for part in ["real/a.lib", "real", "plugins"] {
        site.chmod(part, 0o1777);
        assert_mentions(snapshot().unwrap_err(), &[&format!("{part}, and so"), "chmod o-w"]);
        site.chmod(part, 0o775);
    }
    assert!(snapshot().is_ok());
}
