//! Finding providers, and telling everyone when they change.

use std::collections::HashMap;
use std::ptr;
use std::sync::{Arc, LazyLock};

use aalis_abi::{Endpoint, Identity, Name, builtin};
use parking_lot::Mutex;

use crate::channel::Channel;
use crate::entry::Entry;
use crate::kernel::Core;
use crate::watch::Watch;

/// Identities are kept for good, so that a handle can name its owner without counting references.
pub fn identity(context: &str, entry: &str, label: &str) -> &'static Identity {
    type Known = HashMap<(String, String), &'static Identity>;
    static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);

    let id = if entry.is_empty() { context.into() } else { format!("{context}/{entry}") };
    KNOWN.lock().entry((id, label.into())).or_insert_with_key(|(id, label)| {
        let [id, label] = [id, label].map(|text| (&*text.clone().leak()).into());
        Box::leak(Box::new(Identity { id, label }))
    })
}

pub const NO_ENDPOINT: Endpoint = Endpoint { channel: ptr::null(), seat: 0, identity: ptr::null() };

impl Entry {
    #[inline(always)]
    pub fn endpoint(&self) -> Endpoint {
        self.duty.provider().map_or(NO_ENDPOINT, |provider| Endpoint {
            channel: Arc::as_ptr(&provider.channel).cast(),
            seat: self.seat,
            identity: provider.identity,
        })
    }
}

/// Tells of a provider that has come or gone. A swap tells only of its net change, at its end.
pub fn announce(entry: &Arc<Entry>, registered: bool) {
    let Some(provider) = entry.duty.provider() else { return };
    let (core, channel) = (&entry.scope.core, &provider.channel);
    if entry.scope.swap().is_none() {
        core.announce_provider(channel, registered);
    }
    if !registered || channel.lock().is_winner(entry) {
        core.reconsider(channel);
    }
}

impl Core {
    pub fn announce_provider(self: &Arc<Self>, channel: &Channel, registered: bool) {
        let notice =
            if registered { builtin::SERVICE_REGISTERED } else { builtin::SERVICE_UNREGISTERED };
        self.notify(notice, &channel.name);
    }

    /// Has a service's watchers and consumers look at its winner again.
    pub fn reconsider(self: &Arc<Self>, channel: &Channel) {
        let watchers: Vec<_> = channel.lock().members.watchers.values().cloned().collect();
        watchers.iter().for_each(Watch::refresh);
        self.manager.reconsider_consumers(self, &channel.name);
    }

    /// The providers of a service, best first. A name without a version matches every version.
    pub fn providers(&self, name: &Name<'_>) -> Vec<Arc<Entry>> {
        let channels = match name.version.is_empty() {
            true => self.directory.services(Some(name.text.as_str())),
            false => vec![self.directory.channel(name)],
        };
        let mut ranked = Vec::new();
        for channel in &channels {
            let locked = channel.lock();
            ranked.extend(locked.members.seats.values().map(|e| (locked.rank(e), e.clone())));
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|(_, entry)| entry).collect()
    }

    /// The names that have a provider, sorted.
    pub fn service_names(&self) -> Vec<String> {
        let channels = self.directory.services(None);
        let provided = channels.iter().filter(|channel| channel.winner().is_some());
        let mut names: Vec<_> = provided.map(|channel| channel.name.clone()).collect();
        names.dedup();
        names
    }

    pub fn prefer(self: &Arc<Self>, service: &str, id: Option<&str>) {
        if let Some(channels) = self.directory.prefer(service, id) {
            self.notify(builtin::SERVICE_PREFERENCE_CHANGED, service);
            channels.iter().for_each(|channel| self.reconsider(channel));
        }
    }
}
