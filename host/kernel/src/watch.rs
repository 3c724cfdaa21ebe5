//! `when_service`: keeps a handler attached to whichever provider is the winner.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use aalis_abi::{Outcome, method};
use parking_lot::Mutex;
use tracing::warn;

use crate::channel::Channel;
use crate::duty::Duty;
use crate::entry::{Entry, Subject};
use crate::executor::within;
use crate::guard::Access;
use crate::signal::Tally;

pub struct Watch {
    pub channel: Arc<Channel>,
    /// Whether it leaves entries with the winner.
    pub is_hub_client: bool,
    /// Attachments and cleanups under way.
    pub jobs: Arc<Tally>,
    /// Cleanups that have not reached their first `.await`. The next attachment waits for them.
    unbegun: Arc<Tally>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The provider's token, and the attachment's number.
    attached: Option<(u64, u64)>,
    attachments: u64,
    attaching: bool,
    ended: bool,
}

impl Watch {
    pub fn new(channel: Arc<Channel>, is_hub_client: bool) -> Self {
        let (jobs, unbegun, state) = Default::default();
        Self { channel, is_hub_client, jobs, unbegun, state }
    }

    fn of(entry: &Entry) -> &Self {
        let Duty::Watcher(watch) = &entry.duty else { unreachable!("only watchers watch") };
        watch
    }

    pub fn subscribe(entry: &Arc<Entry>) {
        Self::of(entry).channel.lock().members.watchers.insert(entry.token, entry.clone());
    }

    /// Stops following the winner, and leaves the attachment for `detach`.
    pub fn end(entry: &Entry) -> bool {
        let watch = Self::of(entry);
        watch.channel.lock().members.watchers.remove(&entry.token);
        !std::mem::replace(&mut watch.state.lock().ended, true)
    }

    /// Ends it, runs its cleanup in the background, and then removes it.
    pub fn cancel(entry: &Arc<Entry>) {
        if Self::end(entry) {
            Self::of(entry).detach_in_background(entry);
            let (entry, ticket) = (entry.clone(), entry.scope.core.settling.ticket());
            entry.scope.core.clone().spawn(async move {
                Self::of(&entry).jobs.zero().await;
                entry.remove();
                drop(ticket);
            });
        }
    }

    /// Moves the attachment to the winner, if that has changed.
    pub fn refresh(entry: &Arc<Entry>) {
        let watch = Self::of(entry);
        let mut state = watch.state.lock();
        let winner = watch.channel.winner();
        // A swap refreshes its providers' watchers once the successor can be called.
        let in_swap = winner.as_ref().is_some_and(|winner| winner.gate.get() > Access::Held);
        let same = winner.as_ref().map(|winner| winner.token) == state.attached.map(|a| a.0);
        if state.attaching || state.ended || in_swap || same {
            return;
        }
        if let Some((_, number)) = state.attached.take() {
            watch.spawn_detach(entry, number);
        }
        if let Some(winner) = winner {
            state.attachments += 1;
            (state.attached, state.attaching) = (Some((winner.token, state.attachments)), true);
            watch.spawn_job(entry, attach(entry.clone(), winner, state.attachments));
        }
    }

    /// The cleanup of the current attachment, unless that is still being made.
    pub fn detach(&self, entry: &Arc<Entry>) -> Option<impl Future<Output = Outcome> + use<>> {
        self.take_attachment().map(|number| detach(entry, number))
    }

    fn take_attachment(&self) -> Option<u64> {
        let mut state = self.state.lock();
        if state.attaching { None } else { state.attached.take().map(|(_, number)| number) }
    }

    fn detach_in_background(&self, entry: &Arc<Entry>) {
        if let Some(number) = self.take_attachment() {
            self.spawn_detach(entry, number);
        }
    }

    fn spawn_detach(&self, entry: &Arc<Entry>, number: u64) {
        let (owner, cleanup) = (entry.clone(), detach(entry, number));
        let mut unbegun = Some(self.unbegun.ticket());
        let cleanup = async move {
            let mut cleanup = pin!(cleanup);
            poll_fn(|context| (cleanup.as_mut().poll(context), drop(unbegun.take())).0).await
        };
        self.spawn_job(entry, async move {
            let (name, scope) = (format!("cleanup of {owner}"), &owner.scope);
            let limit = scope.core.options().dispose_timeout;
            scope.supervise(name, Some(owner.clone()), cleanup, limit).await;
        });
    }

    fn spawn_job(&self, entry: &Arc<Entry>, job: impl Future<Output = ()> + Send + 'static) {
        let core = &entry.scope.core;
        let tickets = (self.jobs.ticket(), core.settling.ticket(), core.follow_swap(entry));
        core.spawn(async move { (job.await, drop(tickets)) });
    }
}

fn detach(entry: &Arc<Entry>, number: u64) -> impl Future<Output = Outcome> + use<> {
    entry.clone().invoke(method::DETACH, number.to_string(), Subject::None)
}

async fn attach(entry: Arc<Entry>, winner: Arc<Entry>, number: u64) {
    let (watch, scope) = (Watch::of(&entry), &entry.scope);
    within(scope.core.options().dispose_timeout, watch.unbegun.zero()).await;
    if !watch.state.lock().ended {
        let subject = Subject::Endpoint(winner.endpoint());
        let call = entry.clone().invoke(method::ATTACH, number.to_string(), subject);
        let limit = scope.core.options().start_timeout;
        let owner = entry.clone();
        // If this wait is given up, a callback that finishes later still has its cleanup run.
        let call = scope.core.spawn(async move {
            let outcome = tokio::select! {
                biased;
                outcome = call => outcome,
                () = owner.scope.disposed.wait() => Ok(()),
            };
            if let Err(fault) = outcome {
                warn!(instance = %owner.scope, "{owner} failed: {fault}");
            }
            attached(&owner);
        });
        if within(limit, call).await.is_none() {
            warn!(instance = %scope, "{entry} is taking longer than start_timeout_ms");
        }
    } else {
        attached(&entry);
    }
}

fn attached(entry: &Arc<Entry>) {
    let watch = Watch::of(entry);
    let ended = {
        let mut state = watch.state.lock();
        state.attaching = false;
        state.ended
    };
    if ended { watch.detach_in_background(entry) } else { Watch::refresh(entry) }
}
