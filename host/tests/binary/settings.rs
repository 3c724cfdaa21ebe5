//! The config file, changed under a running host.

use std::fs;

use aalis_sdk::management::State;

use crate::host::Host;
use crate::site::Site;

#[test]
fn a_saved_config_touches_only_the_instances_that_changed() {
    let site = Site::with(&["a", "b", "c"]);
    let host = Host::start(&site);
    let generations = || ["a", "b", "c"].map(|id| host.plugin(id).generation);
    site.configure("[plugins.b.config]\npanics = false\n[plugins.c]\nenabled = false");
    host.await_plugin("b", |plugin| plugin.generation == 2);
    host.await_plugin("c", |plugin| plugin.state == State::Disabled);
    host.await_mapped("c", 0);
    assert_eq!(generations(), [1, 2, 1]);

    site.configure("# Reordered.\n[plugins.'a:two']\n[plugins.b]\nconfig = { panics = false }");
    host.await_plugin("a:two", |plugin| plugin.state == State::Active);
    host.await_version("c", "1.0.0");
    assert_eq!(generations(), [1, 2, 2]);

    site.configure("[plugins.b.config]\npanics = false");
    host.await_mapped("a", 1);
    host.catch_up();
    assert!(host.status().plugin("a:two").is_none());
    assert_eq!(generations(), [1, 2, 2]);
}

#[test]
fn a_broken_config_is_reported_and_changes_nothing() {
    let site = Site::with(&["a"]);
    site.configure("[plugins.'a:two']");
    let host = Host::start(&site);
    let (before, file) = (host.status().plugins, site.path("plugins.toml"));
    let saves = [
        (Some(""), "half-saved"),
        (Some("[host]\n[plugins.'a:t"), "line 2"),
        (Some("[host]\nplugin_dir = []"), "plugin_dir"),
        (None, "cannot be read"),
    ];
    for (text, complaint) in saves {
        text.map_or_else(|| fs::remove_file(&file), |text| fs::write(&file, text)).unwrap();
        assert!(host.await_complaint(complaint).contains("plugins.toml"));
        host.catch_up();
        assert_eq!(host.status().plugins, before);
        assert_eq!(host.ask("a", "version"), "1.0.0");
    }
    site.install("a", "2.0.0");
    host.await_plugin("a:two", |plugin| plugin.version == "2.0.0");

    site.configure("");
    host.await_log("[a:two] stopped");
    assert_eq!(host.status().refused, [""; 0]);
}

#[test]
fn a_config_that_the_plugin_refuses_leaves_it_running() {
    let site = Site::with(&["a"]);
    let host = Host::start(&site);
    site.configure("[plugins.a.config]\npanics = 'perhaps'");
    assert!(host.await_complaint("its config is invalid").contains("panics"));
    assert_eq!(host.await_version("a", "1.0.0"), 1);

    site.configure("");
    host.await_plugin("a", |plugin| plugin.error.is_none());
}

#[test]
fn plugin_folders_can_be_changed() {
    let site = Site::with(&["a"]);
    let host = Host::start(&site);
    site.configure("plugin_dirs = ['others']");
    host.await_mapped("a", 0);
    site.replace("others/b.so", &aalis_rig::Variant::new("b", "1.0.0"));
    host.await_version("b", "1.0.0");
}
