//! A library's allocator: the system's, but for what the SDK's own set-up allocates.
//!
//! Tokio and `tracing` keep tens of kilobytes in statics, which nothing would free when the library
//! is closed. So the set-up allocates inside the library's image, and that memory goes with it.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::{Cell, UnsafeCell};
use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::boundary::SharedHeap;

const SYSTEM: SharedHeap = SharedHeap(PhantomData);
/// What does not fit comes from the system. Pages that are not touched cost nothing.
const ARENA_BYTES: usize = 128 << 10;

struct Arena {
    bytes: UnsafeCell<[u8; ARENA_BYTES]>,
    used: AtomicUsize,
}

// SAFETY: each of its bytes is given out at most once.
unsafe impl Sync for Arena {}

static ARENA: Arena = Arena { bytes: UnsafeCell::new([0; ARENA_BYTES]), used: AtomicUsize::new(0) };

/// Spares every later allocation the look at a thread-local.
static SETTING_UP: AtomicBool = AtomicBool::new(false);
thread_local!(static SETTING_UP_HERE: Cell<bool> = const { Cell::new(false) });

/// Runs `set_up` with this thread's allocations inside the image.
///
/// # Safety
/// Nothing that it allocates may ever be freed by another image.
pub(super) unsafe fn inside_image<T>(set_up: impl FnOnce() -> T) -> T {
    struct End;

    impl Drop for End {
        fn drop(&mut self) {
            SETTING_UP.store(false, Relaxed);
        }
    }

    SETTING_UP_HERE.set(true);
    SETTING_UP.store(true, Relaxed);
    let _end = End;
    set_up()
}

impl Arena {
    #[cold]
    fn take(&self, layout: Layout) -> Option<*mut u8> {
        if !SETTING_UP_HERE.get() {
            return None;
        }
        let base = self.bytes.get().cast::<u8>();
        let free = base.addr() + self.used.load(Relaxed);
        let start = free.checked_next_multiple_of(layout.align())? - base.addr();
        let end = start.checked_add(layout.size()).filter(|&end| end <= ARENA_BYTES)?;
        self.used.store(end, Relaxed);
        Some(base.wrapping_add(start))
    }

    #[inline]
    fn holds(&self, block: *mut u8) -> bool {
        block.addr().wrapping_sub(self.bytes.get().addr()) < ARENA_BYTES
    }
}

/// The global allocator of a loaded library.
pub struct LibraryHeap;

// SAFETY: a block is either the system's or a part of the arena that is never given out again, and
// its address tells which. Only the one thread that makes the handshake takes from the arena.
unsafe impl GlobalAlloc for LibraryHeap {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let inside = SETTING_UP.load(Relaxed).then(|| ARENA.take(layout)).flatten();
        // SAFETY: the caller's promise.
        inside.unwrap_or_else(|| unsafe { SYSTEM.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { SYSTEM.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise. The new block is apart from the old.
        unsafe {
            if !ARENA.holds(block) {
                return SYSTEM.realloc(block, layout, size);
            }
            let new = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !new.is_null() {
                ptr::copy_nonoverlapping(block, new, size.min(layout.size()));
            }
            new
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !ARENA.holds(block) {
            // SAFETY: the caller's promise.
            unsafe { SYSTEM.dealloc(block, layout) }
        }
    }
}
