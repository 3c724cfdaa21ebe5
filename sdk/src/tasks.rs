//! Tasks and timers that belong to a context.

use std::pin::Pin;
use std::task::{self, Poll};
use std::time::Duration;

use aalis_abi::Outcome;
use tokio::task::JoinHandle;
use tokio::time::{self, MissedTickBehavior};

use crate::boundary::{SendFn, call_fn, handler};
use crate::context::Once;
use crate::{Context, IntoOutcome};

/// A running task. Awaiting it waits for its end; dropping it leaves it running.
pub struct Task(Option<JoinHandle<Outcome>>);

impl Task {
    /// Ends the task at its next `.await`.
    pub fn cancel(&self) {
        self.0.iter().for_each(JoinHandle::abort);
    }
}

impl Future for Task {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<()> {
        self.0.as_mut().map_or(Poll::Ready(()), |task| Pin::new(task).poll(context).map(drop))
    }
}

impl Context {
    /// Runs a task until it ends, or until this context's last cleanup has run. Its error or panic
    /// is logged. To end it sooner and in order, have it watch [`Context::disposing`].
    pub fn spawn(&self, task: impl Future<Output: IntoOutcome> + Send + 'static) -> Task {
        let task = self.0.scope.task(handler(&self.0.runtime, Once::new(|| task)));
        Task(self.0.runtime.handle().map(|runtime| runtime.spawn(task)))
    }

    /// Runs `task` after `delay`, unless disposal has begun by then.
    pub fn after(
        &self,
        delay: Duration,
        task: impl Future<Output: IntoOutcome> + Send + 'static,
    ) -> Task {
        let ctx = self.clone();
        self.spawn(async move {
            match time::timeout(delay, ctx.disposing()).await {
                Ok(()) => Ok(()),
                Err(_) => task.await.into_result(),
            }
        })
    }

    /// Runs `tick` every `period` until disposal begins. A failed tick is logged, and the next
    /// still comes. Ticks never overlap.
    ///
    /// # Panics
    /// If `period` is zero.
    pub fn every<F, R>(&self, period: Duration, tick: F) -> Task
    where
        F: AsyncFn(Context) -> R + SendFn<(Context,)> + Send + Sync + 'static,
        R: IntoOutcome,
    {
        assert!(!period.is_zero(), "a timer's period must be more than zero");
        let ctx = self.clone();
        self.spawn(async move {
            let mut ticks = time::interval_at(time::Instant::now() + period, period);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            loop {
                tokio::select! {
                    biased;
                    () = ctx.disposing() => return,
                    _ = ticks.tick() => {}
                }
                if let Err(error) = call_fn(&tick, ctx.clone()).await.into_result() {
                    tracing::error!("a timer failed: {error:#}");
                }
            }
        })
    }
}
