//! The plugin manager. A request only records what is wanted of an instance; one driver then makes
//! it so, an instance at a time. So the last request wins, and activations never overlap.

mod activation;
mod driver;
mod order;
mod status;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::{Arc, Weak};

use aalis_abi::{Contract, Handler, Manifest, method};
use parking_lot::Mutex;
use tokio::sync::Notify;

use self::activation::Running;
pub use self::status::{State, Status};
use crate::entry::Subject;
use crate::image::Image;
use crate::kernel::{Core, Kernel};
use crate::scope::Scope;
use crate::signal::wait_for;

/// One build of a plugin, from which activations are made.
pub trait Source: Send + Sync {
    fn manifest(&self) -> &Manifest;

    /// Makes the plugin's code ready for one activation. It may block.
    fn load(&self, instance: &str) -> Result<Loaded, String>;
}

pub struct Loaded {
    pub plugin: Handler,
    pub image: Arc<Image>,
    /// For an image of this activation's own: called when the kernel is done with it. It may block.
    pub close: Option<Box<dyn FnOnce() + Send + Sync>>,
}

/// What is wanted of an instance.
#[derive(Clone)]
pub struct Spec {
    pub id: Arc<str>,
    pub source: Arc<dyn Source>,
    /// JSON.
    pub config: Arc<str>,
    pub enabled: bool,
    /// Orders the activations that no dependency orders. Ties go by id.
    pub rank: usize,
}

impl Spec {
    fn runs_like(&self, other: &Self) -> bool {
        std::ptr::addr_eq(Arc::as_ptr(&self.source), Arc::as_ptr(&other.source))
            && self.config == other.config
    }

    fn check(&self) -> Result<(), Refusal> {
        let (id, Manifest { name, reusable, core, .. }) = (&self.id, self.source.manifest());
        let problem = match id
            .strip_prefix(name.as_str())
            .map(|rest| rest.strip_prefix(':').ok_or(rest))
        {
            _ if *core && !self.enabled => {
                format!("{id} is a core plugin, so it cannot be disabled")
            }
            Some(Err("")) => return Ok(()),
            Some(Ok(suffix)) if suffix.is_empty() || suffix.contains(['/', '#']) => {
                format!("{id:?} needs a suffix that is not empty and has no `/` or `#`")
            }
            Some(Ok(_)) if *reusable => return Ok(()),
            Some(Ok(_)) => format!("{id} has a suffix, but the plugin {name} is not `reusable`"),
            _ => format!("{id:?} cannot be an instance of {name}: use `{name}` or `{name}:suffix`"),
        };
        Err(Refusal(problem))
    }
}

/// Why a request was not taken.
#[derive(Debug)]
pub struct Refusal(String);

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}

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
    driving: bool,
    stopping: bool,
}

struct Instance {
    spec: Spec,
    unloaded: bool,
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
        instance.spec.enabled && !instance.unloaded && !self.stopping
    }

    fn put(&mut self, spec: Spec) {
        let mut instance = self.take(&spec.id).unwrap_or_else(|| Instance {
            spec: spec.clone(),
            unloaded: false,
            stale: true,
            state: State::Pending,
            error: None,
            generation: 0,
            running: None,
            last_good: None,
            listed: Default::default(),
        });
        instance.stale |= !instance.spec.runs_like(&spec) || instance.unloaded;
        (instance.spec, instance.unloaded) = (spec, false);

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

/// Requests. Each returns at once; [`Kernel::carried_out`] waits for the outcome.
impl Kernel {
    fn request<T>(
        &self,
        change: impl FnOnce(&mut Book) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        self.core.manager.request(&self.core, |book| {
            book.root = Arc::downgrade(&self.root);
            if book.stopping { Err(Refusal("the app has stopped".into())) } else { change(book) }
        })
    }

    /// Registers instances and unloads others, as one request. An id that is registered already
    /// is reloaded if its source or config differs. Returns the specs that it refused.
    pub fn update(&self, register: Vec<Spec>, unload: &[Arc<str>]) -> Vec<(Arc<str>, Refusal)> {
        let mut refused = Vec::new();
        let ids: Vec<_> = register.iter().map(|spec| spec.id.clone()).collect();
        let taken = self.request(|book| {
            for id in unload {
                _ = book.get(id).map(|instance| instance.unloaded = true);
            }
            for spec in register {
                match spec.check() {
                    Ok(()) => book.put(spec),
                    Err(refusal) => refused.push((spec.id, refusal)),
                }
            }
            Ok(())
        });
        match taken {
            Ok(()) => refused,
            Err(Refusal(why)) => ids.into_iter().map(|id| (id, Refusal(why.clone()))).collect(),
        }
    }

    /// What is wanted of an instance now.
    pub fn spec(&self, id: &str) -> Option<Spec> {
        let book = self.core.manager.book.lock();
        book.instances.get(id).filter(|instance| !instance.unloaded).map(|i| i.spec.clone())
    }

    pub fn unload(&self, id: &str) -> Result<(), Refusal> {
        self.request(|book| book.get(id).map(|instance| instance.unloaded = true))
    }

    /// Enabling also tries a failed instance again.
    pub fn set_enabled(&self, id: &str, enabled: bool) -> Result<(), Refusal> {
        self.request(|book| {
            let instance = book.get(id)?;
            Spec { enabled, ..instance.spec.clone() }.check()?;
            instance.spec.enabled = enabled;
            instance.stale |= matches!(instance.state, State::Error | State::Disposed);
            Ok(())
        })
    }

    /// Replaces the instance's activation with a new one.
    pub fn bounce(&self, id: &str) -> Result<(), Refusal> {
        self.request(|book| book.get(id).map(|instance| instance.stale = true))
    }

    /// Gives the instance a new config, as JSON.
    pub fn configure(&self, id: &str, config: &str) -> Result<(), Refusal> {
        self.request(|book| {
            let instance = book.get(id)?;
            instance.stale |= *instance.spec.config != *config;
            instance.spec.config = config.into();
            Ok(())
        })
    }

    /// Has each running library ask again which of its logs are wanted.
    pub async fn refresh_logs(&self) {
        let plugins: Vec<_> = {
            let book = self.core.manager.book.lock();
            let running = book.instances.values().filter_map(|instance| instance.running.as_ref());
            running.map(|running| running.plugin.clone()).collect()
        };
        for plugin in plugins {
            _ = plugin.invoke(method::REFRESH_LOGS, String::new(), Subject::None).await;
        }
    }
}
