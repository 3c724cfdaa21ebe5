//! Small things to wait on.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use tokio::sync::Notify;

/// Waits until `check` has an answer, asking again each time that `changed` is notified.
pub async fn wait_for<T>(changed: &Notify, mut check: impl FnMut() -> Option<T>) -> T {
    loop {
        let notified = changed.notified();
        if let Some(answer) = check() {
            return answer;
        }
        notified.await;
    }
}

/// Something that happens once.
#[derive(Default)]
pub struct Latch {
    set: AtomicBool,
    changed: Notify,
}

impl Latch {
    /// Returns whether this call was the first.
    pub fn set(&self) -> bool {
        let first = !self.set.swap(true, SeqCst);
        self.changed.notify_waiters();
        first
    }

    pub fn is_set(&self) -> bool {
        self.set.load(SeqCst)
    }

    pub async fn wait(&self) {
        wait_for(&self.changed, || self.is_set().then_some(())).await;
    }
}

/// A count of work under way.
#[derive(Default)]
pub struct Tally {
    count: AtomicUsize,
    pub changed: Notify,
}

/// One piece of work in a [`Tally`], until it is dropped.
pub struct Ticket(Arc<Tally>);

impl Tally {
    pub fn ticket(self: &Arc<Self>) -> Ticket {
        self.count.fetch_add(1, SeqCst);
        Ticket(self.clone())
    }

    pub fn is_zero(&self) -> bool {
        self.count.load(SeqCst) == 0
    }

    pub async fn zero(&self) {
        wait_for(&self.changed, || self.is_zero().then_some(())).await;
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if self.0.count.fetch_sub(1, SeqCst) == 1 {
            self.0.changed.notify_waiters();
        }
    }
}
