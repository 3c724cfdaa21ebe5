//! Whether this image allocates on the system's heap, and so can exchange owned values by pointer
//! with others that do.

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::marker::PhantomData;
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

/// Rust cannot ask which allocator is the global one, so an odd request is the question.
const QUESTION: Layout = match Layout::from_size_align(41, 512) {
    Ok(layout) => layout,
    Err(_) => unreachable!(),
};

static ANSWERED: AtomicBool = AtomicBool::new(false);

/// The system's allocator. Only [`share_heap!`](crate::share_heap) may use it: wrapped in another
/// allocator, it would still answer for the whole image.
pub struct SharedHeap(pub PhantomData<()>);

// SAFETY: every call goes to `System` unchanged.
unsafe impl GlobalAlloc for SharedHeap {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if layout == QUESTION {
            ANSWERED.store(true, SeqCst);
        }
        // SAFETY: the caller's promise.
        unsafe { System.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { System.realloc(block, layout, size) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Makes the system's allocator this program's global one, so that its payloads can cross to and
/// from loaded libraries by pointer. Without it they cross as JSON. `#[plugin]` does this itself.
#[macro_export]
macro_rules! share_heap {
    () => {
        const _: () = {
            #[global_allocator]
            static HEAP: $crate::__private::SharedHeap =
                $crate::__private::SharedHeap(::core::marker::PhantomData);
        };
    };
}

/// 0 for the system's heap; otherwise a number that only this image has.
pub fn identity() -> usize {
    static IDENTITY: LazyLock<usize> = LazyLock::new(|| {
        // SAFETY: the layout is not empty, and a block is freed with the layout that it was made
        // with. Were the request optimised away, the answer would be the safe one.
        unsafe {
            let block = black_box(std::alloc::alloc_zeroed(QUESTION));
            if !block.is_null() {
                std::alloc::dealloc(block, QUESTION);
            }
        }
        if black_box(&ANSWERED).load(SeqCst) { 0 } else { (&raw const ANSWERED).addr() }
    });
    *IDENTITY
}
