//! Opens libraries, serves them the host's tables, and closes them once that is safe.

#![expect(unsafe_code, reason = "loads and unloads libraries")]

mod logs;
mod mapping;
mod tables;
#[cfg_attr(all(windows, target_arch = "x86_64"), path = "windows/mod.rs")]
#[cfg_attr(
    not(any(all(target_os = "linux", target_env = "gnu"), all(windows, target_arch = "x86_64"))),
    path = "untracked.rs"
)]
mod threads;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use aalis_kernel::{Kernel, Loaded, executor};
use aalis_sdk::Context;
use aalis_sdk::management::Resident;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tracing::{Dispatch, info, warn};

use self::mapping::{Mapping, Obstacle};
use crate::builds::Build;

/// Each library takes a few of the 1,024 thread-local keys that a process has, and std aborts when
/// they run out.
#[cfg(not(all(windows, target_env = "gnu")))]
const MAX_LIBRARIES: usize = 256;
/// Here each thread-local takes one of 1,088 keys, and a small plugin has seven.
#[cfg(all(windows, target_env = "gnu"))]
const MAX_LIBRARIES: usize = 64;

/// Across every app in the process, residents included.
static MAPPED: AtomicUsize = AtomicUsize::new(0);

pub fn root_context(kernel: &Kernel, runtime: Handle) -> Context {
    // SAFETY: the scope and the table are this kernel's.
    unsafe { aalis_sdk::__private::root_context(&aalis_kernel::TABLE, kernel.root(), runtime) }
}

pub struct Loader {
    /// The subscriber in force where the app was made, if there was one.
    logs: Option<Dispatch>,
    residents: Mutex<BTreeMap<u64, Resident>>,
    /// The instances whose last load was refused for want of room.
    crowded_out: Mutex<BTreeSet<String>>,
}

impl Loader {
    pub fn new() -> Self {
        let logs = aalis_kernel::current_subscriber();
        Self { logs, residents: Mutex::default(), crowded_out: Mutex::default() }
    }

    pub fn residents(&self) -> Vec<Resident> {
        self.residents.lock().values().cloned().collect()
    }

    /// As many of the instances that were refused at the limit as there is room for now.
    pub fn take_admissible(&self) -> Vec<String> {
        let (mut waiting, room) = (self.crowded_out.lock(), MAX_LIBRARIES - MAPPED.load(SeqCst));
        std::iter::from_fn(|| waiting.pop_first()).take(room).collect()
    }

    /// Loads a private copy of `build` for one activation.
    pub fn load(self: &Arc<Self>, build: &Build, instance: &str) -> Result<Loaded, String> {
        let file = build.source.display().to_string();
        MAPPED.fetch_update(SeqCst, SeqCst, |n| (n < MAX_LIBRARIES).then_some(n + 1)).map_err(
            |_| {
                self.crowded_out.lock().insert(instance.into());
                format!(
                    "{file}: {MAX_LIBRARIES} libraries are loaded or resident, which is the limit; \
                 unload some, or run a second host"
                )
            },
        )?;
        self.crowded_out.lock().remove(instance);
        let mapping = Mapping::open(build, instance, self.logs.clone());
        let mapping = mapping.inspect_err(|_| _ = MAPPED.fetch_sub(1, SeqCst))?;
        let (attached, image) = (mapping.attach(), mapping.image());

        let (id, version) = (instance.into(), build.manifest.version.to_string());
        let resident =
            Resident { id, version, file: file.clone(), reason: "it is being closed".into() };
        let loader = self.clone();
        let close = move || loader.retire(mapping, resident);
        match attached {
            Ok(plugin) => Ok(Loaded { plugin, image, close: Some(Box::new(close)) }),
            Err(reason) => {
                close();
                Err(format!("{file}: {reason}"))
            }
        }
    }

    /// Closes a library now if it can be, and otherwise as soon as it can.
    fn retire(self: Arc<Self>, mut mapping: Mapping, resident: Resident) {
        let (key, id) = (mapping.serial(), resident.id.clone());
        // Listed first, since closing runs the library's destructors, which may block.
        self.residents.lock().insert(key, resident);
        let mut try_close = move || {
            let closed = mapping.try_close();
            let mut residents = self.residents.lock();
            match &closed {
                Ok(()) => _ = (residents.remove(&key), MAPPED.fetch_sub(1, SeqCst)),
                Err(obstacle) => {
                    _ = residents.entry(key).and_modify(|r| r.reason = obstacle.to_string())
                }
            }
            closed
        };
        let Err(obstacle) = try_close() else { return };
        warn!(instance = %id, "its old library stays mapped: {obstacle}");
        executor::spawn(executor::until(move || match try_close() {
            Ok(()) => {
                info!(instance = %id, "its old library has now been closed");
                true
            }
            Err(obstacle) => matches!(obstacle, Obstacle::ForGood(_)),
        }));
    }
}
