//! A record of what happened, in order. Handlers and tests also wait on it for each other.

use std::time::Duration;

use aalis_sdk::{Context, Registration};
use parking_lot::Mutex;

/// Only a test that fails waits this long.
const DEADLINE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Journal(&'static Mutex<Vec<String>>);

impl Journal {
    pub fn new() -> Self {
        Self(Box::leak(Box::default()))
    }

    pub fn note(self, line: impl Into<String>) {
        self.0.lock().push(line.into());
    }

    pub fn has(self, line: &str) -> bool {
        self.0.lock().iter().any(|noted| noted == line)
    }

    /// The lines since the last `take`.
    pub fn take(self) -> Vec<String> {
        std::mem::take(&mut self.0.lock())
    }

    pub async fn wait(self, line: &str) {
        until(line, || self.has(line)).await;
    }

    /// Waits without letting go of the thread.
    pub fn block(self, line: &str) {
        let start = std::time::Instant::now();
        while !self.has(line) && start.elapsed() < DEADLINE {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Notes `line` in a cleanup of `ctx`.
    pub fn on_dispose(self, ctx: &Context, line: &'static str) -> Registration {
        ctx.on_dispose(line, async move || self.note(line))
    }

    /// A value that notes `line` when it is dropped.
    pub fn on_drop(self, line: &'static str) -> Trace {
        Trace(self, line)
    }
}

pub struct Trace(Journal, &'static str);

impl Drop for Trace {
    fn drop(&mut self) {
        self.0.note(self.1);
    }
}

pub async fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let poll = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::time::timeout(DEADLINE, poll).await.unwrap_or_else(|_| panic!("never saw: {what}"));
}

/// Awaits what would hang if its clause were broken.
pub async fn in_time<F: Future>(future: F) -> F::Output {
    tokio::time::timeout(DEADLINE, future).await.expect("it hangs")
}

/// Gives what must not happen yet the chance to. A test passes however long or short this is.
pub async fn linger() {
    tokio::time::sleep(Duration::from_millis(40)).await;
}
