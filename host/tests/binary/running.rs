//! A plugin's ordinary life, and the host's.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::MetadataExt;

use aalis_sdk::management::State;
use rustix::process::{Signal, geteuid};
use serde_json::json;

use crate::host::{Host, command, eventually};
use crate::site::Site;

#[test]
fn a_library_is_dropped_in_called_replaced_and_removed() {
    let site = Site::new();
    let mut host = Host::start(&site);
    site.install("a", "1.0.0");
    assert_eq!(host.await_version("a", "1.0.0"), 1);
    assert_eq!([host.ask("a", "count"), host.ask("a", "count")], [1, 2]);
    let first = host.mapped("a");
    assert_eq!(first.len(), 1);

    site.install("a", "2.0.0");
    assert_eq!(host.await_version("a", "2.0.0"), 2);
    assert_eq!(host.ask("a", "count"), 1, "its statics start fresh");
    host.await_mapped("a", 1);
    assert!(host.mapped("a").is_disjoint(&first));

    site.remove("a");
    host.await_mapped("a", 0);
    host.catch_up();
    assert_eq!(host.status(), Default::default());
    assert!(host.try_call("a", "version", json!({})).unwrap_err().contains("nothing provides `a`"));
    host.stop();
}

#[test]
fn either_signal_stops_the_plugins_in_order_and_leaves_nothing() {
    for signal in [Signal::INT, Signal::TERM] {
        let site = Site::with(&["a", "b"]);
        let mut host = Host::start(&site);
        assert_eq!(host.end_by(signal).code(), Some(0));
        let log = host.log();
        let ends = |id| log.find(&format!("[{id}] echo at the end")).unwrap();
        assert!(ends("b") < ends("a"));
        assert_eq!(site.names_in("copies"), [""; 0]);
        assert_eq!(site.names_in("plugins"), ["a.so", "b.so"]);
        assert!(command(&site, &["status"]).unwrap_err().contains("no host is running"));
    }
}

#[test]
fn a_restart_loads_everything_anew_in_the_same_process() {
    let site = Site::with(&["a"]);
    let mut host = Host::start(&site);
    assert_eq!([host.ask("a", "count"), host.ask("a", "count")], [1, 2]);
    host.ask("app", "restart");
    eventually("a second start", || {
        (host.log().matches("[host] ready").count() == 2).then_some(())
    });
    assert_eq!(host.ask("a", "count"), 1);
    site.install("a", "2.0.0");
    host.await_version("a", "2.0.0");
    host.await_mapped("a", 1);
    host.stop();
    assert_eq!(site.names_in("copies"), [""; 0]);
}

#[test]
fn a_second_signal_forces_the_exit() {
    let site = Site::with(&["a"]);
    site.configure("dispose_timeout_ms = 0\n[plugins.a.config]\ncleanup_hangs = true");
    let mut host = Host::start(&site);
    host.signal(Signal::TERM);
    host.await_log("[a] hanging");
    assert_eq!(host.end_by(Signal::INT).code(), Some(130));
}

#[test]
fn a_cleanup_that_never_ends_is_named_and_the_others_run() {
    let site = Site::with(&["a"]);
    site.configure("dispose_timeout_ms = 2000\n[plugins.a.config]\ncleanup_hangs = true");
    let host = Host::start(&site);
    site.remove("a");
    let warning = host.await_log("did not finish within 2000 ms");
    assert!(warning.contains("WARN [a]") && warning.contains("endless"), "{warning}");
    host.await_log("[a] echo at the end");
    host.await_mapped("a", 0);
}

#[test]
fn a_panic_is_an_error_of_its_plugin_alone() {
    let site = Site::with(&["a", "b"]);
    site.configure("[plugins.b.config]\npanics = true");
    let mut host = Host::start(&site);
    assert_eq!(host.plugin("b").state, State::Error);
    assert!(host.plugin("b").error.unwrap().contains("panicked: told to panic"));
    assert!(host.try_call("a", "panic", json!({})).unwrap_err().contains("asked to panic"));
    assert!(host.await_log("asked to panic").contains("ERROR [a]"));
    assert_eq!(host.await_version("a", "1.0.0"), 1);
    host.stop();
}

#[test]
fn plain_tokio_works_at_the_start_in_a_call_and_in_a_cleanup() {
    let site = Site::with(&["a"]);
    let host = Host::start(&site);
    host.await_log("[a] echo at the start");
    assert_eq!(host.call("a", "echo", json!({"text": "hello"})), "hello");
    let address = (Ipv4Addr::LOCALHOST, host.ask("a", "port").as_u64().unwrap() as u16);
    assert!(TcpListener::bind(address).is_err());

    site.remove("a");
    host.await_log("[a] echo at the end");
    host.await_log("[a] stopped");
    TcpListener::bind(address).expect("the port is free");
}

#[test]
fn each_log_line_comes_once_with_its_instance_at_the_level_in_force() {
    let site = Site::with(&["a"]);
    let host = Host::start(&site);
    let logged = |text: &str| {
        host.call("a", "log", json!({"text": text}));
        let count = |kind| host.log().matches(&format!("[a] {kind} {text}\n")).count();
        ["log info", "tracing info", "log debug", "tracing debug"].map(count)
    };
    assert_eq!(logged("first"), [1, 1, 0, 0]);
    site.install("a", "2.0.0");
    host.await_version("a", "2.0.0");
    assert_eq!(logged("second"), [1, 1, 0, 0]);
    host.await_mapped("a", 1);

    let mut texts = (0..).map(|number| format!("number {number}"));
    for (level, counts) in [("debug", [1; 4]), ("warn", [0; 4])] {
        site.configure(&format!("log = '{level}'"));
        eventually(level, || (logged(&texts.next()?) == counts).then_some(()));
    }
    assert_eq!(host.plugin("a").generation, 2);
}

#[test]
fn only_the_hosts_user_can_reach_its_socket() {
    let site = Site::new();
    let _host = Host::start(&site);
    let socket = aalis_host::control::address(&site.path("plugins.toml")).unwrap();
    let folder = fs::metadata(socket.parent().unwrap()).unwrap();
    assert_eq!((folder.uid(), folder.mode() & 0o777), (geteuid().as_raw(), 0o700));
    assert_eq!(fs::metadata(socket).unwrap().uid(), geteuid().as_raw());
}

#[test]
fn a_second_host_for_one_config_is_refused() {
    let site = Site::with(&["a"]);
    let host = Host::start(&site);
    assert!(command(&site, &[]).unwrap_err().contains("already running"));
    assert_eq!(host.await_version("a", "1.0.0"), 1);
}
