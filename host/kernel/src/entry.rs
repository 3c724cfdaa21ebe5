//! An entry is one piece of plugin code that a scope has given to the kernel. This module is the
//! only one that starts such code, and the only one that drops it.

#![expect(unsafe_code, reason = "calls into libraries")]

use std::cell::UnsafeCell;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};

use aalis_abi::{
    Call, Endpoint, Fault, FaultKind, Handler, JsonInput, LentWaker, Outcome, Progress, Rest, Turn,
};
use parking_lot::Mutex;
use slab::Slab;

use crate::duty::Duty;
use crate::executor;
use crate::guard::{self, Access, Claim, Gate, Link, TakenFrame};
use crate::image::Hold;
use crate::lineage::{Cause, Lineage};
use crate::scope::Scope;

/// What a call reads comes first, to share a cache line.
#[repr(C)]
pub struct Entry {
    pub gate: Gate,
    /// Its place in its channel. A successor may take it over.
    pub seat: u64,
    pub next: Link<Entry>,
    /// Read only by calls that the gate let in, and taken only by [`Closed`].
    code: UnsafeCell<Option<(Handler, Hold)>>,
    /// Unique in the process, and larger for newer entries.
    pub token: u64,
    pub scope: Arc<Scope>,
    pub duty: Duty,
    pub lineage: Lineage,
    /// The calls that have started and are now waiting.
    waiting: Mutex<Slab<Option<Waker>>>,
    cancelled: AtomicBool,
    this: Weak<Entry>,
}

// SAFETY: see the comment on `code`; everything else is `Sync`.
unsafe impl Sync for Entry {}

/// What a kernel-made call is about.
pub enum Subject {
    None,
    Scope(Arc<Scope>),
    Endpoint(Endpoint),
}

impl Entry {
    pub fn new(scope: &Arc<Scope>, duty: Duty, handler: Handler) -> Arc<Self> {
        Self::seated(scope, duty, handler, 0, Access::Open)
    }

    pub fn seated(
        scope: &Arc<Scope>,
        duty: Duty,
        handler: Handler,
        seat: u64,
        access: Access,
    ) -> Arc<Self> {
        static TOKENS: AtomicU64 = AtomicU64::new(1);
        let inherits = matches!(duty, Duty::Task | Duty::Module);
        Arc::new_cyclic(|this| Self {
            gate: Gate::new(access),
            seat,
            next: Link::default(),
            code: UnsafeCell::new(Some((handler, scope.activation.image.hold()))),
            token: TOKENS.fetch_add(1, Relaxed),
            scope: scope.clone(),
            duty,
            lineage: if inherits { Lineage::current() } else { Lineage::default() },
            waiting: Mutex::default(),
            cancelled: AtomicBool::new(false),
            this: this.clone(),
        })
    }

    pub fn share(&self) -> Arc<Self> {
        self.this.upgrade().expect("a published entry has an owner")
    }

    /// Starts a call.
    ///
    /// # Safety
    /// `claim` must have published this entry, and the gate been seen not closed since. The
    /// call's payloads must outlast the result, and `waker` this function.
    #[inline(always)]
    pub unsafe fn start(
        &self,
        claim: &Claim,
        call: &Call,
        waker: &LentWaker,
    ) -> Progress<Box<Running>> {
        // SAFETY: by the caller's promise, no `Closed` can take the code while the claim lasts.
        // A call that waits is counted in `waiting` before the claim ends.
        let progress = unsafe {
            claim.enter();
            let (handler, _) = (*self.code.get()).as_ref().unwrap_unchecked();
            Turn::start(waker, |turn| (handler.start)(handler.state, call, claim.frame(), turn))
        };
        match progress {
            Progress::Done(Ok(())) => Progress::Done(Ok(())),
            Progress::Done(Err(fault)) => Progress::Done(self.attribute(fault)),
            Progress::Waiting(rest) => Progress::Waiting(Running::new(self.share(), claim, rest)),
        }
    }

    /// Makes a call on the kernel's own behalf, which no swap holds up.
    pub async fn invoke(self: Arc<Self>, method: u64, input: String, subject: Subject) -> Outcome {
        let input = JsonInput(&input);
        let input = input.lend();
        let started = poll_fn(|context| {
            let call = Call::new(method).input(&input);
            let scope;
            let call = match &subject {
                Subject::None => call,
                Subject::Endpoint(endpoint) => call.subject(endpoint),
                Subject::Scope(subject) => {
                    scope = aalis_abi::Scope(Arc::as_ptr(subject).cast());
                    call.subject(&scope)
                }
            };
            Poll::Ready(Claim::publish(Arc::as_ptr(&self)).map(|claim| {
                if self.gate.is_closed() {
                    return Progress::Done(Ok(()));
                }
                // SAFETY: published, then checked. The input outlasts the await below.
                unsafe { self.start(&claim, &call, &LentWaker::new(context.waker())) }
            }))
        });
        match started.await? {
            Progress::Done(outcome) => outcome,
            Progress::Waiting(running) => running.await,
        }
    }

    /// Ends the calls that are waiting. Each is dropped by its own caller, whose data it borrows.
    pub fn cancel(&self) {
        self.cancelled.store(true, SeqCst);
        let wakers: Vec<_> = self.waiting.lock().iter_mut().filter_map(|(_, w)| w.take()).collect();
        wakers.into_iter().for_each(Waker::wake);
    }

    pub fn is_busy(&self) -> bool {
        self.is_busy_given(&guard::published())
    }

    /// The hazards must be read first, since a call moves from its hazard to `waiting`.
    fn is_busy_given(&self, published: &[*const Entry]) -> bool {
        published.binary_search(&std::ptr::from_ref(self)).is_ok()
            || !self.waiting.lock().is_empty()
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.duty.fmt(f)
    }
}

/// Those of `entries` that a call is inside.
pub fn busy(entries: &[Arc<Entry>]) -> impl Iterator<Item = &Arc<Entry>> {
    let published = guard::published();
    entries.iter().filter(move |entry| entry.is_busy_given(&published))
}

/// A call that has started and is waiting.
pub struct Running {
    /// Dropped before the frame that it lies in, and before the call stops being counted.
    rest: Option<Rest>,
    _frame: TakenFrame,
    cause: Option<Arc<Cause>>,
    entry: Arc<Entry>,
    key: usize,
    /// Starting was the callee's first poll, so the first poll here only leaves a waker.
    fresh: bool,
}

impl Running {
    #[cold]
    fn new(entry: Arc<Entry>, claim: &Claim, rest: Rest) -> Box<Self> {
        let key = entry.waiting.lock().insert(None);
        let cause = claim.replace_cause(None);
        Box::new(Self {
            rest: Some(rest),
            _frame: claim.take_frame(),
            cause,
            entry,
            key,
            fresh: true,
        })
    }

    fn resume(&mut self, context: &mut Context<'_>) -> Poll<Outcome> {
        let claim = Claim::publish(Arc::as_ptr(&self.entry))?;
        // SAFETY: this call owns a reference to the entry.
        unsafe { claim.enter() };
        claim.replace_cause(self.cause.take());
        let polled = Pin::new(self.rest.as_mut().expect("only `drop` takes it")).poll(context);
        self.cause = claim.replace_cause(None);
        polled
    }
}

impl Future for Running {
    type Output = Outcome;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Outcome> {
        if !std::mem::take(&mut self.fresh)
            && !self.entry.cancelled.load(SeqCst)
            && let Poll::Ready(outcome) = self.resume(context)
        {
            return Poll::Ready(outcome.or_else(|fault| self.entry.attribute(fault)));
        }
        let waker = context.waker().clone();
        let stale = self.entry.waiting.lock()[self.key].replace(waker);
        drop(stale);
        if !self.entry.cancelled.load(SeqCst) {
            return Poll::Pending;
        }
        let message = format!("the {} of {} was cancelled", self.entry, self.entry.scope);
        Poll::Ready(self.entry.attribute(Fault::new(FaultKind::Cancelled, message)))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.rest = None;
        let waker = self.entry.waiting.lock().remove(self.key);
        drop(waker);
    }
}

/// Entries that no new call can enter. Dropping this drops their code, as soon as the calls
/// already inside have left. It must be dropped with no lock held.
pub struct Closed(Vec<Arc<Entry>>);

impl Closed {
    /// `entries` must be closed, and out of their channels unless they are vacant.
    pub fn new(entries: Vec<Arc<Entry>>) -> Self {
        assert!(entries.iter().all(|entry| entry.gate.is_closed()));
        if !entries.is_empty() {
            guard::synchronize();
        }
        Self(entries)
    }

    pub fn entries(&self) -> &[Arc<Entry>] {
        &self.0
    }

    /// Drops the code that no call is inside, newest first. Returns whether that was all.
    fn release_quiet(entries: &mut Vec<Arc<Entry>>) -> bool {
        let published = guard::published();
        entries.reverse();
        entries.retain(|entry| {
            if entry.is_busy_given(&published) {
                return true;
            }
            let lock = entry.waiting.lock();
            // SAFETY: the gate was closed before the fence in `new`, and no call is inside. The
            // lock keeps out another `Closed` with the same entry.
            let code = unsafe { (*entry.code.get()).take() };
            drop(lock);
            drop(code);
            entry.scope.forget(entry);
            false
        });
        entries.is_empty()
    }
}

impl Drop for Closed {
    fn drop(&mut self) {
        let mut entries = std::mem::take(&mut self.0);
        if !entries.is_empty() && !Self::release_quiet(&mut entries) {
            executor::spawn(executor::until(move || Self::release_quiet(&mut entries)));
        }
    }
}
