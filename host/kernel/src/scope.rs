//! A scope is the kernel's side of a context: a place in a tree, and the entries that it owns.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use aalis_abi::{Fault, Outcome, method};
use parking_lot::Mutex;

use crate::entry::{Entry, Subject};
use crate::executor::within;
use crate::image::Image;
use crate::kernel::Core;
use crate::signal::{Latch, Tally, Ticket};

const MAX_FORK_DEPTH: usize = 64;

/// What the scopes of one run of one instance share.
pub struct Activation {
    pub instance: Arc<str>,
    pub image: Arc<Image>,
    closing: AtomicBool,
    /// State from the previous activation, and for the next, as JSON.
    pub inherited: Mutex<Option<String>>,
    pub handed_over: Mutex<Option<String>>,
}

impl Activation {
    pub fn new(instance: Arc<str>, image: Arc<Image>) -> Arc<Self> {
        let (inherited, handed_over) = Default::default();
        Arc::new(Self { instance, image, closing: false.into(), inherited, handed_over })
    }

    /// Whether the kernel has begun to end it, and so waits for its calls.
    pub fn is_closing(&self) -> bool {
        self.closing.load(SeqCst)
    }
}

pub struct Scope {
    pub core: Arc<Core>,
    pub activation: Arc<Activation>,
    pub parent: Option<Arc<Scope>>,
    pub id: Arc<str>,
    pub config: Arc<str>,
    pub state: Mutex<State>,
    pub disposing: Latch,
    pub disposed: Latch,
    /// Its `apply`, while that runs.
    pub applying: Arc<Tally>,
    /// Cleanups that were started and not awaited. Disposal ends after them.
    pub background: Arc<Tally>,
}

#[derive(Default)]
pub struct State {
    pub phase: Phase,
    /// The item timeout of its disposal, once that has begun.
    pub limit: Option<Duration>,
    /// By token. An entry stays until its code is dropped.
    pub entries: BTreeMap<u64, Arc<Entry>>,
    pub children: BTreeMap<u64, Arc<Scope>>,
    /// Its key among its parent's children, once it is live.
    place: Option<u64>,
    module: Option<(String, usize)>,
    pub apply: Option<Arc<Entry>>,
    pub apply_failed: bool,
    /// How many were ever registered, to number those without a label.
    pub cleanups: usize,
    /// Listeners that a sticky event has yet to reach, or is reaching.
    pub replays: Vec<Arc<Entry>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    #[default]
    Live,
    /// It refuses registrations, but still collects cleanups.
    Disposing,
    /// A new cleanup runs at once.
    Withdrawn,
    /// A new task or callback does nothing.
    Ended,
}

/// Which context ids are in use.
#[derive(Default)]
pub struct Ids {
    live: HashMap<Arc<str>, usize>,
    /// For each `parent#name`, how many numbers were given out, and which are free again.
    modules: HashMap<String, (usize, BTreeSet<usize>)>,
    places: u64,
}

impl Scope {
    pub fn new(
        core: &Arc<Core>,
        activation: Arc<Activation>,
        parent: Option<Arc<Self>>,
        id: Arc<str>,
        config: Arc<str>,
    ) -> Arc<Self> {
        Arc::new(Self {
            core: core.clone(),
            activation,
            parent,
            id,
            config,
            state: Mutex::default(),
            disposing: Latch::default(),
            disposed: Latch::default(),
            applying: Arc::default(),
            background: Arc::default(),
        })
    }

    pub fn raw(self: &Arc<Self>) -> aalis_abi::Scope {
        aalis_abi::Scope(Arc::as_ptr(self).cast())
    }

    /// Joins its parent and takes its id.
    pub fn go_live(self: &Arc<Self>) -> Result<(), String> {
        let mut parent = self.parent.as_ref().map(|parent| (parent, parent.state.lock()));
        if let Some((parent, state)) = &parent
            && state.phase != Phase::Live
        {
            return Err(format!("context {parent} is disposed, so it cannot be forked"));
        }
        let place = {
            let mut ids = self.core.ids.lock();
            *ids.live.entry(self.id.clone()).or_default() += 1;
            ids.places += 1;
            ids.places
        };
        self.state.lock().place = Some(place);
        if let Some((_, state)) = &mut parent {
            state.children.insert(place, self.clone());
        }
        Ok(())
    }

    pub fn fork(self: &Arc<Self>, id: &str, config: Option<&str>) -> Result<Arc<Self>, String> {
        if self.ancestry().count() > MAX_FORK_DEPTH {
            return Err(format!("contexts are nested more than {MAX_FORK_DEPTH} deep"));
        }
        let config = config.map_or_else(|| self.config.clone(), Into::into);
        let child =
            Self::new(&self.core, self.activation.clone(), Some(self.clone()), id.into(), config);
        child.go_live().map(|()| child)
    }

    /// Forks as `parent#name`, or with the lowest free `~number`.
    pub fn fork_module(self: &Arc<Self>, name: &str, config: &str) -> Result<Arc<Self>, String> {
        let base = format!("{}#{name}", self.id);
        let number = {
            let mut ids = self.core.ids.lock();
            let (given, free) = ids.modules.entry(base.clone()).or_default();
            free.pop_first().unwrap_or_else(|| {
                *given += 1;
                *given
            })
        };
        let id = if number == 1 { base.clone() } else { format!("{base}~{number}") };
        let forked = self.fork(&id, Some(config));
        match &forked {
            Ok(child) => child.state.lock().module = Some((base, number)),
            Err(_) => self.core.ids.lock().free_module(&base, number),
        }
        forked
    }

    /// Gives up its id. Returns whether no other live context has it.
    pub fn leave_id(&self) -> bool {
        let was_live = self.state.lock().place.is_some();
        let mut ids = self.core.ids.lock();
        let Some(count) = ids.live.get_mut(&self.id).filter(|_| was_live) else { return false };
        *count -= 1;
        *count == 0 && ids.live.remove(&self.id).is_some()
    }

    pub fn free_module_name(&self) {
        let module = self.state.lock().module.take();
        if let Some((base, number)) = module {
            self.core.ids.lock().free_module(&base, number);
        }
    }

    pub fn leave_parent(&self) {
        let place = self.state.lock().place;
        if let Some((parent, place)) = self.parent.as_ref().zip(place) {
            parent.state.lock().children.remove(&place);
        }
    }

    /// Itself, then its ancestors.
    pub fn ancestry(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |scope| scope.parent.as_deref())
    }

    /// Its entries and those of its descendants.
    pub fn all_entries(&self) -> Vec<Arc<Entry>> {
        let state = self.state.lock();
        let below = state.children.values().flat_map(|child| child.all_entries());
        state.entries.values().cloned().chain(below).collect()
    }

    pub fn forget(&self, entry: &Entry) {
        self.state.lock().entries.remove(&entry.token);
    }

    /// Tells callers of `idle` inside this activation that the kernel now waits for them.
    pub fn begin_closing(&self) {
        self.activation.closing.store(true, SeqCst);
        self.core.settling.changed.notify_waiters();
    }

    /// Runs a plugin's `apply` here, within the start timeout, whether or not this is awaited.
    pub fn apply(self: &Arc<Self>, plugin: Arc<Entry>) -> impl Future<Output = Outcome> + use<> {
        let (scope, ticket) = (self.clone(), self.applying.ticket());
        self.state.lock().apply = Some(plugin.clone());
        let subject = Subject::Scope(self.clone());
        let job = self.core.spawn(plugin.clone().invoke(method::APPLY, String::new(), subject));
        self.core.spawn(async move {
            let _ticket: Ticket = ticket;
            let limit = scope.core.options().start_timeout;
            let outcome = within(limit, job).await.unwrap_or_else(|| {
                scope.give_up(&plugin);
                plugin.cancel();
                let ms = limit.unwrap_or_default().as_millis();
                Err(Fault::failed(format!(
                    "apply did not finish within {ms} ms (start_timeout_ms)"
                )))
            });
            let mut state = scope.state.lock();
            (state.apply, state.apply_failed) = (None, outcome.is_err());
            outcome
        })
    }

    /// Whether it is being disposed, or is about to be because an `apply` around it has failed.
    pub fn is_doomed(&self) -> bool {
        self.ancestry().any(|scope| scope.disposing.is_set() || scope.state.lock().apply_failed)
    }

    /// Notes that the kernel no longer waits for `entry`, which may keep the library mapped.
    pub fn give_up(&self, entry: &Arc<Entry>) {
        self.activation.image.note_straggler(entry);
    }
}

impl Ids {
    pub fn is_live(&self, id: &str) -> bool {
        self.live.contains_key(id)
    }

    fn free_module(&mut self, base: &str, number: usize) {
        let (given, free) = self.modules.get_mut(base).expect("the number was given out");
        free.insert(number);
        if free.len() == *given {
            self.modules.remove(base);
        }
    }
}

/// Names the instance, and the context too where that says more.
impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let instance = &*self.activation.instance;
        match self.id.strip_prefix(instance) {
            Some(rest) if rest.is_empty() || rest.starts_with('#') => f.write_str(&self.id),
            _ => write!(f, "{instance} ({})", self.id),
        }
    }
}
