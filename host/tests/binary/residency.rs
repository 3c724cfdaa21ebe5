//! A library is closed when nothing can run its code, and until then status says why it is not.

use std::path::Path;
use std::thread;

use aalis_rig::Variant;
use rustix::process::Signal;
use serde_json::json;

use crate::host::{Host, command, eventually};
use crate::site::Site;

#[track_caller]
fn await_resident(host: &Host, reason: &str) {
    let is_it = |resident: &aalis_sdk::management::Resident| resident.reason.contains(reason);
    let resident = eventually(reason, || host.status().resident.into_iter().find(is_it));
    assert_eq!((&*resident.id, &*resident.version), ("a", "1.0.0"));
    assert!(resident.file.ends_with("plugins/a.so"));
}

/// Removes `a`, which must stay for `reason` until the gate opens, and no longer.
#[track_caller]
fn stays_until_the_gate_opens(site: &Site, mut host: Host, reason: &str) {
    site.remove("a");
    await_resident(&host, reason);
    assert_eq!(host.mapped("a").len(), 1);
    assert!(host.try_call("a", "version", json!({})).unwrap_err().contains("nothing provides"));
    assert!(command(site, &["status"]).unwrap().contains("resident: a 1.0.0: "));

    site.open_gate();
    eventually("no resident", || host.status().resident.is_empty().then_some(()));
    assert_eq!(host.mapped("a").len(), 0);
    host.stop();
}

#[test]
fn a_detached_thread_keeps_its_library_until_it_ends() {
    let site = Site::with(&["a"]);
    let host = Host::start(&site);
    host.call("a", "detach_thread", json!({"gate": site.path("gate")}));
    stays_until_the_gate_opens(&site, host, "a thread that it started is still running");
}

#[test]
fn a_blocking_job_keeps_its_library_until_it_ends() {
    let site = Site::with(&["a"]);
    site.configure("dispose_timeout_ms = 500");
    let host = Host::start(&site);
    host.call("a", "start_blocking_job", json!({"gate": site.path("gate")}));
    host.await_log("[a] blocking");
    stays_until_the_gate_opens(&site, host, "that it started");
}

#[test]
fn a_blocked_cleanup_keeps_its_library_until_it_returns() {
    let site = Site::with(&["a"]);
    let config = format!("[plugins.a.config]\ncleanup_blocks_until = {:?}", site.path("gate"));
    site.configure(&format!("dispose_timeout_ms = 500\n{config}"));
    stays_until_the_gate_opens(&site, Host::start(&site), "blocked");
}

#[test]
fn an_endless_thread_does_not_keep_the_host_from_stopping() {
    let site = Site::with(&["a"]);
    let mut host = Host::start(&site);
    host.call("a", "detach_thread", json!({"gate": site.path("gate")}));
    host.stop();
}

#[test]
fn a_signal_handler_keeps_its_library_for_good() {
    let site = Site::with(&["a"]);
    let mut host = Host::start(&site);
    host.ask("a", "handle_signal");
    site.remove("a");
    await_resident(&host, &format!("a handler for signal {}", Signal::USR1.as_raw()));
    assert_eq!(host.mapped("a").len(), 1);
    host.signal(Signal::USR1);
    host.catch_up();
    host.stop();
}

#[test]
fn a_nodelete_library_is_replaced_and_reported_as_resident() {
    let site = Site::new();
    site.put("a", &Variant::new("a", "1.0.0").nodelete());
    let mut host = Host::start(&site);
    host.await_version("a", "1.0.0");
    site.install("a", "2.0.0");
    host.await_version("a", "2.0.0");
    await_resident(&host, "-z nodelete");
    assert_eq!(host.mapped("a").len(), 2);
    host.stop();
}

#[test]
fn threads_that_called_a_library_end_safely_after_it_is_closed() {
    const CALLERS: usize = 12;
    let site = Site::with(&["a"]);
    let mut host = Host::start(&site);
    let threads = thread::scope(|scope| {
        let block = || host.call("a", "block", json!({"gate": site.path("gate")}));
        let calls = [(); CALLERS].map(|()| scope.spawn(block));
        let all_in = || (host.log().matches("[a] blocking").count() == CALLERS).then_some(());
        eventually("each call to have a thread", all_in);
        site.open_gate();
        calls.map(|call| call.join().unwrap())
    });
    site.remove("a");
    host.await_mapped("a", 0);
    let has_ended = |thread: &serde_json::Value| !Path::new(thread.as_str().unwrap()).exists();
    eventually("an idle thread to end", || threads.iter().any(has_ended).then_some(()));
    host.stop();
}

#[test]
fn errors_and_strings_outlive_the_library_that_made_them() {
    let site = Site::with(&["c"]);
    site.put("a", &Variant::broken("a", "1.0.0"));
    site.install("b", "7.0.0");
    let mut host = Host::start(&site);
    host.await_mapped("a", 0);
    assert!(host.plugin("a").error.unwrap().contains("version 1.0.0 is broken"));

    host.call("c", "keep", json!({"from": "b"}));
    site.remove("b");
    host.await_mapped("b", 0);
    assert_eq!(host.call("c", "keep", json!({"from": null})), "7.0.0");
    host.stop();
}
