//! The one shape of all plugin code that the kernel holds: a listener, a middleware, a service, a
//! cleanup, a task, or the plugin itself.

use std::ffi::c_void;
use std::ptr::NonNull;

use abi_stable::StableAbi;

use crate::{Frame, Payload, Step, Turn};

/// Owned by whoever it was passed to, who keeps its library mapped until it is dropped.
#[repr(C)]
#[derive(StableAbi)]
pub struct Handler {
    pub state: *const c_void,
    /// May run on several threads at once. The handler outlasts each rest that it leaves.
    pub start: unsafe extern "C" fn(*const c_void, &Call, NonNull<Frame>, &mut Turn) -> Step,
    pub drop: unsafe extern "C" fn(*const c_void),
}

// SAFETY: a handler's state is `Send` and `Sync` by contract.
unsafe impl Send for Handler {}
// SAFETY: as above.
unsafe impl Sync for Handler {}

impl Drop for Handler {
    fn drop(&mut self) {
        // SAFETY: the state is not used again.
        unsafe { (self.drop)(self.state) }
    }
}

/// A request to a handler. The struct and its `subject` are valid only during `start`; the
/// payloads, until the call ends or is dropped.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Call {
    /// See [`method`]. A handler with one job ignores it.
    pub method: u64,
    pub input: *const Payload,
    pub output: *const Payload,
    /// A [`Cursor`](crate::Cursor) for a middleware, a [`Scope`](crate::Scope) to apply, an
    /// [`Endpoint`](crate::Endpoint) to attach to, or null.
    pub subject: *const c_void,
}

// SAFETY: all that it points to is `Sync`.
unsafe impl Send for Call {}
// SAFETY: as above.
unsafe impl Sync for Call {}

impl Call {
    #[inline]
    pub const fn new(method: u64) -> Self {
        static NONE: Payload = Payload::NONE;
        Self { method, input: &NONE, output: &NONE, subject: std::ptr::null() }
    }

    #[inline]
    pub fn input(self, input: &Payload) -> Self {
        Self { input, ..self }
    }

    #[inline]
    pub fn output(self, output: &Payload) -> Self {
        Self { output, ..self }
    }

    #[inline]
    pub fn subject<T>(self, subject: *const T) -> Self {
        Self { subject: subject.cast(), ..self }
    }
}

/// Methods are named by a hash. A handler answers an unknown one with an "unsupported" fault.
pub mod method {
    pub const fn id(name: &str) -> u64 {
        crate::name::hash(&[name.as_bytes()])
    }

    /// For handlers with one job.
    pub const RUN: u64 = id("run");

    /// A plugin decodes the config in `input`, and does nothing with it.
    pub const CHECK: u64 = id("check");
    /// A plugin starts in the scope in `subject`.
    pub const APPLY: u64 = id("apply");
    /// A plugin stops its runtime, and blocks until the runtime's threads have ended.
    pub const STOP: u64 = id("stop");
    /// A plugin asks again which of its logs are wanted.
    pub const REFRESH_LOGS: u64 = id("refresh_logs");

    /// A watcher attaches to the endpoint in `subject`, under the number in `input`.
    pub const ATTACH: u64 = id("attach");
    /// A watcher undoes the attachment with the number in `input`.
    pub const DETACH: u64 = id("detach");

    /// A service forgets what a context left with it. `input` is `{"id": context id}`.
    pub const UNREGISTER_BY_PLUGIN: u64 = id("unregister_by_plugin");
}
