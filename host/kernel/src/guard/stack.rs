//! Each thread's stack of the calls that it is inside: one hazard and one frame to a level.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use aalis_abi::{Fault, Frame};
use parking_lot::Mutex;

use super::hazard::Hazard;
use crate::entry::Entry;
use crate::lineage::Cause;

/// How deep calls, emits and middleware may nest on one thread.
const MAX_NESTING: usize = 256;
/// How much of the thread's stack the levels past `SHALLOW` may take: half of a usual stack.
/// Unoptimised code would overflow it before it came to `MAX_NESTING`.
const MAX_STACK_BYTES: usize = 1 << 20;
const SHALLOW: usize = 8;

#[derive(Default)]
struct Level {
    hazard: Hazard<Entry>,
    frame: Cell<Option<NonNull<Frame>>>,
    cause: RefCell<Option<Arc<Cause>>>,
}

struct Stack {
    depth: Cell<usize>,
    /// Where the thread's own stack stood at the depth `SHALLOW`.
    mark: Cell<usize>,
    levels: [Level; MAX_NESTING],
}

// SAFETY: other threads read only the hazards. The rest belongs to the one thread that has taken
// the stack, and changes hands under the lock of `STACKS`.
unsafe impl Sync for Stack {}

struct Stacks {
    all: Vec<&'static Stack>,
    free: Vec<&'static Stack>,
}

static STACKS: Mutex<Stacks> = Mutex::new(Stacks { all: Vec::new(), free: Vec::new() });

thread_local! {
    static CURRENT: Cell<Option<&'static Stack>> = const { Cell::new(None) };
    static GIVE_BACK: GiveBack = const { GiveBack };
}

struct GiveBack;

impl Drop for GiveBack {
    fn drop(&mut self) {
        STACKS.lock().free.extend(CURRENT.take());
    }
}

#[cold]
fn take_stack() -> &'static Stack {
    let mut stacks = STACKS.lock();
    let stack = stacks.free.pop().unwrap_or_else(|| {
        let levels = std::array::from_fn(|_| Level::default());
        let stack =
            &*Box::leak(Box::new(Stack { depth: Cell::new(0), mark: Cell::new(0), levels }));
        stacks.all.push(stack);
        stack
    });
    CURRENT.set(Some(stack));
    // A thread that first calls from its own destructors keeps the stack.
    _ = GIVE_BACK.try_with(|_| ());
    stack
}

/// The entries that any thread has published, sorted.
pub fn published() -> Vec<*const Entry> {
    let stacks = STACKS.lock();
    let hazards = |stack: &&'static Stack| {
        stack.levels.iter().map(|level| level.hazard.get()).take_while(|entry| !entry.is_null())
    };
    let mut entries: Vec<_> = stacks.all.iter().flat_map(hazards).collect();
    entries.sort_unstable();
    entries
}

/// The calls that this thread is inside, outermost first.
pub fn causes() -> impl Iterator<Item = Arc<Cause>> {
    let levels = CURRENT.get().map_or(&[][..], |stack| &stack.levels[..stack.depth.get()]);
    let entered = levels.iter().filter(|level| level.hazard.get() != ptr::dangling());
    let cause = |level: &Level| {
        // SAFETY: a level counts towards the depth only once its entry is known to be good.
        let new = || Arc::new(Cause(unsafe { &*level.hazard.get() }.share()));
        level.cause.borrow_mut().get_or_insert_with(new).clone()
    };
    entered.map(cause).collect::<Vec<_>>().into_iter()
}

/// The top level of this thread's stack, with a pointer published in it. Claims must nest.
pub struct Claim {
    stack: &'static Stack,
    level: &'static Level,
    depth: usize,
    this_thread: PhantomData<*const ()>,
}

impl Claim {
    /// Publishes `entry`, which need not be good. A dangling pointer claims only a frame.
    #[inline(always)]
    pub fn publish(entry: *const Entry) -> Result<Self, Fault> {
        let stack = CURRENT.get().unwrap_or_else(take_stack);
        let depth = stack.depth.get();
        let level = if depth < SHALLOW { &stack.levels[depth] } else { stack.deep_level(depth)? };
        level.hazard.publish(entry);
        Ok(Self { stack, level, depth, this_thread: PhantomData })
    }

    /// Makes this level part of the thread's lineage, so that calls can nest in it.
    ///
    /// # Safety
    /// The published pointer must be dangling, or have been found good.
    #[inline(always)]
    pub unsafe fn enter(&self) {
        self.stack.depth.set(self.depth + 1);
    }

    #[inline(always)]
    pub fn frame(&self) -> NonNull<Frame> {
        self.level.frame.get().unwrap_or_else(|| self.new_frame())
    }

    #[cold]
    fn new_frame(&self) -> NonNull<Frame> {
        let frame = NonNull::from(Box::leak(Box::<Frame>::new_uninit())).cast();
        self.level.frame.set(Some(frame));
        frame
    }

    /// Takes the frame away, for a call that waits and so outlives the claim.
    pub fn take_frame(&self) -> TakenFrame {
        let frame = TakenFrame(self.frame());
        self.level.frame.set(None);
        frame
    }

    pub fn replace_cause(&self, cause: Option<Arc<Cause>>) -> Option<Arc<Cause>> {
        self.level.cause.replace(cause)
    }
}

impl Drop for Claim {
    #[inline(always)]
    fn drop(&mut self) {
        self.stack.depth.set(self.depth);
        self.level.hazard.clear();
        // SAFETY: the borrow ends at once.
        if unsafe { (*self.level.cause.as_ptr()).is_some() } {
            self.replace_cause(None);
        }
    }
}

impl Stack {
    #[cold]
    fn deep_level(&self, depth: usize) -> Result<&Level, Fault> {
        let here = ptr::from_ref(std::hint::black_box(&depth)).addr();
        if depth == SHALLOW {
            self.mark.set(here);
        }
        let level =
            self.levels.get(depth).filter(|_| self.mark.get().abs_diff(here) < MAX_STACK_BYTES);
        level.ok_or_else(|| {
            Fault::failed(format!(
                "calls, emits and middleware are nested too deep, at {depth} levels; \
                 look for a handler that triggers itself"
            ))
        })
    }
}

pub struct TakenFrame(NonNull<Frame>);

// SAFETY: it is plain memory with one owner.
unsafe impl Send for TakenFrame {}

impl Drop for TakenFrame {
    fn drop(&mut self) {
        // SAFETY: `new_frame` leaked this box.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}
