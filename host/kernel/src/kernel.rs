//! The kernel as a whole, and the life of the app: start, idle, restart, stop.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use aalis_abi::builtin;
use parking_lot::Mutex;
use tracing::Dispatch;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use crate::directory::Directory;
use crate::duty::Duty;
use crate::entry::Entry;
use crate::events::Notices;
use crate::executor::{self, Job};
use crate::image::Image;
use crate::manager::Manager;
use crate::scope::{Activation, Ids, Scope};
use crate::signal::{Latch, Tally, wait_for};
use crate::swap::Swap;
use crate::{guard, lineage};

/// For each timeout, `None` is no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// For each cleanup item.
    pub dispose_timeout: Option<Duration>,
    /// For a plugin's `apply`.
    pub start_timeout: Option<Duration>,
    /// For the calls that are running when a reload begins.
    pub drain_timeout: Option<Duration>,
    pub dev: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            dispose_timeout: Some(Duration::from_secs(5)),
            start_timeout: Some(Duration::from_secs(30)),
            drain_timeout: Some(Duration::from_secs(30)),
            dev: false,
        }
    }
}

/// The caller asked to wait for something that is waiting for the caller.
#[derive(Debug, PartialEq, Eq)]
pub struct WouldDeadlock;

impl fmt::Display for WouldDeadlock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the plugins cannot settle before this caller returns; wait in a task instead")
    }
}

impl std::error::Error for WouldDeadlock {}

/// A handle to one kernel. It lives until it is stopped.
#[derive(Clone)]
pub struct Kernel {
    pub(crate) core: Arc<Core>,
    pub(crate) root: Arc<Scope>,
}

/// What every scope shares.
pub(crate) struct Core {
    pub directory: &'static Directory,
    pub options: Mutex<Options>,
    pub ids: Mutex<Ids>,
    pub sweepers: Mutex<HashMap<u64, Arc<Entry>>>,
    pub swap: Mutex<Option<Arc<Swap>>>,
    pub notices: Notices,
    pub manager: Manager,
    /// The work that `idle` waits for.
    pub settling: Arc<Tally>,
    starting: Latch,
    stopping: Latch,
    stopped: Latch,
    /// The subscriber that was in force where the kernel was made.
    logs: Option<Dispatch>,
}

impl Kernel {
    /// `config` is the root context's, as JSON.
    pub fn new(options: Options, config: &str) -> Self {
        guard::prepare();
        let core = Arc::new(Core {
            directory: Directory::take(),
            options: Mutex::new(options),
            ids: Mutex::default(),
            sweepers: Mutex::default(),
            swap: Mutex::default(),
            notices: Notices::default(),
            manager: Manager::default(),
            settling: Arc::default(),
            starting: Latch::default(),
            stopping: Latch::default(),
            stopped: Latch::default(),
            logs: current_subscriber(),
        });
        let activation = Activation::new("root".into(), Image::new());
        let root = Scope::new(&core, activation, None, "root".into(), config.into());
        root.go_live().expect("the root has no parent to refuse it");
        Self { core, root }
    }

    /// The root scope, borrowed.
    pub fn root(&self) -> aalis_abi::Scope {
        self.root.raw()
    }

    /// The image of the program itself, for statically linked plugins.
    pub fn program(&self) -> Arc<Image> {
        self.root.activation.image.clone()
    }

    /// Applies to waits that begin from now on.
    pub fn set_options(&self, options: Options) {
        *self.core.options.lock() = options;
    }

    /// Waits for the registered plugins, then passes the three barriers of a start.
    pub async fn start(&self) {
        let kernel = self.clone();
        let start = async move {
            for barrier in [builtin::APP_STARTING, builtin::APP_READY, builtin::APP_STARTED] {
                kernel.core.settling.zero().await;
                if !kernel.core.stopping.is_set() {
                    kernel.core.barrier(barrier, kernel.core.options().start_timeout).await;
                }
            }
        };
        if self.core.starting.set() {
            self.core.spawn(start).await;
        }
    }

    /// Passes the barrier `app:restarting`. What a restart is, the host decides.
    pub async fn announce_restart(&self) {
        let core = self.core.clone();
        core.forget_sticky();
        let announce = async move {
            core.barrier(builtin::APP_RESTARTING, core.options().dispose_timeout).await;
        };
        self.core.spawn(announce).await;
    }

    /// Begins to stop every plugin, consumers first, and then the root context.
    pub fn stop(&self) {
        if !self.core.stopping.set() {
            return;
        }
        let Self { core, root } = self.clone();
        self.core.spawn(async move {
            core.forget_sticky();
            core.barrier(builtin::APP_STOPPING, core.options().dispose_timeout).await;
            core.manager.stop(&core).await;
            root.begin_closing();
            root.dispose_async(core.options().dispose_timeout).await;
            root.activation.image.stopped.set();
            core.stopped.set();
            core.settling.changed.notify_waiters();
        });
    }

    pub fn has_stopped(&self) -> bool {
        self.core.stopped.is_set()
    }

    /// Waits until a stop has ended, or is found to be waiting for the caller.
    pub async fn stopped(&self) {
        let over = || self.core.stopped.is_set() || lineage::stems_from(blocks_stop);
        wait_for(&self.core.settling.changed, || over().then_some(())).await;
    }

    /// Waits until no plugin is starting or stopping, and `when_service` and sticky events have
    /// caught up.
    pub async fn idle(&self) -> Result<(), WouldDeadlock> {
        self.settle(|| lineage::is_inside(blocks_idle)).await
    }

    /// Waits for the outcome of the operations requested so far, unless they may be waiting for
    /// the caller. They are carried out either way.
    pub async fn carried_out(&self) -> Result<(), WouldDeadlock> {
        self.settle(|| lineage::stems_from(blocks_idle)).await
    }

    async fn settle(&self, blocked: impl Fn() -> bool) -> Result<(), WouldDeadlock> {
        let settling = &self.core.settling;
        wait_for(&settling.changed, || match settling.is_zero() {
            true => Some(Ok(())),
            false => blocked().then_some(Err(WouldDeadlock)),
        })
        .await
    }

    /// Waits until every notice sent so far has been delivered.
    pub async fn notices_delivered(&self) {
        self.core.notices.undelivered.zero().await;
    }
}

/// The subscriber that is in force here, if there is one.
pub fn current_subscriber() -> Option<Dispatch> {
    Some(tracing::dispatcher::get_default(Dispatch::clone))
        .filter(|logs| !logs.is::<NoSubscriber>())
}

fn blocks_stop(entry: &Entry) -> bool {
    let on_stopping = entry.duty.channel().is_some_and(|c| c.name == builtin::APP_STOPPING);
    on_stopping || entry.scope.activation.is_closing() || matches!(entry.duty, Duty::Plugin)
}

fn blocks_idle(entry: &Entry) -> bool {
    entry.scope.activation.is_closing()
        || matches!(entry.duty, Duty::Plugin | Duty::Watcher(_))
        || entry.scope.is_replaying(entry)
}

impl Core {
    pub fn options(&self) -> Options {
        *self.options.lock()
    }

    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Job<T> {
        match &self.logs {
            Some(logs) => executor::spawn(work.with_subscriber(logs.clone())),
            None => executor::spawn(work),
        }
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        self.forget_sticky();
        self.directory.give_back();
    }
}
