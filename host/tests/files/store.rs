use aalis_host::builds::Store;

use crate::site::{Site, assert_mentions, count_files};

#[test]
fn a_store_leaves_nothing_behind() {
    let site = Site::new();
    let store = site.store();
    std::fs::write(store.path().join("still loaded"), "").unwrap();
    drop(store);
    assert_eq!(count_files(&site.path("copies")), 0);
}

#[test]
fn only_the_folders_of_dead_hosts_are_swept() {
    let site = Site::new();
    let live = site.store();
    let dead = site.write("copies/aalis-copies-killed/1-a.lib", "");
    let dead_lock = site.write("copies/aalis-copies-killed.lock", "");
    let unrelated = [site.write("copies/other/file", ""), site.write("copies/other.lock", "")];
    let _next = site.store();
    assert!(!dead.parent().unwrap().exists() && !dead_lock.exists());
    assert!(live.path().exists() && unrelated.iter().all(|path| path.exists()));
}

#[test]
fn an_unusable_folder_is_named_with_its_setting() {
    let site = Site::new();
    site.write("a file", "");
    for name in ["a file", "plugins"] {
        let error = Store::open(Some(&site.path(name)), &[site.path("plugins")]).unwrap_err();
        assert_mentions(error, &[name, "`host.copy_dir`"]);
    }
    assert_eq!(count_files(&site.path("plugins")), 0);
}

#[test]
#[cfg(unix)]
fn other_users_can_neither_enter_nor_replace_a_store() {
    use std::os::unix::fs::MetadataExt;
    let site = Site::new();
    assert_eq!(site.store().path().metadata().unwrap().mode() & 0o777, 0o700);
    site.chmod("copies", 0o777);
    assert_mentions(Store::open(Some(&site.path("copies")), &[]).unwrap_err(), &["any user"]);
    site.chmod("copies", 0o1777);
    assert!(site.store().path().exists());
}
