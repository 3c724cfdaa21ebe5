//! The table through which a library tells the host of every way in which the system could run
//! its code later: its threads, thread-local destructors and signal handlers.

use std::ffi::{c_int, c_void};

use abi_stable::StableAbi;

use crate::{Table, Text};

/// Runs on a thread's exit, or on another thread just before the library is closed.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Destructor {
    pub run: unsafe extern "C" fn(*mut c_void),
    pub argument: *mut c_void,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct ThreadMain {
    /// An `extern "C" fn(*mut c_void) -> *mut c_void`, which may leave by `pthread_exit`.
    pub run: *const c_void,
    pub argument: *mut c_void,
}

// SAFETY: see the comment on the type.
unsafe impl Send for Destructor {}

/// Offered only where the host can keep its side of it; `library` is the library's token.
#[repr(C)]
#[derive(StableAbi)]
pub struct ThreadTable {
    /// `pthread_create`, for a thread that keeps the library mapped until it has exited.
    pub spawn: unsafe extern "C" fn(
        library: *const c_void,
        thread: *mut c_void,
        attributes: *const c_void,
        ThreadMain,
    ) -> c_int,
    /// Destructors run newest first. `late` ones run after all others, once however often they
    /// were added, and only on their own thread.
    pub at_thread_exit: unsafe extern "C" fn(library: *const c_void, Destructor, late: bool),
    /// Runs after every thread-local destructor, as the library's last code.
    pub at_close: unsafe extern "C" fn(library: *const c_void, Destructor),
    /// Keeps the library mapped for good.
    pub pin: unsafe extern "C" fn(library: *const c_void, reason: Text<'_>),
}

impl Table for ThreadTable {
    const ID: &str = "threads/1";
}
