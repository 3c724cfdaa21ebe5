//! Plugins that write down what happens to them, and that a test can hold at any step.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use aalis_host::Options;
use aalis_sdk::Service;
use aalis_sdk::management::{PluginStatus, PluginsClient, State};
use aalis_sdk::prelude::*;
use aalis_testing::Harness;
use futures_util::FutureExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

#[service("echo")]
pub trait Echo {
    /// The id of the context that provides it.
    async fn owner(&self) -> Result<String>;
}

pub struct Owner(pub String);

impl Echo for Owner {
    async fn owner(&self) -> Result<String> {
        Ok(self.0.clone())
    }
}

pub type Name = Service<EchoClient>;
pub const DB: Name = Echo.named("db");
pub const CACHE: Name = Echo.named("cache");
pub const QUEUE: Name = Echo.named("queue");

/// Fails the test if `work` takes far longer than even a loaded machine needs.
pub async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), work).await.expect("it hangs")
}

pub async fn eventually(mut condition: impl FnMut() -> bool) {
    soon(async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    })
    .await;
}

/// Makes a request without waiting for it to be carried out.
pub fn ask(request: impl Future<Output = Result<()>>) {
    request.now_or_never().transpose().expect("the request is taken");
}

/// Timeouts that never fire.
pub fn patient() -> Options {
    Options { dispose_timeout: None, start_timeout: None, drain_timeout: None, dev: true }
}

#[derive(Clone, Default)]
pub struct Diary {
    lines: Arc<Mutex<Vec<String>>>,
    held: watch::Sender<Vec<String>>,
}

impl Diary {
    /// Writes a line, and waits there for as long as that line is held.
    pub async fn write(&self, line: String) {
        self.lines.lock().push(line.clone());
        _ = self.held.subscribe().wait_for(|held| !held.contains(&line)).await;
    }

    pub fn hold(&self, line: &str) {
        self.held.send_modify(|held| held.push(line.into()));
    }

    pub fn release(&self) {
        self.held.send_modify(Vec::clear);
    }

    pub async fn reaches(&self, line: &str) {
        eventually(|| self.lines.lock().iter().any(|written| written == line)).await;
    }

    /// The lines since the last time.
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.lines.lock())
    }

    /// A plugin that writes `+id` as it starts, with its config if that is a string, and `-id` as
    /// it stops. The configs `fail` and `panic` do as they say. Its cleanup calls what it requires.
    pub fn plugin(&self, name: &str, requires: &[Name], provides: &[Name]) -> Plugin {
        let (diary, needed, offered) = (self.clone(), requires.to_vec(), provides.to_vec());
        let plugin = Plugin::with_config(name, move |ctx, config: Value| {
            diary.clone().apply(ctx, config, needed.clone(), offered.clone())
        });
        let plugin = requires.iter().fold(plugin, |plugin, name| plugin.requires(*name));
        provides.iter().fold(plugin, |plugin, name| plugin.provides(*name))
    }

    async fn apply(
        self,
        ctx: Context,
        config: Value,
        requires: Vec<Name>,
        provides: Vec<Name>,
    ) -> Result<()> {
        let (diary, own) = (self.clone(), ctx.clone());
        ctx.on_dispose("diary", async move || {
            diary.write(format!("-{}", own.id())).await;
            for name in requires {
                if async { own.require(name)?.owner().await }.await.is_err() {
                    diary.write(format!("{} missed {}", own.id(), name.name())).await;
                }
            }
        });
        for name in provides {
            ctx.provide(name, Owner(ctx.id().into()));
        }
        let config = config.as_str().unwrap_or_default();
        self.write(format!("+{} {config}", ctx.id()).trim_end().into()).await;
        assert_ne!(config, "panic", "it was told to");
        ensure!(config != "fail", "it was told to fail");
        Ok(())
    }
}

/// A started app, and a diary for its plugins.
pub struct Stage {
    host: Harness,
    pub diary: Diary,
}

impl Stage {
    pub async fn new() -> Self {
        Self::with_options(patient()).await
    }

    pub async fn with_options(options: Options) -> Self {
        Self { host: Harness::with_options(options).await, diary: Diary::default() }
    }

    /// Registers a plugin under its own name, without waiting.
    pub fn put(&self, plugin: Plugin) {
        self.app().add(plugin).expect("it is well declared");
    }

    /// Registers a plugin of the diary's, without waiting.
    pub fn cast(&self, name: &str, requires: &[Name], provides: &[Name]) {
        self.put(self.diary.plugin(name, requires, provides));
    }

    /// Has the manager see all of `requests` at once, by keeping it busy while they are made.
    pub async fn at_once(&self, requests: impl FnOnce()) {
        let (usher, busy) = (Diary::default(), "+usher");
        usher.hold(busy);
        self.put(usher.plugin("usher", &[], &[]));
        usher.reaches(busy).await;
        requests();
        ask(self.plugins().unload("usher".into()));
        usher.release();
    }

    /// What the diary has gained, once all has settled.
    pub async fn story(&self) -> Vec<String> {
        soon(self.settle()).await;
        self.diary.take()
    }

    pub fn plugins(&self) -> &PluginsClient {
        self.app().plugins()
    }

    pub fn configure(&self, id: &str, config: &str) {
        ask(self.plugins().update_config(id.into(), json!(config)));
    }

    pub fn status(&self, id: &str) -> PluginStatus {
        self.app().status().plugin(id).unwrap_or_else(|| panic!("{id} is not listed")).clone()
    }

    pub fn state(&self, id: &str) -> State {
        self.status(id).state
    }

    /// Whether one line of the log has all of these in it.
    pub fn has_logged(&self, parts: &[&str]) -> bool {
        self.logs().lines().any(|line| parts.iter().all(|part| line.contains(part)))
    }
}

impl Deref for Stage {
    type Target = Harness;

    fn deref(&self) -> &Harness {
        &self.host
    }
}

pub const NOTHING: [&str; 0] = [];
