//! Keeps the running instances in step with the config file and the plugin folders.

mod sync;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Instant;

use aalis_sdk::{Context, Result};
use anyhow::anyhow;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot, watch};

use self::sync::Synchronizer;
use crate::app::Shared;
use crate::config::Config;
use crate::watch::Watcher;

/// A handle to the task that follows the files. The task ends with the app.
pub struct Folders {
    requests: mpsc::UnboundedSender<Request>,
    problems: Arc<Mutex<Problems>>,
}

/// What is wrong on disk.
#[derive(Clone, Default)]
pub struct Problems {
    /// By instance id.
    pub instances: BTreeMap<String, String>,
    pub files: Vec<String>,
}

/// A request to look now, perhaps with an instance that the config does not have.
struct Request {
    instance: Option<(String, Value)>,
    done: oneshot::Sender<Result<()>>,
}

impl Folders {
    pub fn follow(
        app: &Arc<Shared>,
        root: Context,
        config: Config,
    ) -> Result<(Self, watch::Receiver<Arc<Config>>)> {
        let watcher = Watcher::new(&config);
        let synchronizer = Synchronizer::new(root, config)?;
        let (problems, in_force) = (synchronizer.problems.clone(), synchronizer.config.subscribe());
        let (requests, inbox) = mpsc::unbounded_channel();
        app.runtime.spawn(run(
            Arc::downgrade(app),
            app.kernel.clone(),
            synchronizer,
            watcher,
            inbox,
        ));
        Ok((Self { requests, problems }, in_force))
    }

    pub fn problems(&self) -> Problems {
        self.problems.lock().clone()
    }

    /// Returns once the kernel has been told of what is on disk.
    pub async fn rescan(&self) {
        // Only an added instance can be refused, and a stopped app has nothing to scan.
        _ = self.request(None).await;
    }

    /// Adds an instance that lasts until the host stops, and follows its plugin's file.
    pub async fn add_instance(&self, id: &str, config: Value) -> Result<()> {
        self.request(Some((id.into(), config))).await
    }

    async fn request(&self, instance: Option<(String, Value)>) -> Result<()> {
        let (done, outcome) = oneshot::channel();
        _ = self.requests.send(Request { instance, done });
        outcome.await.unwrap_or_else(|_| Err(anyhow!("the app has stopped")))
    }

    /// Waits until the task has ended and removed the private copies.
    pub async fn ended(&self) {
        self.requests.closed().await;
    }
}

async fn run(
    app: Weak<Shared>,
    kernel: aalis_kernel::Kernel,
    mut synchronizer: Synchronizer,
    mut watcher: Watcher,
    mut inbox: mpsc::UnboundedReceiver<Request>,
) {
    let mut look_again: Option<Instant> = None;
    loop {
        let grace_ends = tokio::time::sleep_until(look_again.unwrap_or_else(Instant::now).into());
        let request = tokio::select! {
            biased;
            () = kernel.stopped() => break,
            Some(request) = inbox.recv() => Some(request),
            _ = watcher.changed() => None,
            () = grace_ends, if look_again.is_some() => None,
        };
        let Some(app) = app.upgrade() else { continue };
        let look = move || {
            if let Some(config) = synchronizer.reload_config() {
                watcher.follow(&config);
            }
            let (instance, done) = request.map(|request| (request.instance, request.done)).unzip();
            let (look_again, outcome) = synchronizer.synchronize(&app, instance.flatten());
            if let Some(done) = done {
                _ = done.send(outcome);
            }
            (synchronizer, watcher, look_again)
        };
        let Ok(looked) = tokio::task::spawn_blocking(look).await else { return };
        (synchronizer, watcher, look_again) = looked;
    }
    drop(synchronizer);
}
