//! An app: one kernel, its root context, and the plugins that it has been given.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use aalis_kernel::{Kernel, Options, Source, Spec};
use aalis_sdk::management::{Application, Plugins, PluginsClient, Status};
use aalis_sdk::{Context, Result};
use anyhow::{Context as _, ensure};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::Code;
use crate::config::Config;
use crate::folders::Folders;
use crate::loader::{self, Loader};
use crate::management::Management;

/// A running plugin host. Dropping it begins a stop; [`App::stop`] also waits for the end.
pub struct App {
    shared: Arc<Shared>,
    root: Context,
    plugins: PluginsClient,
}

type Restart = Box<dyn Fn() + Send + Sync>;

pub(crate) struct Shared {
    pub kernel: Kernel,
    pub runtime: Handle,
    pub loader: Arc<Loader>,
    /// The code that the program has given, by plugin name.
    pub sources: Mutex<HashMap<String, Arc<dyn Source>>>,
    pub folders: OnceLock<Folders>,
    restart: Option<Restart>,
    ranks: AtomicUsize,
}

/// Settings for an [`App`].
#[derive(Default)]
pub struct AppBuilder {
    options: Options,
    config: serde_json::Map<String, Value>,
    restart: Option<Restart>,
}

impl AppBuilder {
    /// Sets the timeouts and dev mode.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Sets the root context's config.
    pub fn config(self, config: serde_json::Map<String, Value>) -> Self {
        Self { config, ..self }
    }

    /// Says what a restart is. `strategy` is called after the barrier `app:restarting`.
    pub fn on_restart(self, strategy: impl Fn() + Send + Sync + 'static) -> Self {
        Self { restart: Some(Box::new(strategy)), ..self }
    }

    /// # Panics
    /// Outside a tokio runtime. Statically linked plugins run in that runtime.
    pub fn build(self) -> App {
        let shared = Arc::new(Shared {
            kernel: Kernel::new(self.options, &Value::Object(self.config).to_string()),
            runtime: Handle::current(),
            loader: Arc::new(Loader::new()),
            sources: Mutex::default(),
            folders: OnceLock::new(),
            restart: self.restart,
            ranks: AtomicUsize::new(0),
        });
        let root = loader::root_context(&shared.kernel, shared.runtime.clone());
        root.provide(Application, Management(Arc::downgrade(&shared)));
        root.provide(Plugins, Management(Arc::downgrade(&shared)));
        let plugins = root.get_service(Plugins).expect("it was provided just now");
        App { shared, root, plugins }
    }
}

impl Default for App {
    fn default() -> Self {
        Self::new()
    }
}

impl App {
    /// An app with the default settings.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn new() -> Self {
        Self::builder().build()
    }

    pub fn builder() -> AppBuilder {
        AppBuilder::default()
    }

    /// The program's own context, which is disposed after every plugin.
    pub fn root(&self) -> &Context {
        &self.root
    }

    /// Unloads, enables, disables, bounces and configures instances.
    pub fn plugins(&self) -> &PluginsClient {
        &self.plugins
    }

    /// Registers a plugin under its own name, with an empty config.
    pub fn add(&self, code: impl Into<Code>) -> Result<()> {
        let source = code.into().into_source(&self.shared);
        self.shared.register(&source.manifest().name.clone(), source, "{}")
    }

    /// Registers the instance `name` or `name:suffix`. It starts as soon as its required services
    /// exist; [`App::idle`] waits for that. An id that is registered already is reloaded.
    pub fn register(&self, id: &str, code: impl Into<Code>, config: impl Serialize) -> Result<()> {
        let source = code.into().into_source(&self.shared);
        self.shared.register(id, source, &serde_json::to_string(&config)?)
    }

    /// Loads the libraries that `config` names, and from now on follows them and the config's
    /// file. The receiver has the config that is in force.
    pub async fn watch(&self, config: Config) -> Result<watch::Receiver<Arc<Config>>> {
        ensure!(self.shared.folders.get().is_none(), "this app is watching a config already");
        let (folders, in_force) = Folders::follow(&self.shared, self.root.clone(), config)?;
        self.shared.folders.get_or_init(|| folders).rescan().await;
        Ok(in_force)
    }

    /// Waits for the plugins registered so far, then emits `app:starting`, `app:ready` and
    /// `app:started`.
    pub async fn start(&self) {
        self.shared.kernel.start().await;
    }

    /// Waits until no instance is starting or stopping. Fails if they are waiting for the caller.
    pub async fn idle(&self) -> Result<()> {
        Ok(self.shared.kernel.idle().await?)
    }

    /// Waits until the notices sent so far have reached their listeners.
    pub async fn notices_delivered(&self) {
        self.shared.kernel.notices_delivered().await;
    }

    /// Emits `app:stopping`, stops every plugin, consumers first, and disposes the root.
    pub async fn stop(&self) {
        self.shared.kernel.stop();
        self.stopped().await;
    }

    /// Waits until the app has been stopped, by the program or by a plugin.
    pub async fn stopped(&self) {
        self.shared.kernel.stopped().await;
        if let Some(folders) =
            self.shared.folders.get().filter(|_| self.shared.kernel.has_stopped())
        {
            folders.ended().await;
        }
    }

    /// Emits `app:restarting`, and then calls the strategy given to [`AppBuilder::on_restart`].
    pub async fn restart(&self) -> Result<()> {
        self.shared.restart().await
    }

    /// Changes the timeouts and dev mode, for waits and contexts that begin from now on.
    pub fn set_options(&self, options: Options) {
        self.shared.kernel.set_options(options);
    }

    pub fn status(&self) -> Status {
        self.shared.status()
    }

    /// Call this after changing the subscriber's filter. Libraries remember its answers.
    pub async fn refresh_logs(&self) {
        self.shared.kernel.refresh_logs().await;
    }
}

impl Drop for App {
    fn drop(&mut self) {
        self.shared.kernel.stop();
    }
}

impl Shared {
    pub async fn restart(&self) -> Result<()> {
        let strategy = self.restart.as_ref().context("this host has no way to restart")?;
        self.kernel.announce_restart().await;
        Ok(strategy())
    }

    /// A rank behind every earlier one.
    pub fn next_rank(&self) -> usize {
        self.ranks.fetch_add(1, Relaxed)
    }

    pub fn register(&self, id: &str, source: Arc<dyn Source>, config: &str) -> Result<()> {
        let rank = self.kernel.spec(id).map_or_else(|| self.next_rank(), |spec| spec.rank);
        let spec = Spec {
            id: id.into(),
            source: source.clone(),
            config: config.into(),
            enabled: true,
            rank,
        };
        if let Some((_, refusal)) = self.kernel.update(vec![spec], &[]).pop() {
            return Err(refusal.into());
        }
        self.sources.lock().insert(source.manifest().name.clone(), source);
        Ok(())
    }
}
