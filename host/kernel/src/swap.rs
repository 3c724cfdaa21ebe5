//! Replacing an instance without losing a call.
//!
//! The old activation's entries are first *held*: callers wait, and only work that the swap itself
//! awaits gets in. Once they are drained, they stay in their channels as *vacant* seats. The
//! successor's entries *arrive* in those seats, and all open together when the swap ends.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use aalis_abi::{Fault, FaultKind, Kind, Outcome};
use parking_lot::{Mutex, MutexGuard};
use tracing::error;

use crate::channel::{Channel, SEAT_SPACING};
use crate::duty::Duty;
use crate::entry::{Closed, Entry};
use crate::executor::{until, within};
use crate::guard::{self, Access};
use crate::kernel::Core;
use crate::scope::Scope;
use crate::signal::{Latch, Tally, Ticket};
use crate::teardown::drain;
use crate::{events, lineage};

/// How many emits the swap's own work may leave for the successor.
const MAX_DEFERRED: usize = 65_536;

/// How long a call that has just entered a hub gets to find the old entries. The swap cannot wait for
/// its end, since it may in turn be waiting for the swap.
const HUB_GRACE: Option<Duration> = Some(Duration::from_secs(1));

pub struct Swap {
    core: Arc<Core>,
    instance: Arc<str>,
    state: Mutex<State>,
    arrived: Latch,
    /// Sticky replays and `when_service` callbacks that the swap waits for.
    followers: Arc<Tally>,
    failed: Latch,
    ended: Latch,
}

#[derive(Default)]
struct State {
    over: bool,
    /// The old activation's providers, to tell the net change.
    provided: Vec<Arc<Entry>>,
    /// Others' providers that hold the instance's entries.
    hubs: Vec<Arc<Entry>>,
    vacated: Vec<Arc<Entry>>,
    /// By the channel's address.
    places: HashMap<usize, Place>,
    arrivals: Vec<Arc<Entry>>,
    deferred: Vec<(Arc<Entry>, String)>,
    /// Other instances' watchers that are following the successor, by token.
    watchers: HashSet<u64>,
}

/// The instance's place in one channel.
#[derive(Default)]
struct Place {
    vacant: VecDeque<Arc<Entry>>,
    last_seat: u64,
}

fn address(entry: &Entry) -> Option<usize> {
    entry.duty.channel().map(|channel| Arc::as_ptr(channel).addr())
}

impl Swap {
    pub fn begin(old: &Scope) -> Arc<Self> {
        let mut provided = old.all_entries();
        provided.retain(|entry| entry.duty.provider().is_some() && !entry.gate.is_closed());
        let swap = Arc::new(Self {
            core: old.core.clone(),
            instance: old.activation.instance.clone(),
            state: Mutex::new(State { provided, ..State::default() }),
            arrived: Latch::default(),
            followers: Arc::default(),
            failed: Latch::default(),
            ended: Latch::default(),
        });
        *old.core.swap.lock() = Some(swap.clone());
        swap
    }

    /// Holds new calls to `old`, and gives the running ones until the limit to finish.
    pub async fn drain(&self, old: &Scope, limit: Option<Duration>) {
        old.begin_closing();
        let (start, mut seen) = (Instant::now(), HashSet::new());
        // Callbacks are held last: a running call may be waiting for another thread to call one.
        // Each kind gets a second pass, for the streams that its calls have opened meanwhile.
        for callbacks_too in [false, false, true, true] {
            let mut entries = old.all_entries();
            entries.retain(|entry| match entry.duty {
                Duty::Stream(_) => true,
                Duty::Callback(_) => callbacks_too,
                ref duty => duty.is_primitive(),
            });
            entries.retain(|entry| seen.insert(entry.token));
            let held = entries.iter().filter(|entry| !matches!(entry.duty, Duty::Stream(_)));
            if held.filter(|entry| entry.gate.change(Access::Open, Access::Held)).count() > 0 {
                guard::synchronize();
            }
            drain(&entries, limit.map(|limit| limit.saturating_sub(start.elapsed()))).await;
        }
        // Only now, or one slow call would hold up all that a hub has from other plugins.
        self.hold_hubs(old).await;
    }

    async fn hold_hubs(&self, old: &Scope) {
        old.all_entries().iter().for_each(|entry| self.hold_hub(entry));
        let hubs = self.state.lock().hubs.clone();
        if !hubs.is_empty() {
            guard::synchronize();
            let is_entered = |hub: &Arc<Entry>| guard::published().contains(&Arc::as_ptr(hub));
            within(HUB_GRACE, until(|| !hubs.iter().any(is_entered))).await;
        }
    }

    fn hold_hub(&self, watcher: &Entry) {
        if let Duty::Watcher(watch) = &watcher.duty
            && let Some(hub) = watch.channel.winner().filter(|_| watch.is_hub_client)
            && hub.scope.activation.instance != self.instance
            && hub.gate.change(Access::Open, Access::Held)
        {
            self.state.lock().hubs.push(hub);
        }
    }

    /// Closes an entry but keeps its seat. Returns whether it did.
    pub fn vacate(&self, entry: &Arc<Entry>) -> bool {
        let mut state = self.state.lock();
        // A sticky event reaches the successor by a replay instead.
        if self.arrived.is_set()
            || entry.gate.is_closed()
            || entry.duty.channel().is_some_and(|c| events::is_sticky(c))
        {
            return entry.gate.get() == Access::Vacant;
        }
        entry.gate.close(Access::Vacant);
        state.vacated.push(entry.clone());
        let place = state.places.entry(address(entry).unwrap_or_default()).or_default();
        place.last_seat = place.last_seat.max(entry.seat);
        let index = place.vacant.partition_point(|vacant| vacant.seat < entry.seat);
        place.vacant.insert(index, entry.clone());
        true
    }

    /// Lets a registration join the swap, if it is the successor's and the swap is not over.
    pub fn arrival(&self, scope: &Scope) -> Option<Arrival<'_>> {
        let state = self.state.lock();
        let access = if self.arrived.is_set() { Access::Held } else { Access::Arriving };
        (!state.over && !scope.activation.is_closing()).then_some(Arrival { state, access })
    }

    /// Waits until `entry` can be called by the swap's own work, or never can.
    pub async fn await_arrival(&self, entry: &Entry) {
        tokio::select! {
            () = self.arrived.wait() => {}
            () = entry.scope.disposing.wait() => {}
        }
    }

    /// Ends the swap, with the successor if there is one.
    pub async fn end(&self, successor: Option<&Arc<Scope>>) {
        let (arrivals, vacated, deferred) = {
            let mut state = self.state.lock();
            self.arrived.set();
            state.arrivals.retain(|entry| entry.gate.change(Access::Arriving, Access::Held));
            let deferred = std::mem::take(&mut state.deferred);
            (state.arrivals.clone(), std::mem::take(&mut state.vacated), deferred)
        };
        if successor.is_none() {
            self.failed.set();
        }
        vacated.iter().for_each(|entry| entry.unseat());
        drop(Closed::new(vacated));
        self.reconsider(&arrivals);

        let limit = self.core.options().start_timeout;
        for (listener, json) in deferred {
            self.core.tell(&listener, json.into(), successor.cloned(), limit).await;
        }
        within(limit, self.followers.zero()).await;
        self.open();
    }

    fn open(&self) {
        let state =
            std::mem::replace(&mut *self.state.lock(), State { over: true, ..State::default() });
        let State { provided, hubs, arrivals, .. } = state;
        for entry in arrivals.iter().chain(&hubs) {
            entry.gate.change(Access::Held, Access::Open);
        }
        *self.core.swap.lock() = None;
        self.ended.set();

        let is_provider = |entry: &&Arc<Entry>| entry.duty.provider().is_some();
        let arrived = arrivals.iter().filter(is_provider).filter(|entry| !entry.gate.is_closed());
        let arrived: Vec<_> = arrived.cloned().collect();
        for (these, those, registered) in
            [(&provided, &arrived, false), (&arrived, &provided, true)]
        {
            let seats: HashSet<_> =
                those.iter().map(|entry| (address(entry), entry.seat)).collect();
            let net = these.iter().filter(|entry| !seats.contains(&(address(entry), entry.seat)));
            for channel in net.filter_map(|entry| entry.duty.channel()) {
                self.core.announce_provider(channel, registered);
            }
        }
    }

    fn reconsider(&self, arrivals: &[Arc<Entry>]) {
        for provider in arrivals.iter().filter_map(|entry| entry.duty.provider()) {
            self.core.reconsider(&provider.channel);
        }
    }

    /// Whether the swap may be waiting for the current code.
    fn awaits(&self, caller: Option<&Scope>) -> bool {
        caller.is_some_and(|caller| caller.activation.instance == self.instance)
            || lineage::stems_from(|entry| {
                entry.scope.activation.instance == self.instance
                    || self.state.lock().watchers.contains(&entry.token)
            })
    }
}

/// One registration of the successor, with the swap locked.
pub struct Arrival<'a> {
    state: MutexGuard<'a, State>,
    access: Access,
}

impl Arrival<'_> {
    pub fn access(&self) -> Access {
        self.access
    }

    /// The seat of its predecessor or, failing that, one right behind the instance's last.
    pub fn inherit(&mut self, duty: &Duty) -> Option<u64> {
        let channel: &Arc<Channel> = duty.channel().filter(|c| c.kind != Kind::Point)?;
        let place = self.state.places.get_mut(&Arc::as_ptr(channel).addr())?;
        let id = |duty: &Duty| duty.provider().map(|provider| provider.identity.id);
        if let Some(index) = place.vacant.iter().position(|vacant| id(&vacant.duty) == id(duty)) {
            return place.vacant.remove(index).map(|vacant| vacant.seat);
        }
        place.last_seat = Some(place.last_seat + 1).filter(|seat| seat % SEAT_SPACING != 0)?;
        Some(place.last_seat)
    }

    pub fn add(&mut self, entry: &Arc<Entry>) {
        self.state.arrivals.push(entry.clone());
    }
}

impl Scope {
    /// The swap of this scope's instance, if one is under way.
    pub fn swap(&self) -> Option<Arc<Swap>> {
        self.core.swap.lock().clone().filter(|swap| swap.instance == self.activation.instance)
    }
}

impl Core {
    /// Has the current swap wait for a job of `entry`, if that is one of its consequences.
    pub fn follow_swap(&self, entry: &Entry) -> Option<Ticket> {
        let swap = self.swap.lock().clone()?;
        let is_own = entry.scope.activation.instance == swap.instance;
        if !is_own {
            let is_watcher = matches!(entry.duty, Duty::Watcher(_));
            swap.arrived.is_set().then_some(()).filter(|()| is_watcher)?;
            swap.state.lock().watchers.insert(entry.token);
        }
        Some(swap.followers.ticket())
    }
}

/// What a caller does at an entry that is not open.
pub enum Admission {
    Enter,
    Skip,
    Wait,
    Reloading,
}

#[cold]
pub fn admit(entry: &Entry, caller: Option<&Scope>) -> Admission {
    let awaited = || {
        let swap = entry.scope.core.swap.lock().clone();
        swap.is_some_and(|swap| swap.awaits(caller))
    };
    match entry.gate.get() {
        Access::Open => Admission::Enter,
        Access::Gone => Admission::Skip,
        Access::Held if awaited() => Admission::Enter,
        Access::Arriving | Access::Vacant if awaited() => Admission::Reloading,
        _ => Admission::Wait,
    }
}

/// Waits for the swap that is holding `entry`.
pub async fn wait(entry: &Entry) -> Outcome {
    let Some(swap) = entry.scope.core.swap.lock().clone() else { return Ok(()) };
    let (instance, options) = (&swap.instance, swap.core.options());
    let is_own = entry.scope.activation.instance == *instance;
    if matches!(entry.gate.get(), Access::Open | Access::Gone) && !(is_own && swap.failed.is_set())
    {
        return Ok(());
    }
    // Long enough to drain, to apply and to roll back.
    let limit = options.drain_timeout.zip(options.start_timeout);
    let limit =
        limit.map(|(drain, start)| drain + 2 * start + options.dispose_timeout.unwrap_or_default());
    match within(limit, swap.ended.wait()).await {
        None => {
            Err(Fault::new(FaultKind::Reloading, format!("{instance} took too long to reload")))
        }
        Some(()) if is_own && swap.failed.is_set() => {
            Err(Fault::new(FaultKind::Gone, format!("{instance} failed to reload")))
        }
        Some(()) => Ok(()),
    }
}

pub fn reloading(entry: &Entry) -> Fault {
    let message = format!("{} is reloading, and its {entry} is not there yet", entry.scope);
    Fault::new(FaultKind::Reloading, message)
}

/// Queues an emit for the listener's successor. Returns `false` if that has arrived meanwhile.
pub fn defer(listener: &Arc<Entry>, json: Result<String, Fault>) -> bool {
    let Some(swap) = listener.scope.swap() else { return false };
    let mut state = swap.state.lock();
    let is_event = listener.duty.channel().is_some_and(|channel| channel.kind == Kind::Event);
    let refusal = match json {
        _ if swap.arrived.is_set() => return false,
        Ok(_) if !is_event => return true,
        Ok(json) if state.deferred.len() < MAX_DEFERRED => {
            state.deferred.push((listener.clone(), json));
            return true;
        }
        Ok(_) => format!("{MAX_DEFERRED} events are queued already"),
        Err(fault) => fault.to_string(),
    };
    error!(instance = %listener.scope, "an event for the next {listener} is lost: {refusal}");
    true
}
