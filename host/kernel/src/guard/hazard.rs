//! The protocol between a call and an unload.
//!
//! A caller publishes a pointer in a hazard of its own thread, and only then checks that the
//! pointer is still good. An unloader makes it bad, calls [`synchronize`], and only then looks at
//! the hazards. So the caller sees that it is bad, or the unloader sees the caller, or both.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence};

// The model checker includes this file, and gives it other atomics.
use super::atomic::{AtomicPtr, AtomicU8, AtomicU64, fence};

/// Whether `synchronize` makes every thread fence, so that callers need not.
static ASYMMETRIC: AtomicBool = AtomicBool::new(false);

/// Lets callers skip their fence, where the system allows. Must precede every call.
pub fn prepare() {
    #[cfg(target_os = "linux")]
    {
        use rustix::thread::{MembarrierCommand::RegisterPrivateExpedited, membarrier};
        static ONCE: std::sync::Once = std::sync::Once::new();
        ONCE.call_once(|| ASYMMETRIC.store(membarrier(RegisterPrivateExpedited).is_ok(), SeqCst));
    }
}

/// The unloader's half of the fence.
pub fn synchronize() {
    fence(SeqCst);
    #[cfg(target_os = "linux")]
    if ASYMMETRIC.load(Relaxed) {
        use rustix::thread::{MembarrierCommand::PrivateExpedited, membarrier};
        membarrier(PrivateExpedited).expect("the process has registered for this barrier");
    }
}

/// What one thread is about to use, or is using.
pub struct Hazard<T>(AtomicPtr<T>);

impl<T> Default for Hazard<T> {
    fn default() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }
}

impl<T> Hazard<T> {
    #[inline(always)]
    pub fn publish(&self, pointer: *const T) {
        self.0.store(pointer.cast_mut(), Release);
        if ASYMMETRIC.load(Relaxed) { compiler_fence(SeqCst) } else { fence(SeqCst) }
    }

    #[inline(always)]
    pub fn clear(&self) {
        self.0.store(ptr::null_mut(), Release);
    }

    #[inline(always)]
    pub fn get(&self) -> *const T {
        self.0.load(Acquire)
    }
}

/// A pointer in a list that callers follow without a lock.
pub struct Link<T>(AtomicPtr<T>);

impl<T> Default for Link<T> {
    fn default() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }
}

impl<T> Link<T> {
    #[inline(always)]
    pub fn get(&self) -> *const T {
        self.0.load(Acquire)
    }

    pub fn set(&self, pointer: *const T) {
        self.0.store(pointer.cast_mut(), Release);
    }
}

/// Counts a list's changes. A pointer read from a link after `get` is good if `get` gives the
/// same number after the pointer is published.
#[derive(Default)]
pub struct Version(AtomicU64);

impl Version {
    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.load(Acquire)
    }

    /// For the holder of the list's lock, after it has changed the links.
    pub fn advance(&self) {
        self.0.store(self.0.load(Relaxed) + 1, Release);
    }
}

/// Who may start a handler. It is checked after publishing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Open,
    /// Only work that a swap awaits. Other callers wait for the swap.
    Held,
    /// Nobody yet: its plugin is starting in a swap.
    Arriving,
    /// Nobody ever again, but callers wait for a swap to fill its seat.
    Vacant,
    /// Nobody ever again.
    Gone,
}

pub struct Gate(AtomicU8);

impl Gate {
    pub fn new(access: Access) -> Self {
        Self(AtomicU8::new(access as u8))
    }

    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.0.load(Acquire) == Access::Open as u8
    }

    pub fn get(&self) -> Access {
        use Access::*;
        [Open, Held, Arriving, Vacant, Gone][usize::from(self.0.load(Acquire))]
    }

    /// Whether it will never let anyone in again.
    pub fn is_closed(&self) -> bool {
        self.get() >= Access::Vacant
    }

    /// Changes an access that is not closed, if it is still `from`.
    pub fn change(&self, from: Access, to: Access) -> bool {
        assert!(from < Access::Vacant, "a closed gate stays closed");
        self.0.compare_exchange(from as u8, to as u8, SeqCst, SeqCst).is_ok()
    }

    /// Closes it for good.
    pub fn close(&self, to: Access) {
        assert!(to >= Access::Vacant);
        self.0.fetch_max(to as u8, SeqCst);
    }
}
