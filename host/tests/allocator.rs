//! A program with an allocator of its own exchanges payloads with a library, and no block is freed
//! on the wrong heap.

#![expect(unsafe_code, reason = "an allocator")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use aalis_fixtures::bulk::{Cargo, Depot, open_depot};
use aalis_host::Library;
use aalis_sdk::prelude::*;
use aalis_testing::Harness;
use serde_json::json;

/// Puts a tag before each block, where the system's allocator expects its own header. So this one
/// counts a block of the system's that it is given, and the system's aborts on one of these.
struct Tagging;

const TAG: u64 = 0xa11c_a7ed_a11c_a7e8;

static FOREIGN_FREES: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static HEAP: Tagging = Tagging;

/// The layout with room for the tag, and where the caller's block begins in it.
fn tagged(layout: Layout) -> (Layout, usize) {
    Layout::new::<[u64; 2]>().extend(layout).expect("no block is that large")
}

// SAFETY: each block lies within one of the system's, aligned as was asked.
unsafe impl GlobalAlloc for Tagging {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (whole, offset) = tagged(layout);
        // SAFETY: the whole has room for the tag and the block.
        unsafe {
            let start = System.alloc(whole);
            if start.is_null() {
                return start;
            }
            start.add(offset).cast::<u64>().sub(1).write(TAG);
            start.add(offset)
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let (whole, offset) = tagged(layout);
        // SAFETY: a tag or the system's header lies before every block.
        unsafe {
            let tag = block.cast::<u64>().sub(1);
            if tag.read_volatile() != TAG {
                FOREIGN_FREES.fetch_add(1, SeqCst);
                return;
            }
            tag.write_volatile(0);
            System.dealloc(block.sub(offset), whole);
        }
    }
}

#[tokio::test]
async fn no_block_is_freed_on_the_wrong_heap() -> Result<()> {
    let host = Harness::new().await;
    open_depot(&host)?;
    host.add("hauler", Library::open(aalis_rig::fixture("hauler"))?, json!({})).await?;

    let mut cargoes = Vec::new();
    for depot in host.get_all_services(Depot) {
        cargoes.extend(depot.tour().await?);
    }
    // What the library made must outlive it.
    host.app().plugins().unload("hauler".into()).await?;

    let onion = "root hauler hauler root";
    let tour = [onion, "root", onion, "hauler", onion, "hauler", "root"];
    let stamps: Vec<_> = cargoes.iter().map(|cargo| cargo.stamps.join(" ")).collect();
    assert_eq!(stamps, [tour, tour].concat());
    for cargo in cargoes {
        assert!(Cargo { stamps: Vec::new(), ..cargo } == Cargo::large());
    }
    host.app().stop().await;
    assert_eq!(FOREIGN_FREES.load(SeqCst), 0);

    // SAFETY: the allocator leaks a block that is not its own.
    unsafe { HEAP.dealloc(System.alloc(Layout::new::<u64>()), Layout::new::<u64>()) };
    assert_eq!(FOREIGN_FREES.load(SeqCst), 1, "a foreign free is detected");
    Ok(())
}
