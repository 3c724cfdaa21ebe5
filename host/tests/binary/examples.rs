//! The example plugins, working together over HTTP.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::host::{Host, command};
use crate::site::Site;

fn site_with(packages: &[&str]) -> Site {
    let site = Site::new();
    for package in packages {
        site.put(package, &fs::read(aalis_rig::example_plugin(package)).unwrap());
    }
    site
}

/// The status and the body.
fn get(address: &str, path: &str) -> String {
    let (mut socket, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    write!(socket, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    socket.read_to_string(&mut answer).unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    format!("{} {}", head.split(' ').nth(1).unwrap(), body.trim_end())
}

#[test]
fn the_preferred_greeter_answers() {
    let site = site_with(&["greeter"]);
    let instances = "[plugins.greeter]\n[plugins.'greeter:fr'.config]\ngreeting = 'Bonjour'";
    site.configure(instances);
    let host = Host::start(&site);
    let greet = || command(&site, &["call", "greeter", "greet", r#"{"name":"Ada"}"#]).unwrap();
    assert_eq!(greet(), "\"Hello, Ada!\"\n");
    site.configure(&format!("{instances}\n[prefer]\ngreeter = 'greeter:fr'"));
    host.catch_up();
    assert_eq!(greet(), "\"Bonjour, Ada!\"\n");
    site.configure(instances);
    host.catch_up();
    assert_eq!(greet(), "\"Hello, Ada!\"\n");
    assert!(host.status().plugins.iter().all(|plugin| plugin.generation == 1));
}

#[test]
fn requests_are_filtered_counted_and_greeted_through_reloads() {
    let site = site_with(&["hello", "greeter", "http-endpoint", "path-filter", "hit-counter"]);
    let base = "[plugins.http-endpoint.config]\nport = 0\n[plugins.path-filter]\n";
    site.configure(base);
    let mut host = Host::start(&site);
    host.await_log("[hello] Hello!");
    let listening = host.await_log("listening on http://");
    let address = listening.split_once("http://").unwrap().1;
    assert_eq!(get(address, "/greet/Ada"), "200 Hello, Ada!");
    assert_eq!(get(address, "/admin"), "403 Forbidden.");

    site.configure(&format!(
        "{base}config.deny = ['/x']\n[plugins.greeter]\nconfig.greeting = 'Hi'"
    ));
    host.catch_up();
    host.call("plugins", "bounce", json!({"id": "hit-counter"}));
    assert_eq!(get(address, "/greet/Ada"), "200 Hi, Ada!");
    assert_eq!(get(address, "/x"), "403 Forbidden.");
    let front_page = "200 Try /greet/Ada\nRequests: 3 let in, 4 answered\nClosed: /x";
    assert_eq!(get(address, "/"), front_page);
    assert_eq!(host.plugin("http-endpoint").generation, 1);

    site.remove("greeter");
    host.await_mapped("http-endpoint", 0);
    host.await_plugin("http-endpoint", |plugin| plugin.waiting_for == ["greeter"]);
    host.stop();
}
