//! Many instances of one library.

use aalis_sdk::management::State;
use serde_json::json;

use crate::host::{Host, eventually};
use crate::site::Site;

const LIMIT: usize = 256;

#[test]
fn instances_have_their_own_statics_and_all_follow_the_file() {
    let site = Site::with(&["a"]);
    site.configure("[plugins.a]\n[plugins.'a:two']");
    let host = Host::start(&site);
    assert_eq!([host.ask("a", "count"), host.ask("a", "count")], [1, 2]);
    site.configure("[plugins.a]\n[plugins.'a:two']\n[prefer]\na = 'a:two'");
    host.catch_up();
    assert_eq!(host.ask("a", "count"), 1);

    site.install("a", "2.0.0");
    for id in ["a", "a:two"] {
        assert_eq!(host.await_plugin(id, |plugin| plugin.generation == 2).version, "2.0.0");
    }
    host.await_mapped("a", 2);
}

#[test]
fn instances_run_up_to_the_limit_and_the_next_is_refused_until_there_is_room() {
    let site = Site::with(&["a"]);
    let configure = |count| {
        let entries = (1..count).map(|number| format!("[plugins.'a:{number}']\n"));
        site.configure(&format!("[plugins.a]\n{}", String::from_iter(entries)));
    };
    configure(1);
    let mut host = Host::start(&site);
    configure(LIMIT + 1);
    for number in 1..LIMIT {
        host.await_log(&format!("[a:{number}] started"));
    }
    let refused = host.await_plugin(&format!("a:{LIMIT}"), |plugin| plugin.state == State::Error);
    assert!(refused.error.unwrap().contains("which is the limit"));
    assert_eq!(host.mapped("a").len(), LIMIT);
    assert_eq!(host.ask("a", "versions"), json!(vec!["1.0.0"; LIMIT]));

    host.call("plugins", "disable", json!({"id": "a:1"}));
    host.await_plugin(&format!("a:{LIMIT}"), |plugin| plugin.state == State::Active);

    configure(1);
    eventually("the others to go", || (host.status().plugins.len() == 1).then_some(()));
    site.install("a", "2.0.0");
    host.await_version("a", "2.0.0");
    host.stop();
}
