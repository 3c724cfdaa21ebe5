//! The plugin manager. A request only records what is wanted of an instance; one driver then makes
//! it so, an instance at a time. So the last request wins, and activations never overlap.

mod activation;
mod cycles;
mod dependents;
mod driver;
mod order;
mod requests;
mod spec;
mod status;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Weak};

use aalis_abi::{Contract, Manifest};
use parking_lot::Mutex;
use tokio::sync::Notify;

use self::activation::Running;
pub use self::spec::{Loaded, Refusal, Source, Spec};
pub use self::status::{State, Status};
use crate::kernel::Core;
use crate::scope::Scope;
use crate::signal::wait_for;

#[derive(Default)]
pub(crate) struct Manager {
    book: Mutex<Book>,
    /// Notified on each request, and when the driver ends.
    changed: Notify,
}

/// An instance's rank and id.
type Key = (usize, Arc<str>);

#[derive(Default)]
struct Book {
    root: Weak<Scope>,
    instances: HashMap<Arc<str>, Instance>,
    /// The instances that the driver has yet to look at.
    dirty: BTreeSet<Key>,
    /// Instances that it has put off until their providers have been looked at.
    deferred: Vec<Arc<str>>,
    /// By service name, according to the manifests.
    consumers: HashMap<String, BTreeSet<Key>>,
    providers: HashMap<String, BTreeSet<Key>>,
    /// The running instances, in the order in which they started.
    started: BTreeMap<u64, Arc<str>>,
    /// Keys of `started` that may have been unloaded or disabled.
    departing: BTreeSet<u64>,
    /// Whether status has changed since the last `plugins:changed`.
    has_news: bool,
    driving: bool,
    stopping: bool,
}

struct Instance {
    spec: Spec,
    unloaded: bool,
    /// Registered again before its unload was carried out. The unload still comes first.
    returning: bool,
    /// Whether the spec has changed, or a bounce was asked for, since the last activation began.
    stale: bool,
    state: State,
    error: Option<String>,
    generation: u64,
    running: Option<Running>,
    last_good: Option<Spec>,
    /// The services under which `consumers` and `providers` list it.
    listed: [Vec<String>; 2],
}

impl Instance {
    fn key(&self) -> Key {
        (self.spec.rank, self.spec.id.clone())
    }
}

fn needs(manifest: &Manifest) -> impl Iterator<Item = &Contract> {
    manifest.requires.iter().chain(&manifest.optional)
}

impl Book {
    fn should_run(&self, instance: &Instance) -> bool {
        instance.spec.enabled && !instance.unloaded && !instance.returning && !self.stopping
    }

    fn put(&mut self, spec: Spec) {
        self.has_news |= !self.instances.contains_key(&spec.id);
        let mut instance = self.take(&spec.id).unwrap_or_else(|| Instance {
            spec: spec.clone(),
            unloaded: false,
            returning: false,
            stale: true,
            state: State::Pending,
            error: None,
            generation: 0,
            running: None,
            last_good: None,
            listed: Default::default(),
        });
        instance.stale |= !instance.spec.runs_like(&spec);
        instance.returning |= std::mem::take(&mut instance.unloaded);
        instance.spec = spec;
        self.insert(instance);
    }

    /// Lists an instance under its services, for the driver to look at.
    fn insert(&mut self, mut instance: Instance) {
        // Until the new build runs, what the old one needs still counts.
        let specs = || [&instance.spec].into_iter().chain(&instance.last_good);
        let manifests = || specs().map(|spec| spec.source.manifest());
        instance.listed = [
            manifests().flat_map(needs).map(|contract| contract.name.clone()).collect(),
            manifests().flat_map(|m| &m.provides).map(|contract| contract.name.clone()).collect(),
        ];
        for (index, services) in
            [&mut self.consumers, &mut self.providers].into_iter().zip(&instance.listed)
        {
            for service in services {
                index.entry(service.clone()).or_default().insert(instance.key());
            }
        }
        self.dirty.insert(instance.key());
        self.departing.extend(instance.running.as_ref().map(|running| running.order));
        self.instances.insert(instance.spec.id.clone(), instance);
    }

    fn take(&mut self, id: &str) -> Option<Instance> {
        let instance = self.instances.remove(id)?;
        let key = instance.key();
        self.dirty.remove(&key);
        for (index, services) in
            [&mut self.consumers, &mut self.providers].into_iter().zip(&instance.listed)
        {
            for service in services {
                if index.get_mut(service).is_some_and(|keys| keys.remove(&key) && keys.is_empty()) {
                    index.remove(service);
                }
            }
        }
        Some(instance)
    }

    fn get(&mut self, id: &str) -> Result<&mut Instance, Refusal> {
        let instance = self.instances.get_mut(id).filter(|instance| !instance.unloaded);
        let instance =
            instance.ok_or_else(|| Refusal(format!("there is no plugin instance {id:?}")))?;
        self.dirty.insert(instance.key());
        self.departing.extend(instance.running.as_ref().map(|running| running.order));
        Ok(instance)
    }
}

impl Manager {
    /// Changes the book, and has the driver follow.
    fn request<T>(&self, core: &Arc<Core>, change: impl FnOnce(&mut Book) -> T) -> T {
        let mut book = self.book.lock();
        let result = change(&mut book);
        let has_work = !book.dirty.is_empty();
        if let Some(root) = book.root.upgrade().filter(|_| has_work && !book.driving) {
            book.driving = true;
            core.spawn(driver::drive(root, core.settling.ticket()));
        }
        drop(book);
        if has_work {
            self.changed.notify_waiters();
        }
        result
    }

    pub fn reconsider_consumers(&self, core: &Arc<Core>, service: &str) {
        self.request(core, |book| {
            book.dirty.extend(book.consumers.get(service).into_iter().flatten().cloned());
        });
    }

    /// An instance may dispose its own context.
    pub fn notice_disposal(&self, scope: &Scope) {
        if scope.id == scope.activation.instance && !scope.activation.is_closing() {
            _ = self.request(&scope.core, |book| book.get(&scope.id).map(drop));
        }
    }

    /// Stops every instance, for good.
    pub async fn stop(&self, core: &Arc<Core>) {
        self.request(core, |book| {
            book.stopping = true;
            book.dirty.extend(book.instances.values().map(Instance::key));
        });
        wait_for(&self.changed, || (!self.book.lock().driving).then_some(())).await;
    }
}
