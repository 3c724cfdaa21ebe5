use std::fs::File;
use std::time::Duration;

use aalis_host::config::{Config, Problem};
use serde_json::json;

use crate::site::{Site, assert_mentions};

#[test]
fn an_empty_file_is_the_defaults_at_first_start_and_half_saved_later() {
    let site = Site::new();
    for text in ["", "\u{feff}", "# a comment\n"] {
        let Config { host, path, .. } = site.config(text);
        assert_eq!(host.plugin_dirs, [site.path("plugins")]);
        assert_eq!(host.dispose_timeout, Some(Duration::from_secs(5)));
        assert_eq!([host.start_timeout, host.drain_timeout], [Some(Duration::from_secs(30)); 2]);
        assert!(matches!(Config::reload(path).unwrap_err().problem, Problem::Empty));
    }
    let config = site.config("[host]");
    assert_eq!(Config::reload(&config.path).unwrap(), config);
}

#[test]
fn every_key_is_read_whatever_the_line_ends() {
    let site = Site::new();
    let text = format!(
        r#"[host]
        plugin_dirs = ["./my plugins", "插件"]
        dispose_timeout_ms = 0
        start_timeout_ms = 7
        dev = true
        copy_dir = "copies"
        log = "debug"
        [plugins.zebra.config]
        since = 1979-05-27T07:32:00Z
        nested = {{ list = [1, 2.5, "é", true] }}
        [plugins."greeter:法语"]
        enabled = false
        path = "other/greeter.lib"
        version = "^1.2"
        sha256 = "{}"
        [plugins.ant]
        [prefer]
        greeter = "greeter:法语""#,
        "AB".repeat(32)
    );
    let config = site.config(&text);
    assert_eq!(site.config(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), config);

    let Config { host, plugins, prefer, .. } = config;
    assert_eq!(host.plugin_dirs, [site.path("my plugins"), site.path("插件")]);
    assert_eq!((host.dispose_timeout, host.start_timeout), (None, Some(Duration::from_millis(7))));
    assert_eq!((host.dev, host.log.as_deref()), (true, Some("debug")));
    assert_eq!(host.copy_dir, Some(site.path("copies")));
    assert!(plugins.keys().eq(["zebra", "greeter:法语", "ant"]));
    assert_eq!(
        plugins["zebra"].config,
        json!({"since": "1979-05-27T07:32:00Z", "nested": {"list": [1, 2.5, "é", true]}})
    );
    let greeter = &plugins["greeter:法语"];
    assert_eq!((greeter.enabled, &greeter.config), (false, &json!({})));
    assert_eq!(greeter.path, Some(site.path("other/greeter.lib")));
    assert_eq!(greeter.version, Some("^1.2".parse().unwrap()));
    assert_eq!(greeter.sha256, Some("ab".repeat(32)));
    assert_eq!(prefer["greeter"], "greeter:法语");
}

#[test]
fn errors_give_the_file_the_line_the_key_and_the_fix() {
    let site = Site::new();
    let cases: &[(&[u8], &[&str])] = &[
        (b"\n[hots]", &["`hots`", "`host`"]),
        (b"[host]\nplugin_dir = []", &["in `host`", "`plugin_dir`", "`plugin_dirs`"]),
        (b"[host]\nstart_timeout_ms = -1", &["host.start_timeout_ms", "milliseconds"]),
        (b"[host]\ndev = 'yes'", &["host.dev", "boolean"]),
        (b"[plugins.a]\ngreeting = 1", &["plugins.a", "`greeting`", "`config`"]),
        (b"[plugins.a]\nversion = 'new'", &["plugins.a.version", "semver range"]),
        (b"[plugins.a]\nsha256 = 'abc'", &["plugins.a.sha256", "64 hex"]),
        (b"[plugins.a]\nconfig = { x = nan }", &["plugins.a.config", "finite"]),
        (b"[plugins]\na = 1", &["plugins.a", "[plugins.ID]"]),
        (b"[prefer]\ngreeter = 1", &["prefer.greeter", "string"]),
        (b"[host]\ndev = ", &["not valid TOML"]),
        (b"[host]\n[host]", &["duplicate"]),
        (b"[host]\nlog = '\xff'", &["UTF-8"]),
    ];
    for (text, parts) in cases {
        let error = Config::load(site.write("plugins.toml", text)).unwrap_err();
        assert_mentions(&error, &["plugins.toml: line 2: "]);
        assert_mentions(&error, parts);
    }
}

#[test]
fn malformed_ids_are_refused() {
    let site = Site::new();
    for id in ["", "a:", ":b", "a:b:c", "a/b", "a#1", "a b", r"a\u0007"] {
        let path = site.write("plugins.toml", format!("\n[plugins.\"{id}\"]"));
        assert_mentions(Config::load(path).unwrap_err(), &["line 2", "`name:suffix`"]);
    }
}

#[test]
fn missing_and_oversized_files_and_folders_are_refused() {
    let site = Site::new();
    let problem = |name| Config::load(site.path(name)).unwrap_err().problem;
    File::create(site.path("huge.toml")).unwrap().set_len(1 << 30).unwrap();
    assert!(matches!(problem("huge.toml"), Problem::TooLarge));
    assert!(matches!(problem("absent.toml"), Problem::Unreadable(_)));
    assert!(matches!(problem("plugins"), Problem::NotAFile));
}
