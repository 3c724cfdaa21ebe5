use std::fs;
use std::time::Duration;

use aalis_host::watch::{Wake, Watcher};
use tokio::time::timeout;

use crate::site::Site;

/// Makes a change once earlier events have drained, and expects to hear of it before a tick.
async fn assert_wakes<T>(watcher: &mut Watcher, change: impl FnOnce() -> T) {
    while timeout(Duration::from_millis(80), watcher.changed()).await.is_ok() {}
    change();
    assert_eq!(watcher.changed().await, Wake::Event);
}

#[tokio::test]
async fn every_way_to_replace_a_file_wakes_it_every_time() {
    let site = Site::new();
    let watcher = &mut Watcher::new(&site.config("plugins.b.path = 'build/b.lib'"));
    for file in ["plugins/a.lib", "plugins.toml", "build/b.lib"].repeat(2) {
        assert_wakes(watcher, || site.write(file, "in place")).await;
        site.write("next", "renamed");
        assert_wakes(watcher, || site.rename("next", file)).await;
        assert_wakes(watcher, || site.remove(file)).await;
        let next = site.write("next", "linked");
        assert_wakes(watcher, || fs::hard_link(next, site.path(file)).unwrap()).await;
        site.remove("next");
    }
}

#[tokio::test]
async fn reads_and_neighbours_leave_only_the_tick() {
    let site = Site::new();
    let library = site.write("plugins/a.lib", "content");
    let config = site.config("");
    let mut watcher = Watcher::new(&config);
    fs::read(library).unwrap();
    fs::read(config.path).unwrap();
    for neighbour in ["plugins/a.d", "plugins/.a.lib", "plugins/a.lib.tmp", "host.log"] {
        site.write(neighbour, "noise");
    }
    assert_eq!(watcher.changed().await, Wake::Tick);
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn a_write_in_place_wakes_it_only_when_it_finishes() {
    let site = Site::new();
    let mut watcher = Watcher::new(&site.config(""));
    let mut file = fs::File::create(site.path("plugins/a.lib")).unwrap();
    assert_eq!(watcher.changed().await, Wake::Tick);
    std::io::Write::write_all(&mut file, b"half").unwrap();
    assert_eq!(watcher.changed().await, Wake::Tick);
    assert_wakes(&mut watcher, || drop(file)).await;
}

#[tokio::test]
async fn a_folder_may_come_late_and_be_replaced() {
    let site = Site::new();
    let watcher = &mut Watcher::new(&site.config("host.plugin_dirs = ['deep/down']"));
    let folder = site.path("deep/down");
    let changes: [&dyn Fn(); 3] = [
        &|| fs::create_dir_all(&folder).unwrap(),
        &|| {
            fs::remove_dir_all(&folder).unwrap();
            fs::create_dir(&folder).unwrap();
        },
        &|| {
            site.rename("deep/down", "old");
            site.rename("plugins", "deep/down");
        },
    ];
    for change in changes {
        assert_wakes(watcher, change).await;
        assert_wakes(watcher, || site.write("deep/down/a.lib", "new")).await;
    }
}

#[tokio::test]
#[cfg(unix)]
async fn symlinks_are_followed_as_they_are_swapped() {
    let site = Site::new();
    for file in ["one/plugins/a.lib", "two/plugins/a.lib", "build/b.lib"] {
        site.write(file, "old");
    }
    site.symlink("one", "current");
    site.symlink("loop.lib", "two/plugins/loop.lib");
    site.symlink("../../build/b.lib", "two/plugins/b.lib");
    let watcher = &mut Watcher::new(&site.config("host.plugin_dirs = ['current/plugins']"));
    assert_wakes(watcher, || site.write("one/plugins/a.lib", "new")).await;
    assert_wakes(watcher, || site.symlink("two", "current")).await;
    assert_wakes(watcher, || site.write("two/plugins/a.lib", "new")).await;
    assert_wakes(watcher, || site.write("build/b.lib", "new")).await;
}

#[tokio::test]
async fn it_follows_a_new_config() {
    let site = Site::new();
    site.write("other/a.lib", "old");
    let (old, new) = (site.config(""), site.config("host.plugin_dirs = ['other']"));
    let mut watcher = Watcher::new(&old);
    watcher.follow(&new);
    site.write("plugins/a.lib", "no longer watched");
    assert_eq!(watcher.changed().await, Wake::Tick);
    assert_wakes(&mut watcher, || site.write("other/a.lib", "new")).await;
}
