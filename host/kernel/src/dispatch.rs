//! Walks a channel and calls its members: the hot path of emit, hook runs, calls and collect.
//!
//! Each operation runs as a plain loop on the caller's thread, and becomes a future only when a
//! member has to wait.

#![expect(unsafe_code, reason = "follows links under hazards")]

use std::future::poll_fn;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use aalis_abi::{
    Call, Endpoint, Fault, FaultKind, HookRun, JsonInput, LentWaker, Outcome, Payload, Progress,
    Rest, Step, Turn, method,
};
use tracing::warn;

use crate::channel::{Channel, last_seat};
use crate::entry::{Entry, Running};
use crate::guard::{Claim, TakenFrame};
use crate::scope::Scope;
use crate::services::NO_ENDPOINT;
use crate::swap::{self, Admission};

/// How far a walk has come. This is what an [`aalis_abi::Cursor`] holds.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Cursor {
    channel: *const Channel,
    /// Good only under `version`.
    next: *const Entry,
    /// Null if unknown.
    caller: *const Scope,
    /// Null outside hook runs.
    run: *const HookRun,
    /// The seats still to visit are `from..=to`.
    from: u64,
    to: u64,
    version: u64,
}

const _: () = assert!(size_of::<Cursor>() == size_of::<aalis_abi::Cursor>());

// SAFETY: all that it points to is `Sync`.
unsafe impl Send for Cursor {}

enum Visit {
    End,
    Done(Outcome),
    Running(Box<Running>),
    /// The member's turn has come during a swap.
    Held(Arc<Entry>),
    /// The same, but the swap awaits this very walk.
    Reloading(Arc<Entry>),
}

impl Cursor {
    /// A walk over the members that the channel has now.
    #[inline(always)]
    fn new(channel: &Channel, caller: *const Scope) -> Self {
        let version = channel.version.get();
        let (next, to) = (channel.first.get(), last_seat(version));
        Self { channel, next, caller, run: ptr::null(), from: 0, to, version }
    }

    #[inline(always)]
    fn only(self, seat: u64) -> Self {
        Self { from: seat, to: seat, ..self }
    }

    /// Starts the next member. With `SHOW`, the call's subject is this cursor, as middleware needs.
    ///
    /// # Safety
    /// The channel, the caller and the payloads must outlast the result, and `waker` this call.
    #[inline(always)]
    unsafe fn visit<const SHOW: bool>(&mut self, call: &Call, waker: &LentWaker) -> Visit {
        // SAFETY: the caller's promise.
        let channel = unsafe { &*self.channel };
        while !self.next.is_null() {
            let claim = match Claim::publish(self.next) {
                Ok(claim) => claim,
                Err(fault) => return Visit::Done(Err(fault)),
            };
            // SAFETY: with the version unchanged, it was seated after it was published. So it is
            // not freed before the claim ends.
            let entry = (channel.version.get() == self.version).then(|| unsafe { &*self.next });
            if let Some(entry) =
                entry.filter(|entry| self.from <= entry.seat && entry.seat <= self.to)
            {
                let admission = match entry.gate.is_open() {
                    true => Admission::Enter,
                    // SAFETY: the caller's promise.
                    false => swap::admit(entry, unsafe { self.caller.as_ref() }),
                };
                match admission {
                    Admission::Enter => {
                        (self.from, self.next) = (entry.seat + 1, entry.next.get());
                        let call = if SHOW { &call.subject(self) } else { call };
                        // SAFETY: published, then checked; the rest is the caller's promise.
                        return match unsafe { entry.start(&claim, call, waker) } {
                            Progress::Done(outcome) => Visit::Done(outcome),
                            Progress::Waiting(running) => Visit::Running(running),
                        };
                    }
                    Admission::Wait => return Visit::Held(entry.share()),
                    Admission::Reloading => return Visit::Reloading(entry.share()),
                    // A member that is gone has left its seat first, perhaps to a successor.
                    Admission::Skip => {}
                }
            }
            drop(claim);
            (self.next, self.version) = channel.locate(self.from..=self.to);
        }
        Visit::End
    }

    /// Goes on behind a member that cannot be called.
    fn give_up(&mut self, entry: &Entry) {
        let channel = entry.duty.channel().expect("a member has a channel");
        self.from = entry.seat + 1;
        (self.next, self.version) = channel.locate(self.from..=self.to);
    }

    /// Visits members until one has to wait, and returns that visit.
    ///
    /// # Safety
    /// As for `visit`.
    #[inline(always)]
    unsafe fn sweep(&mut self, call: &Call, waker: &LentWaker) -> Option<Visit> {
        loop {
            // SAFETY: the caller's promise.
            match unsafe { self.visit::<false>(call, waker) } {
                Visit::End => return None,
                // Forgotten, as it holds nothing, and its drop glue is a call.
                done @ Visit::Done(Ok(())) => std::mem::forget(done),
                visit => return Some(visit),
            }
        }
    }
}

/// Runs `step` once, with the waker of the task that awaits this.
async fn with_waker<R>(mut step: impl FnMut(&LentWaker) -> R) -> R {
    poll_fn(|context| Poll::Ready(step(&LentWaker::new(context.waker())))).await
}

/// Calls each member in turn. `keep` is kept until the walk ends.
///
/// # Safety
/// The channel, the caller and the payloads must outlast the work.
#[inline(always)]
pub unsafe fn broadcast(
    channel: &Channel,
    caller: &Scope,
    keep: impl Send,
    call: &Call,
    turn: &mut Turn,
) -> Step {
    let mut cursor = Cursor::new(channel, caller);
    // SAFETY: the caller's promise.
    unsafe {
        let Some(visit) = cursor.sweep(call, turn.waker()) else { return Step::Done };
        let call = *call;
        later(turn, async move {
            let _keep = keep;
            finish_broadcast(cursor, call, visit).await
        })
    }
}

#[inline(never)]
unsafe fn later(turn: &mut Turn, work: impl Future<Output = Outcome> + Send) -> Step {
    // SAFETY: the caller keeps what the work borrows alive.
    unsafe { turn.launch(None, (), || work) }
}

async unsafe fn finish_broadcast(mut cursor: Cursor, call: Call, mut visit: Visit) -> Outcome {
    loop {
        match visit {
            Visit::End => return Ok(()),
            Visit::Done(outcome) => outcome?,
            Visit::Running(running) => running.await?,
            Visit::Held(entry) => {
                if let Err(fault) = swap::wait(&entry).await {
                    entry.attribute(fault)?;
                    cursor.give_up(&entry);
                }
            }
            Visit::Reloading(entry) => {
                // SAFETY: no member is using the payload now.
                let json = unsafe { (*call.input).read_json(|json| Ok(json.to_owned())) };
                if swap::defer(&entry, json) {
                    cursor.give_up(&entry);
                }
            }
        }
        // SAFETY: the promise made to `broadcast`.
        let next = with_waker(|waker| unsafe { cursor.sweep(&call, waker) });
        visit = next.await.unwrap_or(Visit::End);
    }
}

/// Gives a kernel event to the listener in one seat.
pub async fn deliver(channel: Arc<Channel>, seat: u64, json: Arc<str>, caller: Option<Arc<Scope>>) {
    let input = JsonInput(&json);
    let input = input.lend();
    let call = Call::new(method::RUN).input(&input);
    let mut cursor = Cursor::new(&channel, caller.as_ref().map_or(ptr::null(), Arc::as_ptr));
    cursor = cursor.only(seat);
    // SAFETY: this function owns all that the walk uses. A listener's faults are logged.
    _ = unsafe { finish_broadcast(cursor, call, Visit::Done(Ok(()))) }.await;
}

/// Visits one member, waiting out swaps. Returns `None` if there is none.
async unsafe fn finish_one(cursor: &mut Cursor, call: Call, mut visit: Visit) -> Option<Outcome> {
    loop {
        match visit {
            Visit::End => return None,
            Visit::Done(outcome) => return Some(outcome),
            Visit::Running(running) => return Some(running.await),
            Visit::Reloading(entry) => return Some(Err(swap::reloading(&entry))),
            Visit::Held(entry) => {
                if let Err(fault) = swap::wait(&entry).await {
                    return Some(Err(fault));
                }
            }
        }
        // SAFETY: the caller keeps the channel and the payloads alive.
        visit = with_waker(|waker| unsafe { cursor.visit::<true>(&call, waker) }).await;
    }
}

/// Starts a hook run.
///
/// # Safety
/// All arguments but `turn` must outlast the work.
#[inline(always)]
pub unsafe fn run_hook(
    channel: &Channel,
    caller: &Scope,
    run: &HookRun,
    data: &Payload,
    turn: &mut Turn,
) -> Step {
    // SAFETY: the caller's promise.
    unsafe { next(Cursor { run, ..Cursor::new(channel, caller) }, data, turn) }
}

/// Runs the next middleware or, after the last, the default action.
///
/// # Safety
/// The cursor's run and `data` must outlast the work.
#[inline(always)]
pub unsafe fn next(mut cursor: Cursor, data: &Payload, turn: &mut Turn) -> Step {
    let call = Call::new(method::RUN).input(data);
    // SAFETY: the caller's promise; the run outlasts the channel's use too.
    unsafe {
        match cursor.visit::<true>(&call, turn.waker()) {
            Visit::Done(outcome) => turn.finish(cursor.after_middleware(outcome)),
            Visit::End => match cursor.act(&call, turn.waker()) {
                Progress::Done(outcome) => turn.finish(outcome),
                Progress::Waiting(action) => later(turn, action.finish()),
            },
            visit => later(turn, async move {
                if let Some(outcome) = finish_one(&mut cursor, call, visit).await {
                    return cursor.after_middleware(outcome);
                }
                match with_waker(move |waker| cursor.act(&call, waker)).await {
                    Progress::Done(outcome) => outcome,
                    Progress::Waiting(action) => action.finish().await,
                }
            }),
        }
    }
}

/// A default action that is waiting. Its rest drops before the frame that it lies in.
struct Action(Rest, #[expect(dead_code, reason = "kept for the rest")] TakenFrame);

impl Action {
    async fn finish(mut self) -> Outcome {
        (&mut self.0).await
    }
}

impl Cursor {
    #[inline(always)]
    unsafe fn act(&self, call: &Call, waker: &LentWaker) -> Progress<Action> {
        let claim = match Claim::publish(ptr::dangling()) {
            Ok(claim) => claim,
            Err(fault) => return Progress::Done(Err(fault)),
        };
        // SAFETY: the run and its action are alive, in the future that is polling this.
        unsafe {
            claim.enter();
            (*self.run).warn_on_stop.store(false, Relaxed);
            let action = &*(*self.run).action;
            match Turn::start(waker, |turn| (action.start)(action.state, call, claim.frame(), turn))
            {
                Progress::Done(outcome) => Progress::Done(outcome),
                Progress::Waiting(rest) => Progress::Waiting(Action(rest, claim.take_frame())),
            }
        }
    }

    /// The first middleware to return, unless the action has run, is the one that stopped the run.
    #[inline(always)]
    unsafe fn after_middleware(&self, outcome: Outcome) -> Outcome {
        // SAFETY: the run and its channel are alive.
        let (warn_on_stop, channel) = unsafe { (&(*self.run).warn_on_stop, &*self.channel) };
        if warn_on_stop.load(Relaxed) && warn_on_stop.swap(false, Relaxed) && outcome.is_ok() {
            warn_of_stop(channel, self.from - 1);
        }
        outcome
    }
}

#[cold]
fn warn_of_stop(channel: &Channel, seat: u64) {
    let entry = channel.lock().members.seats.get(&seat).cloned();
    match entry {
        Some(entry) => warn!(instance = %entry.scope, "{entry} stopped the run"),
        None => warn!("a middleware on `{}` stopped the run, and was then removed", channel.name),
    }
}

/// Calls a provider, a callback or a stream.
///
/// # Safety
/// The endpoint must be valid and, like the payloads and any caller, outlast the work.
#[inline(always)]
pub unsafe fn call(endpoint: &Endpoint, call: &Call, turn: &mut Turn) -> Step {
    // SAFETY: the caller's promise.
    unsafe {
        let mut cursor = Cursor::new(&*endpoint.channel.cast(), ptr::null()).only(endpoint.seat);
        match cursor.visit::<false>(call, turn.waker()) {
            Visit::Done(outcome) => turn.finish(outcome),
            visit => {
                let (call, endpoint) = (*call, *endpoint);
                later(turn, async move {
                    let outcome = finish_one(&mut cursor, call, visit).await;
                    outcome.unwrap_or_else(|| Err(gone(&endpoint)))
                })
            }
        }
    }
}

unsafe fn gone(endpoint: &Endpoint) -> Fault {
    // SAFETY: the endpoint is valid.
    let (channel, owner) =
        unsafe { (&*endpoint.channel.cast::<Channel>(), (*endpoint.identity).id) };
    Fault::new(FaultKind::Gone, format!("`{}` of {owner} is gone", channel.name))
}

/// Calls a provider on a scope's behalf, if it is still there.
pub async fn call_for(
    caller: Arc<Scope>,
    provider: Arc<Entry>,
    method: u64,
    json: String,
) -> Outcome {
    let input = JsonInput(&json);
    let input = input.lend();
    let call = Call::new(method).input(&input);
    let channel = provider.duty.channel().expect("a provider has a channel");
    let mut cursor = Cursor::new(channel, Arc::as_ptr(&caller)).only(provider.seat);
    // SAFETY: this function owns all that the walk uses.
    unsafe {
        let visit = with_waker(|waker| cursor.visit::<false>(&call, waker)).await;
        finish_one(&mut cursor, call, visit).await.unwrap_or(Ok(()))
    }
}

/// The winner of a service, without a lock.
#[inline(always)]
pub fn winner(channel: &Channel) -> Endpoint {
    let version = channel.version.get();
    let first = channel.first.get();
    if first.is_null() {
        return NO_ENDPOINT;
    }
    match Claim::publish(first) {
        // SAFETY: it was seated after it was published, so it is not freed before the claim ends.
        Ok(_claim) if channel.version.get() == version => unsafe { (*first).endpoint() },
        _ => channel.winner().map_or(NO_ENDPOINT, |entry| entry.endpoint()),
    }
}
