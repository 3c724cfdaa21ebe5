//! Tests a plugin on the real kernel, with no library file and no sleeps.
//!
//! ```
//! use aalis_sdk::prelude::*;
//! use aalis_testing::Harness;
//!
//! hook!(Reply: String = "reply");
//!
//! #[plugin(embedded)]
//! async fn apply(ctx: Context) {
//!     ctx.middleware(Reply, async |reply, next| {
//!         reply.make_ascii_uppercase();
//!         next.run(reply).await
//!     });
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> Result<()> {
//! let host = Harness::start(plugin()).await?;
//! assert_eq!(host.pass(Reply, "hi".into()).await?.as_deref(), Some("HI"));
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]

use std::io;
use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use aalis_host::{App, Code, Options};
use aalis_sdk::anyhow::bail;
use aalis_sdk::management::State;
use aalis_sdk::{Context, EventName, Hook, Payload, Plugin, Result};
use parking_lot::Mutex;
use serde::Serialize;
use tracing::subscriber::{DefaultGuard, NoSubscriber};
use tracing::{Dispatch, Level};

/// A started app in dev mode. It stands for its root [`Context`], so a test emits, calls and
/// provides stand-ins as a plugin would.
pub struct Harness {
    app: App,
    logs: Logs,
    /// Handlers run on their caller's thread, which is the test's.
    _logging: DefaultGuard,
}

/// While there is only one subscriber, `tracing` lets the first thread to reach a log statement
/// decide for all threads whether it is wanted.
static SECOND_SUBSCRIBER: LazyLock<Dispatch> = LazyLock::new(|| Dispatch::new(NoSubscriber::new()));

impl Harness {
    /// Starts `plugin` with an empty config. Fails if it does not become active.
    pub async fn start(plugin: Plugin) -> Result<Self> {
        let (harness, id) = (Self::new().await, plugin.name().to_owned());
        harness.add(&id, plugin, serde_json::json!({})).await?;
        Ok(harness)
    }

    /// An app with no plugins yet, for a test that first provides what its plugin requires.
    pub async fn new() -> Self {
        Self::with_options(Options { dev: true, ..Options::default() }).await
    }

    /// Like [`Harness::new`], with other timeouts.
    pub async fn with_options(options: Options) -> Self {
        let logs = Logs::default();
        let writer = logs.clone();
        let subscriber = tracing_subscriber::fmt().with_max_level(Level::DEBUG).without_time();
        let subscriber = subscriber.with_writer(move || writer.clone()).with_ansi(false).finish();
        LazyLock::force(&SECOND_SUBSCRIBER);
        let _logging = tracing::subscriber::set_default(subscriber);
        let app = App::builder().options(options).build();
        app.start().await;
        Self { app, logs, _logging }
    }

    /// Starts an instance, or reloads it. Fails if it does not become active, or is rolled back.
    pub async fn add(&self, id: &str, code: impl Into<Code>, config: impl Serialize) -> Result<()> {
        self.app.register(id, code, config)?;
        self.settle().await;
        let status = self.app.status();
        match status.plugin(id) {
            Some(plugin) if plugin.error.is_some() => {
                bail!("{id} failed: {}", plugin.error.as_deref().unwrap_or_default())
            }
            Some(plugin) if plugin.state == State::Pending => {
                bail!("{id} is waiting for {}", plugin.waiting_for.join(", "))
            }
            _ => Ok(()),
        }
    }

    /// Waits until plugins, `when_service` callbacks and notices have all caught up.
    ///
    /// # Panics
    /// If called from a handler that they are waiting for.
    pub async fn settle(&self) {
        for _ in 0..2 {
            // Twice, because a notice's listener may have asked for more.
            self.app.idle().await.expect("a test's own code is not awaited by the kernel");
            self.app.notices_delivered().await;
        }
    }

    /// Runs a hook, and returns the data if the run reached the end.
    pub async fn pass<T: Payload>(&self, hook: Hook<T>, mut data: T) -> Result<Option<T>> {
        Ok(self.run_hook(hook, &mut data).await?.then_some(data))
    }

    /// Keeps each payload of `event` from now on. The result takes those seen so far.
    pub fn record<E: EventName<Payload: Clone>>(
        &self,
        event: E,
    ) -> impl Fn() -> Vec<E::Payload> + use<E> {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let keep = seen.clone();
        self.on(event, async move |payload| keep.lock().push(payload.clone()));
        move || std::mem::take(&mut *seen.lock())
    }

    /// What the plugins and the kernel have logged, from the debug level up. It lacks what a
    /// linked plugin logs on other threads, and the kernel's warnings on a library's threads.
    pub fn logs(&self) -> String {
        String::from_utf8_lossy(&self.logs.0.lock()).into_owned()
    }

    /// The app, to look at status, to manage instances, or to stop it.
    pub fn app(&self) -> &App {
        &self.app
    }
}

impl Deref for Harness {
    type Target = Context;

    fn deref(&self) -> &Context {
        self.app.root()
    }
}

/// Shows the log of a test that fails.
impl Drop for Harness {
    fn drop(&mut self) {
        eprint!("{}", self.logs());
    }
}

#[derive(Clone, Default)]
struct Logs(Arc<Mutex<Vec<u8>>>);

impl io::Write for Logs {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Compiles and runs the code in the plugin guide.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/plugins.md")]
struct Guide;
