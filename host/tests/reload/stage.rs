//! A host with `worker`, a plugin that uses all four primitives and follows a script.

use std::ops::Deref;
use std::pin::Pin;
use std::time::Duration;

use aalis_host::Options;
use aalis_sdk::management::PluginStatus;
use aalis_sdk::prelude::*;
use aalis_sdk::{Fault, FaultKind};
use aalis_testing::Harness;
use futures_util::{FutureExt, stream};

use crate::script::Script;

#[service("work")]
pub trait Work {
    async fn version(&self) -> Result<u32>;
    /// Takes the step `work VERSION`.
    async fn work(&self) -> Result<u32>;
    /// Takes the step `open VERSION`, and then gives the version twice.
    async fn twice(&self) -> Result<Stream<u32>>;
}

event!(pub Note: String = "note");
hook!(pub Filter: Vec<String> = "filter");
point!(pub Piece: u32 = "piece");

struct Worker(Context, Script, u32);

impl Work for Worker {
    async fn version(&self) -> Result<u32> {
        Ok(self.2)
    }

    async fn work(&self) -> Result<u32> {
        self.1.step(format!("work {}", self.2)).await;
        Ok(self.2)
    }

    async fn twice(&self) -> Result<Stream<u32>> {
        self.1.step(format!("open {}", self.2)).await;
        Ok(self.0.stream(stream::iter([Ok(self.2), Ok(self.2)])))
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Config {
    /// In place of the build's own.
    pub version: Option<u32>,
    pub fails: bool,
}

pub struct Stage {
    host: Harness,
    pub script: Script,
}

impl Stage {
    pub async fn empty() -> Self {
        Self::limited(|_| ()).await
    }

    /// Only the limits that `change` sets are ever reached.
    pub async fn limited(change: impl FnOnce(&mut Options)) -> Self {
        let long = Some(Duration::from_secs(60));
        let mut options =
            Options { dispose_timeout: long, start_timeout: long, drain_timeout: long, dev: false };
        change(&mut options);
        Self { host: Harness::with_options(options).await, script: Script::default() }
    }

    /// With version 1 of the worker running.
    pub async fn new() -> Self {
        let stage = Self::empty().await;
        stage.run(stage.worker(1)).await;
        stage
    }

    pub fn worker(&self, version: u32) -> Plugin {
        self.build("worker", version, |_, _| async { Ok(()) })
    }

    /// A worker whose `apply` takes the step `apply VERSION`, registers, and ends with `more`.
    pub fn build<F: Future<Output = Result<()>> + Send + 'static>(
        &self,
        name: &str,
        version: u32,
        more: impl Fn(Context, Script) -> F + Clone + Send + Sync + 'static,
    ) -> Plugin {
        let script = self.script.clone();
        let plugin = Plugin::with_config(name, move |ctx: Context, config: Config| {
            let (script, more) = (script.clone(), more.clone());
            async move {
                let version = config.version.unwrap_or(version);
                script.step(format!("apply {version}")).await;
                register(&ctx, &script, version)?;
                ensure!(!config.fails, "its config makes it fail");
                more(ctx, script).await
            }
        });
        plugin.provides(Work)
    }

    /// Starts or reloads a plugin, and forgets the steps so far.
    pub async fn run(&self, plugin: Plugin) {
        let id = plugin.name().to_owned();
        self.add(&id, plugin, Config::default()).await.unwrap();
        self.script.take();
    }

    pub fn begin(&self, plugin: Plugin) {
        self.app().add(plugin).unwrap();
    }

    /// Begins a swap, and returns once it stands still at `step`.
    pub async fn swap_until(&self, plugin: Plugin, step: &str) {
        self.script.hold(step);
        self.begin(plugin);
        self.script.reached(step).await;
    }

    pub async fn resume(&self, step: &str) {
        self.script.release(step);
        self.settle().await;
    }

    /// Waits until a swap has begun to hold the worker's calls.
    pub async fn draining(&self) {
        let work = self.require(Work).unwrap();
        while work.version().now_or_never().is_some() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }

    pub fn status(&self, id: &str) -> PluginStatus {
        self.app().status().plugin(id).unwrap().clone()
    }

    pub async fn filtered(&self) -> Result<Vec<String>> {
        Ok(self.pass(Filter, Vec::new()).await?.expect("no middleware stops the run"))
    }
}

fn register(ctx: &Context, script: &Script, version: u32) -> Result<()> {
    let (listener, cleanup) = (script.clone(), script.clone());
    ctx.on(Note, async move |note| listener.note(format!("{version} hears {note}")));
    let id = ctx.id().to_owned();
    ctx.middleware(Filter, async move |passed, next| {
        passed.push(format!("{id} {version}"));
        next.run(passed).await
    });
    ctx.provide(Work, Worker(ctx.clone(), script.clone(), version));
    ctx.contribute(Piece, "piece", version)?;
    ctx.on_dispose("step", async move || cleanup.step(format!("dispose {version}")).await);
    Ok(())
}

impl Deref for Stage {
    type Target = Harness;

    fn deref(&self) -> &Harness {
        &self.host
    }
}

/// Starts `future`, which must have to wait.
#[track_caller]
pub fn waiting<F: Future>(future: F) -> Pin<Box<F>> {
    let mut future = Box::pin(future);
    assert!(future.as_mut().now_or_never().is_none(), "it did not wait");
    future
}

pub fn fault<T>(result: Result<T>) -> Option<FaultKind> {
    result.err()?.downcast_ref().map(Fault::kind)
}
