//! This library's own versions of the C functions that would pin it, or outlive it.
//!
//! Until the host has attached, as in a test binary or a C constructor, each does what the real
//! one does. If that has left something behind, the library is never closed.

#![expect(missing_docs, clippy::missing_safety_doc, reason = "each stands for the C function")]

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use aalis_abi::{Destructor, ThreadMain, ThreadTable};
use libc::{pthread_attr_t, pthread_key_t, pthread_t, sighandler_t};

use super::Token;

type Run = unsafe extern "C" fn(*mut c_void);

static HOST: OnceLock<(&'static ThreadTable, Token)> = OnceLock::new();
static ESCAPED: AtomicBool = AtomicBool::new(false);

/// What is released when the library is closed.
struct Owned {
    keys: Vec<(pthread_key_t, Option<Run>)>,
    sockets: Vec<c_int>,
}

fn owned() -> MutexGuard<'static, Owned> {
    static OWNED: Mutex<Owned> = Mutex::new(Owned { keys: Vec::new(), sockets: Vec::new() });
    OWNED.lock().unwrap_or_else(PoisonError::into_inner)
}

thread_local!(static KEEPING_SOCKETS: Cell<bool> = const { Cell::new(false) });

pub(super) fn install(table: &'static ThreadTable, token: Token) {
    HOST.get_or_init(|| (table, token));
    // SAFETY: it is this library's token.
    unsafe { (table.at_close)(token.0, Destructor { run: release, argument: ptr::null_mut() }) };
    if !cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
        pin("its threads cannot be tracked on this kind of processor");
    } else if ESCAPED.load(SeqCst) {
        pin("it set up a thread, a thread-local or a signal handler while it was being loaded");
    }
}

/// Runs `build`, and closes the socket pairs that it opens when the library is closed. Tokio's
/// signal driver keeps one in a static, which nothing else would ever close.
pub(super) fn keeping_sockets<T>(build: impl FnOnce() -> T) -> T {
    KEEPING_SOCKETS.set(true);
    let built = build();
    KEEPING_SOCKETS.set(false);
    built
}

unsafe extern "C" fn release(_: *mut c_void) {
    let Owned { keys, sockets } = &mut *owned();
    // SAFETY: none of the library's other code runs again, so nothing uses these.
    unsafe {
        std::mem::take(keys).into_iter().for_each(|(key, _)| _ = real::pthread_key_delete(key));
        std::mem::take(sockets).into_iter().for_each(|socket| _ = libc::close(socket));
    }
}

fn host() -> Option<(&'static ThreadTable, *const c_void)> {
    let host = HOST.get().map(|(table, token)| (*table, token.0));
    ESCAPED.fetch_or(host.is_none(), SeqCst);
    host
}

fn pin(reason: &str) {
    if let Some((table, library)) = host() {
        // SAFETY: it is this library's token.
        unsafe { (table.pin)(library, reason.into()) }
    }
}

/// The C library's functions, which only the dynamic loader can still find by their names.
mod real {
    use super::*;

    fn find(cache: &AtomicPtr<c_void>, name: &CStr) -> *mut c_void {
        if cache.load(Relaxed).is_null() {
            // SAFETY: the name is a C string.
            cache.store(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }, Relaxed);
        }
        cache.load(Relaxed)
    }

    macro_rules! real {
        ($($c_name:literal $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
            pub unsafe fn $name($($argument: $type),*) -> $result {
                type Function = unsafe extern "C" fn($($type),*) -> $result;
                static CACHE: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
                // SAFETY: glibc has the function, with this signature.
                unsafe { std::mem::transmute::<*mut c_void, Function>(find(&CACHE, $c_name))($($argument),*) }
            }
        )*};
    }

    real! {
        c"__cxa_thread_atexit_impl" at_thread_exit(run: Run, argument: *mut c_void, image: *mut c_void) -> c_int;
        c"pthread_key_create" pthread_key_create(key: *mut pthread_key_t, run: Option<Run>) -> c_int;
        c"pthread_key_delete" pthread_key_delete(key: pthread_key_t) -> c_int;
        c"pthread_setspecific" pthread_setspecific(key: pthread_key_t, value: *const c_void) -> c_int;
        c"pthread_create" pthread_create(thread: *mut pthread_t, attributes: *const pthread_attr_t, run: *const c_void, argument: *mut c_void) -> c_int;
        c"sigaction" sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int;
        c"signal" signal(signal: c_int, handler: sighandler_t) -> sighandler_t;
        c"socketpair" socketpair(domain: c_int, kind: c_int, protocol: c_int, pair: *mut c_int) -> c_int;
    }
}

/// The real one pins the library until every thread that has called it has exited.
pub unsafe extern "C" fn __cxa_thread_atexit_impl(
    run: Run,
    argument: *mut c_void,
    image: *mut c_void,
) -> c_int {
    // SAFETY: the caller's promise, and this library's token.
    unsafe {
        let Some((table, library)) = host() else {
            return real::at_thread_exit(run, argument, image);
        };
        (table.at_thread_exit)(library, Destructor { run, argument }, false);
    }
    0
}

/// The real one would call the destructor after the library is gone, and never free the key.
pub unsafe extern "C" fn pthread_key_create(key: *mut pthread_key_t, run: Option<Run>) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        if host().is_none() {
            return real::pthread_key_create(key, run);
        }
        let status = real::pthread_key_create(key, None);
        owned().keys.extend((status == 0).then(|| (*key, run)));
        status
    }
}

pub unsafe extern "C" fn pthread_key_delete(key: pthread_key_t) -> c_int {
    owned().keys.retain(|owned| owned.0 != key);
    // SAFETY: the caller's promise.
    unsafe { real::pthread_key_delete(key) }
}

pub unsafe extern "C" fn pthread_setspecific(key: pthread_key_t, value: *const c_void) -> c_int {
    unsafe extern "C" fn destroy(key: *mut c_void) {
        let key = key.addr() as pthread_key_t;
        let run = owned().keys.iter().find(|owned| owned.0 == key).and_then(|owned| owned.1);
        // SAFETY: this is what the C library does with a key when a thread exits.
        unsafe {
            let value = libc::pthread_getspecific(key);
            if let Some(run) = run.filter(|_| !value.is_null()) {
                real::pthread_setspecific(key, ptr::null());
                run(value);
            }
        }
    }

    // SAFETY: the caller's promise, and this library's token.
    unsafe {
        if let Some((table, token)) =
            HOST.get().filter(|_| libc::pthread_getspecific(key).is_null())
        {
            let argument = ptr::without_provenance_mut(key as usize);
            (table.at_thread_exit)(token.0, Destructor { run: destroy, argument }, true);
        }
        real::pthread_setspecific(key, value)
    }
}

pub unsafe extern "C" fn pthread_create(
    thread: *mut pthread_t,
    attributes: *const pthread_attr_t,
    run: *const c_void,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: the caller's promise, and this library's token.
    unsafe {
        let Some((table, library)) = host() else {
            return real::pthread_create(thread, attributes, run, argument);
        };
        (table.spawn)(library, thread.cast(), attributes.cast(), ThreadMain { run, argument })
    }
}

fn note_handler(signal: c_int, handler: sighandler_t) {
    if ![libc::SIG_DFL, libc::SIG_IGN].contains(&handler) {
        pin(&format!("it installed a handler for signal {signal}"));
    }
}

pub unsafe extern "C" fn sigaction(
    signal: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        new.as_ref().inspect(|new| note_handler(signal, new.sa_sigaction));
        real::sigaction(signal, new, old)
    }
}

pub unsafe extern "C" fn signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    note_handler(signal, handler);
    // SAFETY: the caller's promise.
    unsafe { real::signal(signal, handler) }
}

pub unsafe extern "C" fn socketpair(
    domain: c_int,
    kind: c_int,
    protocol: c_int,
    pair: *mut c_int,
) -> c_int {
    // SAFETY: the caller's promise; on success there are two descriptors.
    unsafe {
        let status = real::socketpair(domain, kind, protocol, pair);
        if status == 0 && KEEPING_SOCKETS.get() {
            owned().sockets.extend(pair.cast::<[c_int; 2]>().read());
        }
        status
    }
}
