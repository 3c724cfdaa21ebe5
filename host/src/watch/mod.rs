//! Says when the config file or a library may have changed. The catalog finds out what did.

mod events;
mod targets;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use notify::{RecommendedWatcher, RecursiveMode, Watcher as _};
use tokio::time::{Instant, sleep_until};
use tracing::warn;

use crate::config::Config;
use events::Inbox;
use targets::Targets;

/// How often to look anyway, for file systems that send no events.
const TICK: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    Event,
    Tick,
}

pub struct Watcher {
    folders: Vec<PathBuf>,
    files: Vec<PathBuf>,
    inbox: Arc<Inbox>,
    backend: Option<RecommendedWatcher>,
    next_tick: Instant,
}

impl Watcher {
    /// Watches the config's own file, its plugin folders and its `path`s, whether or not they
    /// exist. Scan after this call, so that no change falls between the two.
    pub fn new(config: &Config) -> Self {
        let mut watcher = Self {
            folders: Vec::new(),
            files: Vec::new(),
            inbox: Arc::default(),
            backend: None,
            next_tick: Instant::now() + TICK,
        };
        watcher.follow(config);
        watcher
    }

    /// Watches what `config` names in place of what was watched before.
    pub fn follow(&mut self, config: &Config) {
        self.folders.clone_from(&config.host.plugin_dirs);
        self.files = config.library_paths().chain([&*config.path]).map(PathBuf::from).collect();
        self.rearm();
    }

    /// Waits for a finished write, or for two seconds since it last returned. Changes made in
    /// between are remembered, and cancelling the wait loses none.
    pub async fn changed(&mut self) -> Wake {
        let wake = tokio::select! {
            biased;
            () = self.inbox.write_finished() => Wake::Event,
            () = sleep_until(self.next_tick) => Wake::Tick,
        };
        self.next_tick = Instant::now() + TICK;
        self.rearm();
        wake
    }

    /// A watch follows a folder's inode, so it is set anew when a path leads to another folder.
    /// That may happen again while it is being set, hence the loop.
    fn rearm(&mut self) {
        loop {
            let is_stale = self.inbox.stale.swap(false, Ordering::Relaxed);
            let targets = Targets::resolve(&self.folders, &self.files);
            let folders = targets.folders.clone();
            let before = std::mem::replace(&mut *self.inbox.targets.lock(), targets);
            if !is_stale && before.folders == folders {
                return;
            }
            self.backend = self.start(&folders).inspect_err(warn_of_polling).ok();
        }
    }

    fn start<T>(&self, folders: &BTreeMap<PathBuf, T>) -> notify::Result<RecommendedWatcher> {
        let inbox = self.inbox.clone();
        let mut backend = notify::recommended_watcher(move |event| inbox.receive(event))?;
        for folder in folders.keys() {
            match backend.watch(folder, RecursiveMode::NonRecursive) {
                Err(error) if folder.exists() => warn_of_polling(&error),
                _ => {}
            }
        }
        Ok(backend)
    }
}

fn warn_of_polling(error: &notify::Error) {
    warn!("cannot watch for changes, so they take up to {TICK:?} to be noticed: {error}");
}
