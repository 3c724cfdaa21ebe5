//! Awaiting work in the kernel.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use aalis_abi::{LentWaker, Outcome, Rest};

/// Starts work with one function of the kernel's table, and awaits its outcome. It is a macro so
/// that work which does not wait leaves nothing in the caller's future.
///
/// It is unsafe: all that is lent to the function must outlive the expression. If the caller's
/// future is forgotten, so is the rest of the work.
macro_rules! work {
    ($start:expr) => {{
        let progress = aalis_abi::Turn::start(&$crate::boundary::work::this_poll().await, $start);
        match progress {
            aalis_abi::Progress::Done(outcome) => outcome,
            aalis_abi::Progress::Waiting(rest) => $crate::boundary::work::finish(rest).await,
        }
    }};
}
pub(super) use work;

/// The current poll's waker, which is good until the next `.await`.
#[inline(always)]
pub(super) fn this_poll() -> impl Future<Output = LentWaker> {
    poll_fn(|context| Poll::Ready(LentWaker::new(context.waker())))
}

/// Awaits work that has just been started, and so polled already.
pub(super) fn finish(mut rest: Rest) -> impl Future<Output = Outcome> {
    let mut just_started = true;
    poll_fn(move |context: &mut Context<'_>| match std::mem::take(&mut just_started) {
        true => Poll::Pending,
        false => Pin::new(&mut rest).poll(context),
    })
}
