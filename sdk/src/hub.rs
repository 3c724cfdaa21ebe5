//! Hubs: services that keep other plugins' entries, such as tools, commands or pages.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use aalis_abi::{Fault, FaultKind, Role};
use anyhow::bail;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::{Client, Context, Payload, Registration, Result, Service};

/// The client of a service declared with `hub = Entry`.
pub trait Hub: Client {
    /// What plugins register with it.
    type Entry: Payload + Clone;

    #[doc(hidden)]
    fn add(self, entry: HubEntry<Self::Entry>) -> impl Future<Output = Result<()>> + Send;

    #[doc(hidden)]
    fn remove(self, name: String, token: u64) -> impl Future<Output = Result<()>> + Send;
}

/// An entry, as its hub keeps it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HubEntry<E> {
    /// The name that it was registered under.
    pub name: String,
    /// The id of the context that registered it.
    pub owner: String,
    /// What was registered.
    pub value: E,
    /// Random, so that no removal hits another entry, even in a hub that has been replaced.
    token: u64,
    /// Larger for later registrations, which may reach a hub in any order.
    order: u64,
}

/// A hub's entries. Those with one name stack: the newest counts, until it is removed.
pub struct Entries<E>(Mutex<BTreeMap<String, Vec<Arc<HubEntry<E>>>>>);

impl<E> Default for Entries<E> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<E> Entries<E> {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Vec<Arc<HubEntry<E>>>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The newest entry with this name.
    pub fn get(&self, name: &str) -> Option<Arc<HubEntry<E>>> {
        self.lock().get(name)?.last().cloned()
    }

    /// Every entry with this name, oldest first.
    pub fn layers(&self, name: &str) -> Vec<Arc<HubEntry<E>>> {
        self.lock().get(name).cloned().unwrap_or_default()
    }

    /// The newest entry of each name, sorted by name.
    pub fn all(&self) -> Vec<Arc<HubEntry<E>>> {
        self.lock().values().filter_map(|layers| layers.last().cloned()).collect()
    }

    /// Runs `call` on the newest entry with this name. If it finds the entry's callback gone and
    /// another entry is there by then, as after a reload, it runs again on that one.
    pub async fn call<F: Future<Output = Result<T>>, T>(
        &self,
        name: &str,
        call: impl Fn(Arc<HubEntry<E>>) -> F,
    ) -> Result<T> {
        let Some(mut entry) = self.get(name) else { bail!("nothing is registered as {name:?}") };
        loop {
            let result = call(entry.clone()).await;
            let fault = result.as_ref().err().and_then(|error| error.downcast_ref::<Fault>());
            let is_gone = fault.is_some_and(|fault| fault.kind() == FaultKind::Gone);
            match self.get(name) {
                Some(newer) if is_gone && newer.token != entry.token => entry = newer,
                _ => return result,
            }
        }
    }

    #[doc(hidden)]
    pub fn insert(&self, entry: HubEntry<E>) {
        let mut entries = self.lock();
        let layers = entries.entry(entry.name.clone()).or_default();
        layers.insert(layers.partition_point(|layer| layer.order <= entry.order), Arc::new(entry));
    }

    #[doc(hidden)]
    pub fn remove(&self, name: &str, token: u64) {
        self.remove_where(Some(name), |entry| entry.token == token);
    }

    #[doc(hidden)]
    pub fn remove_owner(&self, owner: &str) {
        self.remove_where(None, |entry| entry.owner == owner);
    }

    fn remove_where(&self, name: Option<&str>, unwanted: impl Fn(&HubEntry<E>) -> bool) {
        // Declared first so that it drops after the lock: dropping an entry runs plugin code.
        let mut removed = Vec::new();
        let mut entries = self.lock();
        let names =
            name.map_or_else(|| entries.keys().cloned().collect(), |name| vec![name.to_owned()]);
        for name in names {
            let Some(layers) = entries.get_mut(&name) else { continue };
            removed.extend(layers.extract_if(.., |entry| unwanted(entry)));
            if layers.is_empty() {
                entries.remove(&name);
            }
        }
    }
}

impl Context {
    /// Keeps `entry` registered with the hub's winner. It waits for the hub, moves to each new
    /// winner, and goes with this context.
    pub fn register_with<H: Hub>(
        &self,
        hub: Service<H>,
        name: &str,
        entry: H::Entry,
    ) -> Registration {
        let (name, owner, value) = (name.to_owned(), self.id().to_owned(), entry);
        let (set_order, order) = watch::channel(None);
        let registration = self.watch(Role::HubWatcher, hub, async move |hub: H| {
            let order = order.clone().wait_for(Option::is_some).await?.unwrap_or_default();
            let (name, token) = (name.clone(), RandomState::new().hash_one(()));
            let (owner, value) = (owner.clone(), value.clone());
            hub.add(HubEntry { name: name.clone(), owner, value, token, order }).await?;
            Ok(async move {
                match hub.remove(name, token).await {
                    // A hub that is gone has taken its entries with it.
                    Err(error)
                        if error.downcast_ref().map(Fault::kind) == Some(FaultKind::Gone) =>
                    {
                        Ok(())
                    }
                    result => result,
                }
            })
        });
        set_order.send_replace(Some(registration.token));
        registration
    }
}
