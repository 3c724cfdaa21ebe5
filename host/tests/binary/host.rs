//! A running `aalis-host`, seen as its operator sees it: by commands, its log and `/proc`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::process::{Child, Command, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

use aalis_sdk::management::{PluginStatus, State, Status};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::site::Site;

const BINARY: &str = env!("CARGO_BIN_EXE_aalis-host");

#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(120), "waited in vain for {what}");
        thread::sleep(Duration::from_millis(20) + start.elapsed() / 10);
    }
}

/// Runs the binary to its end. Returns what it printed, or else its error.
pub fn command(site: &Site, arguments: &[&str]) -> Result<String, String> {
    let mut command = Command::new(BINARY);
    let output = command.arg("--config").arg(site.path("plugins.toml")).args(arguments).output();
    let (output, text) = (output.unwrap(), |bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

pub struct Host<'a> {
    site: &'a Site,
    process: Child,
}

impl<'a> Host<'a> {
    /// Starts it under the usual soft limit on descriptors, and waits until it is ready.
    pub fn start(site: &'a Site) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"ulimit -Sn 1024 && exec "$@""#, "sh", BINARY, "--config"]);
        shell.arg(site.path("plugins.toml")).env_remove("RUST_LOG");
        let process = shell.stderr(File::create(site.path("log")).unwrap()).spawn().unwrap();
        let host = Self { site, process };
        host.await_log("[host] ready");
        host
    }

    pub fn try_call(&self, service: &str, method: &str, arguments: Value) -> Result<Value, String> {
        let answer = command(self.site, &["call", service, method, &arguments.to_string()])?;
        Ok(serde_json::from_str(&answer).unwrap())
    }

    #[track_caller]
    pub fn call(&self, service: &str, method: &str, arguments: Value) -> Value {
        self.try_call(service, method, arguments).unwrap()
    }

    /// Calls a method that has no arguments.
    #[track_caller]
    pub fn ask(&self, service: &str, method: &str) -> Value {
        self.call(service, method, json!({}))
    }

    /// Returns once the host has acted on all that is on disk, to show that it has done nothing.
    pub fn catch_up(&self) {
        self.ask("plugins", "rescan");
    }

    pub fn status(&self) -> Status {
        serde_json::from_str(&command(self.site, &["status", "--json"]).unwrap()).unwrap()
    }

    #[track_caller]
    pub fn plugin(&self, id: &str) -> PluginStatus {
        self.status().plugin(id).expect("the instance is listed").clone()
    }

    #[track_caller]
    pub fn await_plugin(&self, id: &str, is: impl Fn(&PluginStatus) -> bool) -> PluginStatus {
        eventually(id, || self.status().plugin(id).filter(|plugin| is(plugin)).cloned())
    }

    /// Waits until status lists this version, checks that it answers, and returns the generation.
    #[track_caller]
    pub fn await_version(&self, name: &str, version: &str) -> u64 {
        let plugin = self.await_plugin(name, |p| p.state == State::Active && p.version == version);
        assert_eq!(self.ask(name, "version"), version);
        plugin.generation
    }

    /// Waits for a complaint in status, be it about an instance or a file, and returns it.
    #[track_caller]
    pub fn await_complaint(&self, part: &str) -> String {
        eventually(part, || {
            let Status { plugins, refused, .. } = self.status();
            let errors = plugins.into_iter().filter_map(|plugin| plugin.error);
            errors.chain(refused).find(|complaint| complaint.contains(part))
        })
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.site.path("log")).unwrap()
    }

    /// Returns the first line with `part`.
    #[track_caller]
    pub fn await_log(&self, part: &str) -> String {
        eventually(part, || self.log().lines().find(|line| line.contains(part)).map(String::from))
    }

    pub fn proc(&self, file: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{file}", self.process.id())).unwrap()
    }

    /// The copies of a plugin's library that are in the memory map.
    pub fn mapped(&self, name: &str) -> BTreeSet<String> {
        let (maps, file) = (self.proc("maps"), format!("-{name}.so"));
        let paths = maps.lines().filter_map(|line| line.split_whitespace().nth(5));
        paths.filter(|path| path.ends_with(&file)).map(String::from).collect()
    }

    #[track_caller]
    pub fn await_mapped(&self, name: &str, count: usize) {
        let what = format!("{count} mapped copies of {name}");
        eventually(&what, || (self.mapped(name).len() == count).then_some(()));
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    #[track_caller]
    pub fn end_by(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        eventually("the host's exit", || self.process.try_wait().unwrap())
    }

    #[track_caller]
    pub fn stop(&mut self) {
        assert_eq!(self.end_by(Signal::TERM).code(), Some(0));
    }
}

impl Drop for Host<'_> {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
        // A host that is killed leaves its socket.
        _ = aalis_host::control::address(&self.site.path("plugins.toml")).and_then(fs::remove_file);
        eprint!("{}", self.log());
    }
}
