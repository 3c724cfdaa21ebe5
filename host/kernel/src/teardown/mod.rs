//! Disposal of a scope. `dispose` and `dispose_async` are one sequence, taken at two paces.

mod drain;

use std::fmt::Display;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use aalis_abi::Outcome;
use aalis_abi::method::{RUN, UNREGISTER_BY_PLUGIN};
use tracing::warn;

pub use self::drain::drain;
use crate::duty::Duty;
use crate::entry::{Closed, Entry, Subject};
use crate::executor::within;
use crate::scope::{Phase, Scope};
use crate::{dispatch, lineage};

type Limit = Option<Duration>;
type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;

#[derive(Clone, Copy)]
enum Pace {
    /// Awaits each item in turn.
    Patient,
    /// Polls each item once on this thread, and leaves the rest to the background.
    Hasty,
}

impl Scope {
    pub fn dispose(self: &Arc<Self>) {
        self.begin_disposal(Pace::Hasty, self.core.options().dispose_timeout);
    }

    /// Begins at once, and goes on if the future is dropped.
    pub fn dispose_async(self: &Arc<Self>, limit: Limit) -> impl Future<Output = ()> + use<> {
        let joining = !self.begin_disposal(Pace::Patient, limit);
        let scope = self.clone();
        async move {
            if within(limit.filter(|_| joining), scope.disposed.wait()).await.is_none() {
                warn!(instance = %scope, "an earlier disposal is still under way; not waiting");
            }
        }
    }

    /// Whether disposing this scope would wait for the current code.
    pub fn would_await_caller(&self) -> bool {
        lineage::stems_from(|entry| entry.scope.ancestry().any(|scope| std::ptr::eq(scope, self)))
    }

    /// Returns whether this is the first disposal.
    fn begin_disposal(self: &Arc<Self>, pace: Pace, limit: Limit) -> bool {
        {
            let mut state = self.state.lock();
            if state.phase != Phase::Live {
                return false;
            }
            (state.phase, state.limit) = (Phase::Disposing, limit);
        }
        self.disposing.set();
        self.core.manager.notice_disposal(self);
        self.poll_once_then_spawn(Box::pin(self.clone().tear_down(pace, limit)));
        true
    }

    fn poll_once_then_spawn(&self, mut work: Boxed<()>) {
        if work.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            self.core.spawn(work);
        }
    }

    async fn tear_down(self: Arc<Self>, pace: Pace, limit: Limit) {
        if let Pace::Patient = pace {
            self.await_apply(limit).await;
        }
        let children: Vec<_> = self.state.lock().children.values().rev().cloned().collect();
        for child in &children {
            match pace {
                Pace::Patient => child.dispose_async(limit).await,
                Pace::Hasty => child.dispose(),
            }
        }

        let entries = self.advance_to(Phase::Withdrawn);
        let withdrawn = self.withdraw(&entries);
        if let Pace::Patient = pace {
            self.drain_with_streams(withdrawn.entries().to_vec(), limit).await;
        }
        self.clean_up(entries, pace).await;
        if let Pace::Hasty = pace {
            self.free_module_name();
            self.await_apply(limit).await;
            for child in &children {
                child.disposed.wait().await;
            }
        }
        self.background.zero().await;
        self.finish(withdrawn, pace, limit).await;

        self.free_module_name();
        self.leave_parent();
        self.disposed.set();
    }

    fn advance_to(&self, phase: Phase) -> Vec<Arc<Entry>> {
        let mut state = self.state.lock();
        state.phase = phase;
        state.entries.values().cloned().collect()
    }

    async fn await_apply(&self, limit: Limit) {
        if within(limit, self.applying.zero()).await.is_none() {
            let apply = self.state.lock().apply.clone();
            if let Some(apply) = apply {
                self.warn_of_timeout(&apply, limit);
                self.give_up(&apply);
                apply.cancel();
            }
        }
    }

    /// Watchers' cleanups, then `on_dispose` callbacks, then the providers' sweep.
    async fn clean_up(self: &Arc<Self>, entries: Vec<Arc<Entry>>, pace: Pace) {
        for entry in entries.iter().rev() {
            let Duty::Watcher(watch) = &entry.duty else { continue };
            let (jobs, name) = (watch.jobs.clone(), entry.to_string());
            if !jobs.is_zero() {
                let caught_up = async move { Ok(jobs.zero().await) };
                self.run(pace, name, Some(entry), Box::pin(caught_up)).await;
            }
            if let Some(detach) = watch.detach(entry) {
                self.run(pace, format!("cleanup of {entry}"), Some(entry), Box::pin(detach)).await;
            }
        }
        for entry in entries.iter().rev().filter(|e| matches!(e.duty, Duty::Cleanup { .. })) {
            // So that `finish` cannot close one that was given up before it could start.
            self.forget(entry);
            self.run(pace, entry.to_string(), Some(entry), cleanup(entry)).await;
        }
        if self.leave_id() {
            self.sweep(pace).await;
        }
    }

    /// Calls `unregister_by_plugin` on each provider, oldest first, until the id is taken again.
    async fn sweep(self: &Arc<Self>, pace: Pace) {
        let mut sweepers: Vec<_> = self.core.sweepers.lock().values().cloned().collect();
        sweepers.sort_by_key(|provider| provider.token);
        for provider in sweepers {
            if provider.gate.is_closed() || self.core.ids.lock().is_live(&self.id) {
                continue;
            }
            let name = format!("unregister_by_plugin of the {provider} of {}", provider.scope);
            let input = serde_json::json!({ "id": &*self.id }).to_string();
            let call = dispatch::call_for(self.clone(), provider, UNREGISTER_BY_PLUGIN, input);
            self.run(pace, name, None, Box::pin(call)).await;
        }
    }

    /// Runs a cleanup that was registered too late for its turn.
    pub fn run_late(self: &Arc<Self>, entry: &Arc<Entry>) {
        self.run_hastily(entry.to_string(), Some(entry), cleanup(entry));
    }

    async fn run(
        self: &Arc<Self>,
        pace: Pace,
        name: String,
        entry: Option<&Arc<Entry>>,
        item: Boxed<Outcome>,
    ) {
        let limit = self.state.lock().limit;
        match pace {
            Pace::Patient => self.supervise(name, entry.cloned(), item, limit).await,
            Pace::Hasty => self.run_hastily(name, entry, item),
        }
    }

    fn run_hastily(
        self: &Arc<Self>,
        name: String,
        entry: Option<&Arc<Entry>>,
        mut item: Boxed<Outcome>,
    ) {
        let ticket = self.background.ticket();
        match item.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(outcome) => self.warn_of_failure(&name, outcome),
            // Its library may be closing by now, so no other thread may run it.
            Poll::Pending if self.activation.image.stopped.is_set() => {
                warn!(instance = %self, "{name} cannot finish, because its runtime has stopped");
            }
            Poll::Pending => {
                let limit = self.state.lock().limit;
                let supervised = self.supervise(name, entry.cloned(), item, limit);
                self.core.spawn(async move { (supervised.await, drop(ticket)) });
            }
        }
    }

    /// Runs an item where it may block, and waits for it within the limit. An item that is given
    /// up runs on until its library's runtime stops.
    pub fn supervise(
        self: &Arc<Self>,
        name: String,
        entry: Option<Arc<Entry>>,
        item: impl Future<Output = Outcome> + Send + 'static,
        limit: Limit,
    ) -> Boxed<()> {
        let (scope, image) = (self.clone(), self.activation.image.clone());
        let job = self.core.spawn(async move {
            tokio::select! {
                biased;
                outcome = item => outcome,
                () = image.stopped.wait() => Ok(()),
            }
        });
        Box::pin(async move {
            match within(limit, job).await {
                Some(outcome) => scope.warn_of_failure(&name, outcome),
                None => {
                    scope.warn_of_timeout(&name, limit);
                    entry.inspect(|entry| scope.give_up(entry));
                }
            }
        })
    }

    /// Cancels the tasks, revokes what the cleanups shared, and drops all of the scope's code.
    async fn finish(self: &Arc<Self>, withdrawn: Closed, pace: Pace, limit: Limit) {
        let entries = self.advance_to(Phase::Ended);
        let rest: Vec<_> = entries.iter().filter(|entry| !entry.gate.is_closed()).collect();
        rest.iter().for_each(|entry| entry.unseat());
        let rest = Closed::new(rest.into_iter().cloned().collect());

        // Nothing drains these, so a caller inside one would otherwise wait for ever.
        let is_shared = |e: &&Arc<Entry>| matches!(e.duty, Duty::Stream(_) | Duty::Callback(_));
        rest.entries().iter().filter(is_shared).for_each(|shared| shared.cancel());

        let is_task = |entry: &&Arc<Entry>| matches!(entry.duty, Duty::Task);
        let tasks: Vec<_> = entries.iter().filter(is_task).cloned().collect();
        tasks.iter().for_each(|task| task.cancel());
        drain(&tasks, limit).await;
        if let Pace::Hasty = pace {
            drain(withdrawn.entries(), limit).await;
        }
        if !entries.is_empty() {
            let release = async move { Ok(drop((rest, withdrawn))) };
            self.supervise("dropping its handlers".into(), None, release, limit).await;
        }
    }

    fn warn_of_failure(&self, name: &str, outcome: Outcome) {
        if let Err(fault) = outcome {
            warn!(instance = %self, "{name} failed: {fault}");
        }
    }

    fn warn_of_timeout(&self, name: &dyn Display, limit: Limit) {
        let ms = limit.unwrap_or_default().as_millis();
        warn!(instance = %self, "{name} did not finish within {ms} ms; going on without it");
    }
}

fn cleanup(entry: &Arc<Entry>) -> Boxed<Outcome> {
    Box::pin(entry.clone().invoke(RUN, String::new(), Subject::None))
}
