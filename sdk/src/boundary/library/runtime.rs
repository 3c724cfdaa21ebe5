//! The library's own tokio runtime. It has its own copy of tokio, so the host's cannot serve.

use std::cell::Cell;
use std::io;
use std::sync::{PoisonError, RwLock};

use tokio::runtime::{Builder, Handle, Runtime};

use crate::boundary::runtime::{self, Entered};

/// Whether the host drops this library's thread-locals on every thread when it closes it.
const HOST_DROPS_LOCALS: bool = cfg!(all(target_os = "linux", target_env = "gnu"));

static RUNTIME: RwLock<Option<Runtime>> = RwLock::new(None);

thread_local!(static STAYS_ENTERED: Cell<bool> = const { Cell::new(false) });

pub(super) fn start(threads: usize) -> io::Result<()> {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(threads).thread_name("aalis-plugin").enable_all();
    builder.on_thread_start(|| STAYS_ENTERED.set(true));
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    let runtime = super::hooks::keeping_sockets(|| builder.build())?;
    #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
    let runtime = builder.build()?;
    *RUNTIME.write().unwrap_or_else(PoisonError::into_inner) = Some(runtime);
    Ok(())
}

/// Drops every task, and blocks until the runtime's threads have ended.
pub fn stop() {
    let runtime = RUNTIME.write().unwrap_or_else(PoisonError::into_inner).take();
    drop(runtime);
}

pub fn handle() -> Option<Handle> {
    let runtime = RUNTIME.read().unwrap_or_else(PoisonError::into_inner);
    runtime.as_ref().map(|runtime| runtime.handle().clone())
}

/// Entering costs more than all the rest of a call, so where it can, a thread stays entered.
#[inline(always)]
pub fn stays_entered() -> bool {
    STAYS_ENTERED.get()
}

pub fn enter() -> Option<Entered> {
    // Inside a runtime that the plugin made itself, guards must be dropped in order.
    let current = Handle::try_current().err();
    if current.as_ref().is_some_and(|error| error.is_thread_local_destroyed()) {
        return None;
    }
    let entered = runtime::enter(&handle()?);
    if !HOST_DROPS_LOCALS || current.is_none() {
        return Some(entered);
    }
    std::mem::forget(entered);
    STAYS_ENTERED.set(true);
    None
}
