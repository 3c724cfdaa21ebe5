//! Requires of an async closure that its future be `Send`, which stable Rust cannot say directly.
//!
//! It can say so of the future that the closure returns when called *once*. The future of a call by
//! reference runs the same body, and differs only in borrowing the captures instead of owning them.
//! So it is `Send` too if the closure is `Sync`.

use std::pin::Pin;
use std::task::{Context, Poll};

/// An async closure or function whose future may move between threads.
#[diagnostic::on_unimplemented(
    message = "this handler's future is not `Send`",
    note = "drop any `Rc`, `RefCell` borrow or `MutexGuard` before the next `.await`"
)]
pub trait SendFn<Arguments> {}

impl<F: FnOnce() -> Fut, Fut: Future + Send> SendFn<()> for F {}
impl<F: FnOnce(A) -> Fut, A, Fut: Future + Send> SendFn<(A,)> for F {}
impl<F: FnOnce(A, B) -> Fut, A, B, Fut: Future + Send> SendFn<(A, B)> for F {}

pub struct Sent<F>(F);

// SAFETY: see the module's comment. Only the functions below make one.
unsafe impl<F> Send for Sent<F> {}

impl<F: Future> Future for Sent<F> {
    type Output = F::Output;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        // SAFETY: the field is never moved out.
        unsafe { self.map_unchecked_mut(|sent| &mut sent.0) }.poll(context)
    }
}

#[inline(always)]
pub fn call_fn<F, A, R>(f: &F, a: A) -> Sent<impl Future<Output = R>>
where
    F: AsyncFn(A) -> R + SendFn<(A,)> + Sync,
{
    Sent(f(a))
}

#[inline(always)]
pub fn call_fn2<F, A, B, R>(f: &F, a: A, b: B) -> Sent<impl Future<Output = R>>
where
    F: AsyncFn(A, B) -> R + SendFn<(A, B)> + Sync,
{
    Sent(f(a, b))
}

#[inline(always)]
pub fn call_once<F, A, R>(f: F, a: A) -> Sent<impl Future<Output = R>>
where
    F: AsyncFnOnce(A) -> R + SendFn<(A,)>,
{
    Sent(f(a))
}
