//! Adding entries to a scope, and taking them out again.

use std::sync::Arc;

use aalis_abi::{Handler, Kind, Outcome, Registration, Role, method};
use tracing::{error, warn};

use crate::channel::Channel;
use crate::duty::{Duty, Provider};
use crate::entry::{Closed, Entry, Subject};
use crate::guard::Access;
use crate::scope::{Phase, Scope};
use crate::services;
use crate::watch::Watch;

/// The token of a registration that did nothing.
const NOTHING: u64 = 0;

impl Scope {
    /// Returns a token for `unregister`.
    pub fn register(
        self: &Arc<Self>,
        what: &Registration<'_>,
        handler: Handler,
    ) -> Result<u64, String> {
        if what.role == Role::Cleanup {
            return Ok(self.add_cleanup(what.label.as_str(), handler));
        }
        let duty = self.duty(what)?;
        let mut state = self.state.lock();
        if state.phase != Phase::Live {
            drop(state);
            warn!(instance = %self, "the context is disposed, so its new {duty} is ignored");
            return Ok(NOTHING);
        }
        if let Duty::Watcher(_) = duty {
            let entry = Entry::new(self, duty, handler);
            state.entries.insert(entry.token, entry.clone());
            Watch::subscribe(&entry);
            drop(state);
            Watch::refresh(&entry);
            return Ok(entry.token);
        }

        let Seated { entry, displaced, fired } = self.seat(duty, handler);
        state.entries.insert(entry.token, entry.clone());
        if what.role == Role::Sweeper {
            self.core.sweepers.lock().insert(entry.token, entry.clone());
        }
        drop(state);
        if let Some(displaced) = displaced {
            displaced.remove();
        }
        if fired {
            self.replay(&entry);
        }
        services::announce(&entry, true);
        Ok(entry.token)
    }

    fn duty(&self, what: &Registration<'_>) -> Result<Duty, String> {
        let channel = self.core.directory.channel(&what.name);
        let id = what.id.as_str();
        Ok(match (what.role, what.name.kind) {
            (Role::Watcher | Role::HubWatcher, _) => {
                Duty::Watcher(Watch::new(channel, what.role == Role::HubWatcher))
            }
            (_, Kind::Event | Kind::Hook) => Duty::Member(channel),
            (_, Kind::Point) if id.is_empty() || id.contains('/') => {
                return Err(format!(
                    "{id:?} cannot name a contribution to `{}`: give an id that is not empty and has no `/`",
                    channel.name
                ));
            }
            (_, Kind::Point) => Duty::Contribution { channel, key: format!("{}/{id}", self.id) },
            (_, Kind::Service) => Duty::Provider(Provider {
                channel,
                identity: services::identity(&self.id, id, what.label.as_str()),
                priority: what.priority,
                version: what.name.version.as_str().into(),
            }),
        })
    }

    fn seat(self: &Arc<Self>, duty: Duty, handler: Handler) -> Seated {
        let swap = self.swap();
        let mut arrival = swap.as_ref().and_then(|swap| swap.arrival(self));
        let channel: Arc<Channel> = duty.channel().expect("only members are seated").clone();
        let mut locked = channel.lock();
        let same_key = match &duty {
            Duty::Contribution { key, .. } => locked.members.keys.get(key).copied(),
            _ => None,
        };
        let seat = same_key.or_else(|| arrival.as_mut()?.inherit(&duty));
        let access = arrival.as_ref().map_or(Access::Open, |arrival| arrival.access());
        let entry = Entry::seated(self, duty, handler, seat.unwrap_or(locked.new_seat()), access);
        let displaced = locked.insert(&entry);
        if let Some(arrival) = &mut arrival {
            arrival.add(&entry);
        }
        Seated { entry, displaced, fired: locked.members.fired }
    }

    fn add_cleanup(self: &Arc<Self>, label: &str, handler: Handler) -> u64 {
        let mut state = self.state.lock();
        state.cleanups += 1;
        let label =
            if label.is_empty() { format!("#{}", state.cleanups) } else { format!("{label:?}") };
        let entry = Entry::new(self, Duty::Cleanup { label }, handler);
        if state.phase < Phase::Withdrawn {
            state.entries.insert(entry.token, entry.clone());
            return entry.token;
        }
        drop(state);
        self.run_late(&entry);
        NOTHING
    }

    /// A task that runs `handler` once, unless the scope ends first.
    pub fn task(self: &Arc<Self>, handler: Handler) -> impl Future<Output = Outcome> + use<> {
        struct RemoveOnDrop(Arc<Entry>);
        impl Drop for RemoveOnDrop {
            fn drop(&mut self) {
                // Nothing else calls a task, so its code can go with the last reference.
                self.0.scope.forget(&self.0);
            }
        }

        let task = RemoveOnDrop(Entry::new(self, Duty::Task, handler));
        self.adopt(&task.0);
        async move {
            let entry = &task.0;
            if let Err(fault) =
                entry.clone().invoke(method::RUN, String::new(), Subject::None).await
                && !entry.gate.is_closed()
            {
                error!(instance = %entry.scope, "a task failed: {fault}");
            }
            drop(task);
            Ok(())
        }
    }

    /// Takes on an entry that may be made during disposal, or removes it if that has ended.
    pub fn adopt(&self, entry: &Arc<Entry>) {
        let mut state = self.state.lock();
        if state.phase < Phase::Ended {
            state.entries.insert(entry.token, entry.clone());
        } else {
            drop(state);
            entry.remove();
        }
    }

    pub fn unregister(&self, token: u64) {
        let entry = self.state.lock().entries.get(&token).cloned();
        match entry {
            Some(entry) if matches!(entry.duty, Duty::Watcher(_)) => Watch::cancel(&entry),
            // In a swap, a vacant seat stays until the successor has had its turn.
            Some(entry) if !entry.gate.is_closed() => entry.remove(),
            _ => {}
        }
    }

    /// Takes the four primitives and the callbacks out of service, and ends the watching.
    pub fn withdraw(&self, entries: &[Arc<Entry>]) -> Closed {
        let swap = self.swap().filter(|_| self.activation.is_closing());
        let mut withdrawn = Vec::with_capacity(entries.len());
        for entry in entries {
            if let Duty::Watcher(_) = entry.duty {
                Watch::end(entry);
            } else if entry.duty.is_primitive() || matches!(entry.duty, Duty::Callback(_)) {
                if !swap.as_ref().is_some_and(|swap| swap.vacate(entry)) {
                    entry.unseat();
                }
                withdrawn.push(entry.clone());
            }
        }
        Closed::new(withdrawn)
    }
}

struct Seated {
    entry: Arc<Entry>,
    displaced: Option<Arc<Entry>>,
    /// Whether its event is sticky and has fired.
    fired: bool,
}

impl Entry {
    /// Closes it and takes it out of its channel. The caller must then make it [`Closed`].
    pub fn unseat(self: &Arc<Self>) {
        let was_seated = self.duty.channel().is_some_and(|channel| channel.lock().remove(self));
        self.gate.close(Access::Gone);
        if self.duty.provider().is_some() {
            self.scope.core.sweepers.lock().remove(&self.token);
        }
        if was_seated {
            services::announce(self, false);
        }
    }

    /// Takes it out of service, and drops its code once no call is inside.
    pub fn remove(self: &Arc<Self>) {
        self.unseat();
        drop(Closed::new(vec![self.clone()]));
    }
}
