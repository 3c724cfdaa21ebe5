//! Keeps a library's threads and thread-local destructors in the host's hands, on Linux with glibc.
//!
//! The C library calls only the host's code when a thread starts or exits. So a thread that exits
//! at the very moment of an unload finds either its destructors or nothing, and never unmapped code.

use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::path::Path;
use std::ptr;
use std::sync::{Arc, LazyLock};

use aalis_abi::{Destructor, Text, ThreadMain, ThreadTable};
use parking_lot::Mutex;

use super::mapping::{Guest, Obstacle};
use super::tables::{Offer, offer};

static TABLE: ThreadTable = ThreadTable { spawn, at_thread_exit, at_close, pin };

pub fn table() -> Option<Offer> {
    Some(offer(&TABLE))
}

/// One library's share in the process's threads.
#[derive(Default)]
pub struct Threads {
    /// Each of its own threads has a clone until it has exited.
    own: Arc<()>,
    locals: Arc<AllLocals>,
    at_close: Mutex<Vec<Destructor>>,
    pinned: Mutex<Option<String>>,
}

/// By the thread.
type AllLocals = Mutex<HashMap<libc::pthread_t, Arc<Locals>>>;

/// One library's destructors on one thread.
#[derive(Default)]
struct Locals {
    /// Held while they run, by the exiting thread or by the closer. The other waits for it, since
    /// the destructors need both the thread's storage and the library.
    running: Mutex<()>,
    ordinary: Mutex<Vec<Destructor>>,
    late: Mutex<Vec<Destructor>>,
}

/// What the current thread has to do when it exits.
#[derive(Default)]
struct Exit {
    libraries: Mutex<Vec<std::sync::Weak<AllLocals>>>,
    owner: Mutex<Option<Arc<()>>>,
}

fn this_thread() -> libc::pthread_t {
    // SAFETY: it has no conditions.
    unsafe { libc::pthread_self() }
}

impl Locals {
    /// # Safety
    /// The library must be mapped, and nothing may use these thread-locals afterwards.
    unsafe fn run(&self, on_own_thread: bool) {
        let _running = self.running.lock();
        if !on_own_thread {
            self.late.lock().clear();
        }
        let next = || {
            let ordinary = self.ordinary.lock().pop();
            ordinary.or_else(|| self.late.lock().pop())
        };
        while let Some(destructor) = next() {
            // SAFETY: the caller's promise. Each is taken once.
            unsafe { (destructor.run)(destructor.argument) };
        }
    }
}

impl Threads {
    pub fn new(_library: &Path) -> Self {
        Self::default()
    }

    pub fn check(&self) -> Result<(), Obstacle> {
        let count = Arc::strong_count(&self.own) - 1;
        // Pairs with the release of the last thread's clone.
        std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
        match (self.pinned.lock().clone(), count) {
            (Some(reason), _) => Err(Obstacle::ForGood(reason)),
            (None, 0) => Ok(()),
            (None, 1) => Err(Obstacle::ForNow("a thread that it started is still running".into())),
            (None, _) => {
                Err(Obstacle::ForNow(format!("{count} threads that it started are still running")))
            }
        }
    }

    /// Drops the library's thread-locals on every thread, from this one.
    ///
    /// # Safety
    /// None of the library's code may be running, but for destructors.
    pub unsafe fn drop_locals(&self) {
        let others = self.locals.lock().clone();
        // SAFETY: the caller's promise. This thread's own go last, as the others' may use them.
        unsafe {
            others
                .iter()
                .filter(|(thread, _)| **thread != this_thread())
                .for_each(|(_, l)| l.run(false));
            run_own(&self.locals);
        }
    }

    /// # Safety
    /// None of the library's code may run afterwards.
    pub unsafe fn finish(&self) {
        for destructor in std::mem::take(&mut *self.at_close.lock()) {
            // SAFETY: the caller's promise.
            unsafe { (destructor.run)(destructor.argument) };
        }
    }
}

/// # Safety
/// The current thread must be done with the library's thread-locals.
unsafe fn run_own(library: &AllLocals) {
    let own = library.lock().get(&this_thread()).cloned();
    if let Some(own) = own {
        // SAFETY: a library is closed only after `run` has emptied each of its lists.
        unsafe { own.run(true) };
        library.lock().remove(&this_thread());
    }
}

/// A pthread key, unlike a Rust thread-local, can still be set while the thread is exiting.
static EXIT_KEY: LazyLock<libc::pthread_key_t> = LazyLock::new(|| {
    let mut key = 0;
    // SAFETY: `key` is writable.
    let status = unsafe { libc::pthread_key_create(&mut key, Some(on_exit)) };
    assert_eq!(status, 0, "out of thread keys");
    key
});

fn with_exit(change: impl FnOnce(&Exit)) {
    // SAFETY: the key holds null or this thread's leaked `Exit`, which only `on_exit` frees.
    unsafe {
        if libc::pthread_getspecific(*EXIT_KEY).is_null() {
            libc::pthread_setspecific(*EXIT_KEY, Box::into_raw(Box::<Exit>::default()).cast());
        }
        change(&*libc::pthread_getspecific(*EXIT_KEY).cast());
    }
}

unsafe extern "C" fn on_exit(exit: *mut c_void) {
    // SAFETY: it is the box that `with_exit` leaked, and the thread is exiting. The key stays set
    // meanwhile, so that a destructor which touches a new thread-local adds to the same list.
    unsafe {
        libc::pthread_setspecific(*EXIT_KEY, exit);
        let next = || (*exit.cast::<Exit>()).libraries.lock().pop();
        while let Some(library) = next() {
            library.upgrade().inspect(|library| run_own(library));
        }
        libc::pthread_setspecific(*EXIT_KEY, ptr::null());
        drop(Box::from_raw(exit.cast::<Exit>()));
    }
}

unsafe extern "C" fn at_thread_exit(library: *const c_void, destructor: Destructor, late: bool) {
    // SAFETY: a library passes its own token.
    let all = &unsafe { Guest::from_token(library) }.threads.locals;
    let mut all_locked = all.lock();
    let locals = all_locked.entry(this_thread()).or_insert_with(|| {
        with_exit(|exit| {
            let mut libraries = exit.libraries.lock();
            libraries.retain(|library| library.strong_count() > 0);
            libraries.push(Arc::downgrade(all));
        });
        Arc::default()
    });
    let mut list = if late { &locals.late } else { &locals.ordinary }.lock();
    if !late || !list.iter().any(|known| known.argument == destructor.argument) {
        list.push(destructor);
    }
}

unsafe extern "C" fn spawn(
    library: *const c_void,
    thread: *mut c_void,
    attributes: *const c_void,
    main: ThreadMain,
) -> c_int {
    type Main = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

    unsafe extern "C-unwind" fn start(launch: *mut c_void) -> *mut c_void {
        // SAFETY: `launch` is the box made below. Nothing here has a destructor left to run when
        // the library's function is called, so that may leave by `pthread_exit`.
        unsafe {
            let (main, owner) = *Box::from_raw(launch.cast::<(ThreadMain, Arc<()>)>());
            with_exit(|exit| *exit.owner.lock() = Some(owner));
            std::mem::transmute::<*const c_void, Main>(main.run)(main.argument)
        }
    }

    // SAFETY: a library passes its own token, and `pthread_create`'s own arguments.
    unsafe {
        let launch =
            Box::into_raw(Box::new((main, Guest::from_token(library).threads.own.clone())));
        let start = std::mem::transmute::<Main, extern "C" fn(*mut c_void) -> *mut c_void>(start);
        let status = libc::pthread_create(thread.cast(), attributes.cast(), start, launch.cast());
        if status != 0 {
            drop(Box::from_raw(launch));
        }
        status
    }
}

unsafe extern "C" fn at_close(library: *const c_void, destructor: Destructor) {
    // SAFETY: a library passes its own token.
    unsafe { Guest::from_token(library) }.threads.at_close.lock().push(destructor);
}

unsafe extern "C" fn pin(library: *const c_void, reason: Text<'_>) {
    // SAFETY: a library passes its own token.
    unsafe { Guest::from_token(library) }
        .threads
        .pinned
        .lock()
        .get_or_insert_with(|| reason.to_string());
}
