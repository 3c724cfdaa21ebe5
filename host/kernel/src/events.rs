//! The events that the kernel itself emits: barriers, sticky replays and notices.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use aalis_abi::builtin::{APP_READY, APP_STARTED};
use aalis_abi::{Kind, Name};
use parking_lot::Mutex;
use serde::Serialize;
use tracing::warn;

use crate::channel::Channel;
use crate::dispatch::deliver;
use crate::entry::Entry;
use crate::executor::within;
use crate::kernel::Core;
use crate::scope::Scope;
use crate::signal::{Tally, Ticket};

const STICKY: [&str; 2] = [APP_READY, APP_STARTED];

pub fn is_sticky(channel: &Channel) -> bool {
    channel.kind == Kind::Event && STICKY.contains(&channel.name.as_str())
}

/// Notices on their way. The first is being delivered.
#[derive(Default)]
pub struct Notices {
    queue: Mutex<VecDeque<Notice>>,
    pub undelivered: Arc<Tally>,
}

struct Notice {
    listeners: Vec<Arc<Entry>>,
    json: Arc<str>,
    _ticket: Ticket,
}

impl Core {
    fn event(&self, name: &str) -> &'static Arc<Channel> {
        self.directory.declared(&Name::declared(Kind::Event, name, ""))
    }

    /// Emits an event and awaits each listener within the limit.
    pub async fn barrier(&self, name: &str, limit: Option<Duration>) {
        let channel = self.event(name);
        let listeners: Vec<_> = {
            // Under one lock, so that a listener is either in this list or gets a replay.
            let members = &mut channel.lock().members;
            members.fired = is_sticky(channel);
            members.seats.values().cloned().collect()
        };
        for listener in &listeners {
            self.tell(listener, "null".into(), None, limit).await;
        }
    }

    pub fn forget_sticky(&self) {
        for name in STICKY {
            self.event(name).lock().members.fired = false;
        }
    }

    /// Sends a notice to the listeners of this moment, after all earlier notices.
    pub fn notify(self: &Arc<Self>, name: &str, payload: impl Serialize) {
        let listeners: Vec<_> = self.event(name).lock().members.seats.values().cloned().collect();
        if listeners.is_empty() {
            return;
        }
        let json = serde_json::to_string(&payload).expect("a notice is text or nothing").into();
        let mut queue = self.notices.queue.lock();
        queue.push_back(Notice { listeners, json, _ticket: self.notices.undelivered.ticket() });
        if queue.len() == 1 {
            self.spawn(self.clone().deliver_notices());
        }
    }

    async fn deliver_notices(self: Arc<Self>) {
        loop {
            let (listeners, json) = {
                let notice = &mut self.notices.queue.lock()[0];
                (std::mem::take(&mut notice.listeners), notice.json.clone())
            };
            for listener in &listeners {
                self.tell(listener, json.clone(), None, self.options().start_timeout).await;
            }
            let mut queue = self.notices.queue.lock();
            queue.pop_front();
            if queue.is_empty() {
                return;
            }
        }
    }

    /// Gives an event to whoever has `listener`'s seat, where it may block.
    pub async fn tell(
        &self,
        listener: &Arc<Entry>,
        json: Arc<str>,
        caller: Option<Arc<Scope>>,
        limit: Option<Duration>,
    ) {
        let channel = listener.duty.channel().expect("a listener has a channel").clone();
        if within(limit, self.spawn(deliver(channel, listener.seat, json, caller))).await.is_none()
        {
            let ms = limit.unwrap_or_default().as_millis();
            warn!(instance = %listener.scope, "{listener} did not finish within {ms} ms; going on without it");
        }
    }
}

impl Scope {
    /// Gives a late listener its sticky event, once every `apply` around it has returned.
    pub fn replay(self: &Arc<Self>, listener: &Arc<Entry>) {
        let replays = &mut self.state.lock().replays;
        replays.push(listener.clone());
        if replays.len() == 1 {
            let tickets = (self.core.settling.ticket(), self.core.follow_swap(listener));
            let scope = self.clone();
            self.core.spawn(async move { (scope.run_replays().await, drop(tickets)) });
        }
    }

    pub fn is_replaying(&self, listener: &Entry) -> bool {
        self.state.lock().replays.iter().any(|replay| replay.token == listener.token)
    }

    async fn run_replays(self: Arc<Self>) {
        for scope in self.ancestry() {
            scope.applying.zero().await;
        }
        loop {
            let is_started =
                |e: &&Arc<Entry>| e.duty.channel().is_some_and(|c| c.name == APP_STARTED);
            let next = self.state.lock().replays.iter().min_by_key(is_started).cloned();
            let listener = next.expect("this task ends when the list is empty");
            if let Some(swap) = self.swap() {
                swap.await_arrival(&listener).await;
            }
            let (caller, limit) = (Some(self.clone()), self.core.options().start_timeout);
            if !self.is_doomed() {
                self.core.tell(&listener, "null".into(), caller, limit).await;
            }
            let replays = &mut self.state.lock().replays;
            replays.retain(|replay| replay.token != listener.token);
            if replays.is_empty() {
                return;
            }
        }
    }
}
