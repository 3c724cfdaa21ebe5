//! Asynchronous work across the boundary. Starting it is also its first poll, so work that does
//! not wait costs one call and no allocation. Work that waits leaves a [`Rest`] to poll.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{Context, Poll};

use abi_stable::StableAbi;

use crate::{Fault, FaultKind, LentWaker, Text, contain};

pub type Outcome = Result<(), Fault>;

/// How one poll ended.
#[repr(u8)]
#[derive(StableAbi, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Done,
    /// The callee has reported a fault to the turn.
    Failed,
    /// If this poll started the work, the callee has left its [`Rest`] in the turn.
    Pending,
}

/// One poll, as the caller offers it. Valid until the callee returns.
#[repr(C)]
#[derive(StableAbi)]
pub struct Turn {
    waker: *const LentWaker,
    fault: *mut c_void,
    report: unsafe extern "C" fn(fault: *mut c_void, kind: u32, message: Text<'_>),
    rest: MaybeUninit<Rest>,
}

/// What starting a piece of work led to.
pub enum Progress<R = Rest> {
    Done(Outcome),
    Waiting(R),
}

/// Memory that the kernel lends to a handler for its future, until that is dropped.
#[repr(C, align(16))]
#[derive(StableAbi)]
pub struct Frame(MaybeUninit<[u8; 1024]>);

/// What must be in force on a thread while a future is polled or dropped.
pub trait Environment: Copy + Send {
    type Guard;

    /// Returns what undoes it, or `None` if it is in force already.
    fn enter(self) -> Option<Self::Guard>;
}

impl Environment for () {
    type Guard = ();

    fn enter(self) -> Option<()> {
        None
    }
}

impl Turn {
    /// Starts work in another library.
    ///
    /// # Safety
    /// `start` must keep the promises of [`Step`], and `waker` must be valid. What the work
    /// borrows must outlast the returned `Rest`, unless that is never polled or dropped again.
    #[inline(always)]
    pub unsafe fn start(waker: &LentWaker, start: impl FnOnce(&mut Turn) -> Step) -> Progress {
        let mut fault = None;
        let mut turn = Self::new(waker, &raw mut fault);
        match start(&mut turn) {
            // SAFETY: a callee that starts and waits has left its rest.
            Step::Pending => Progress::Waiting(unsafe { turn.rest.assume_init() }),
            step => Progress::Done(conclude(step, fault)),
        }
    }

    #[inline(always)]
    fn new(waker: &LentWaker, fault: *mut Option<Fault>) -> Self {
        unsafe extern "C" fn report(fault: *mut c_void, kind: u32, message: Text<'_>) {
            let copy = Fault::new(FaultKind::from_code(kind), message.as_str());
            // SAFETY: `fault` is on the stack of the poll that made the turn.
            unsafe { *fault.cast() = Some(copy) };
        }
        Self { waker, fault: fault.cast(), report, rest: MaybeUninit::uninit() }
    }

    /// The caller's waker, to pass on within this turn.
    #[inline(always)]
    pub fn waker(&self) -> &LentWaker {
        // SAFETY: `new` borrowed it for as long as the turn exists.
        unsafe { &*self.waker }
    }

    /// Ends the work.
    #[inline(always)]
    pub fn finish(&mut self, outcome: Outcome) -> Step {
        outcome.map_or_else(|fault| self.fail(fault), |()| Step::Done)
    }

    #[cold]
    fn fail(&mut self, fault: Fault) -> Step {
        // SAFETY: the caller paired the function with its state, for this turn.
        unsafe { (self.report)(self.fault, fault.kind() as u32, fault.message().into()) };
        Step::Failed
    }

    /// Starts the future that `make` returns as this turn's work: in `frame` if it fits, else on
    /// the heap. Its panics become faults.
    ///
    /// # Safety
    /// `frame`, and all that the future borrows, must outlast the caller's use of the rest.
    #[inline(always)]
    pub unsafe fn launch<E: Environment, F: Future<Output = Outcome> + Send>(
        &mut self,
        frame: Option<NonNull<Frame>>,
        environment: E,
        make: impl FnOnce() -> F,
    ) -> Step {
        let fits = size_of::<Work<E, F>>() <= size_of::<Frame>()
            && align_of::<Work<E, F>>() <= align_of::<Frame>();
        let frame = frame.filter(|_| fits);
        let work: *mut Work<E, F> = match frame {
            Some(frame) => frame.as_ptr().cast(),
            None => Box::into_raw(Box::<Work<E, F>>::new_uninit()).cast(),
        };
        // SAFETY: the memory is free, large enough and aligned, and the work stays put in it.
        unsafe {
            (&raw mut (*work).environment).write(environment);
            (&raw mut (*work).future).write(make());
            match frame {
                Some(_) => self.begin::<E, F, false>(work.cast()),
                None => self.begin::<E, F, true>(work.cast()),
            }
        }
    }

    #[inline(always)]
    unsafe fn begin<E: Environment, F: Future<Output = Outcome>, const BOXED: bool>(
        &mut self,
        state: *mut c_void,
    ) -> Step {
        // SAFETY: `state` is a pinned `Work<E, F>`, which a finished poll has dropped.
        let step = unsafe { poll::<E, F, BOXED>(state, self) };
        if step == Step::Pending {
            self.rest.write(Rest {
                state,
                poll: poll::<E, F, BOXED>,
                cancel: cancel::<E, F, BOXED>,
            });
        }
        step
    }
}

#[inline(always)]
fn conclude(step: Step, fault: Option<Fault>) -> Outcome {
    if step == Step::Done {
        // No fault was reported, so there is nothing to drop.
        std::mem::forget(fault);
        return Ok(());
    }
    Err(fault.unwrap_or_else(|| Fault::failed("failed without a reason")))
}

struct Work<E, F> {
    environment: E,
    future: F,
}

impl<E, F> Work<E, F> {
    #[inline(always)]
    unsafe fn destroy<const BOXED: bool>(work: *mut Self) -> Outcome {
        // SAFETY: the caller owns the work, which is boxed as it says.
        contain(|| unsafe { if BOXED { drop(Box::from_raw(work)) } else { work.drop_in_place() } })
    }
}

#[inline(always)]
unsafe extern "C" fn poll<E: Environment, F: Future<Output = Outcome>, const BOXED: bool>(
    state: *mut c_void,
    turn: &mut Turn,
) -> Step {
    let work = state.cast::<Work<E, F>>();
    // SAFETY: the work is alive and pinned, only this poll uses it, and the turn's waker is
    // valid. Once the work has finished, the caller does not use it again.
    let polled = unsafe {
        let entered = (*work).environment.enter();
        let (future, waker) = (Pin::new_unchecked(&mut (*work).future), turn.waker().as_waker());
        let polled = match contain(
            #[inline(always)]
            || future.poll(&mut Context::from_waker(&waker)),
        ) {
            Ok(Poll::Pending) => Poll::Pending,
            Ok(Poll::Ready(outcome)) => Poll::Ready(outcome.and(Work::destroy::<BOXED>(work))),
            Err(panic) => Poll::Ready(Outcome::Err(panic).and(Work::destroy::<BOXED>(work))),
        };
        if let Some(guard) = entered {
            leave(guard);
        }
        polled
    };
    match polled {
        Poll::Ready(outcome) => turn.finish(outcome),
        Poll::Pending => Step::Pending,
    }
}

unsafe extern "C" fn cancel<E: Environment, F, const BOXED: bool>(state: *mut c_void) {
    let work = state.cast::<Work<E, F>>();
    // SAFETY: the work is alive, and not used again. The panic hook reports a panic here.
    unsafe {
        let _entered = (*work).environment.enter();
        _ = Work::destroy::<BOXED>(work);
    }
}

/// Out of line, so that a poll with nothing to undo stays small.
#[inline(never)]
fn leave<G>(guard: G) {
    drop(guard);
}

/// The remainder of work that is waiting. Its owner keeps the work's library mapped.
#[repr(C)]
#[derive(StableAbi)]
pub struct Rest {
    /// Null once finished.
    state: *mut c_void,
    /// Frees the state when it finishes.
    poll: unsafe extern "C" fn(*mut c_void, &mut Turn) -> Step,
    cancel: unsafe extern "C" fn(*mut c_void),
}

// SAFETY: only futures that are `Send` become a rest.
unsafe impl Send for Rest {}
// SAFETY: a shared rest can do nothing.
unsafe impl Sync for Rest {}

impl Rest {
    /// Work that has not been polled yet.
    pub fn new<F: Future<Output = Outcome> + Send + 'static>(future: F) -> Self {
        let state = Box::into_raw(Box::new(Work { environment: (), future })).cast();
        Self { state, poll: poll::<(), F, true>, cancel: cancel::<(), F, true> }
    }
}

impl Future for Rest {
    type Output = Outcome;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Outcome> {
        assert!(!self.state.is_null(), "polled after it finished");
        let (waker, mut fault) = (LentWaker::new(context.waker()), None);
        let mut turn = Turn::new(&waker, &raw mut fault);
        // SAFETY: the work is unfinished, and whoever started it keeps its borrows alive.
        match unsafe { (self.poll)(self.state, &mut turn) } {
            Step::Pending => Poll::Pending,
            step => {
                self.state = std::ptr::null_mut();
                Poll::Ready(conclude(step, fault))
            }
        }
    }
}

impl Drop for Rest {
    fn drop(&mut self) {
        if !self.state.is_null() {
            // SAFETY: the work is unfinished, and not used again.
            unsafe { (self.cancel)(self.state) }
        }
    }
}
