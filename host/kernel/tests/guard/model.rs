//! The steps that `dispatch`, `channel`, `entry` and `stack` take with the guard, in their order.

use std::cell::Cell;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use loom::sync::Mutex;

use crate::hazard::{Access, Gate, Hazard, Link, Version, synchronize};

/// What each member does when it is called.
#[derive(Clone, Copy, PartialEq)]
pub enum Calls {
    Return,
    /// Leaves its hazard for `waiting`, and is polled again.
    Wait,
    /// Calls the next member from inside, as middleware does.
    Nest,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Unload {
    Remove,
    /// A successor takes its seat, and it is then removed.
    Replace,
    /// Its code is dropped while it keeps its seat.
    Vacate,
    /// A swap holds it, and starts its cleanups once it is quiet.
    Hold,
}

/// A step to leave out or to misplace, to show that the model would notice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    NoCallerFence,
    NoUnloaderFence,
    NoVersionCheck,
    NoGateCheck,
    HazardClearedBeforeWaiting,
    WaitingReadBeforeHazards,
    OnlyOuterLevelRead,
}

// Loom runs all of a model's threads on the test's own.
thread_local!(pub static FLAW: Cell<Option<Flaw>> = const { Cell::new(None) });

impl Flaw {
    pub fn is_in(self) -> bool {
        FLAW.get() == Some(self)
    }
}

/// Memory that can be dropped. Loom fails any use that is not ordered before the drop.
struct Memory(loom::cell::Cell<bool>);

impl Memory {
    fn touch(&self) {
        assert!(self.0.get(), "it was used after it was dropped");
    }

    fn free(&self) {
        self.0.set(false);
    }
}

struct Entry {
    seat: usize,
    gate: Gate,
    next: Link<Entry>,
    waiting: Mutex<usize>,
    itself: Memory,
    code: Memory,
}

impl Entry {
    fn count_waiting(&self, change: isize) -> usize {
        let mut waiting = self.waiting.lock().unwrap();
        *waiting = waiting.wrapping_add_signed(change);
        *waiting
    }
}

pub struct Channel {
    version: Version,
    first: Link<Entry>,
    seats: Mutex<[Option<usize>; 2]>,
    /// Two members, and then a successor for each.
    entries: [Entry; 4],
    /// The caller's stack.
    levels: [Hazard<Entry>; 2],
}

struct Cursor {
    next: *const Entry,
    from: usize,
    version: u64,
    /// By seat.
    called: [usize; 2],
}

impl Channel {
    #[expect(clippy::arc_with_non_send_sync, reason = "loom's threads are not real ones")]
    pub fn with_two_members() -> Arc<Self> {
        let memory = || Memory(loom::cell::Cell::new(true));
        let entries = std::array::from_fn(|index| Entry {
            seat: index % 2,
            gate: Gate::new(Access::Open),
            next: Link::default(),
            waiting: Mutex::new(0),
            itself: memory(),
            code: memory(),
        });
        let (version, first, seats, levels) = Default::default();
        let channel = Arc::new(Self { version, first, seats, entries, levels });
        (0..2).for_each(|seat| channel.seat(seat, Some(seat)));
        channel
    }

    fn first_of(&self, seats: &[Option<usize>]) -> *const Entry {
        seats.iter().flatten().next().map_or(ptr::null(), |index| &self.entries[*index])
    }

    /// `Locked::insert` and `Locked::remove`.
    fn seat(&self, seat: usize, index: Option<usize>) {
        let mut seats = self.seats.lock().unwrap();
        seats[seat] = index;
        if let Some(index) = index {
            self.entries[index].next.set(self.first_of(&seats[seat + 1..]));
        }
        let before = seats[..seat].iter().flatten().next_back();
        let link = before.map_or(&self.first, |index| &self.entries[*index].next);
        link.set(self.first_of(&seats[seat..]));
        self.version.advance();
    }

    fn locate(&self, cursor: &mut Cursor) {
        let seats = self.seats.lock().unwrap();
        (cursor.next, cursor.version) = (self.first_of(&seats[cursor.from..]), self.version.get());
    }

    /// Returns how often each seat was called.
    pub fn emit(&self, calls: Calls) -> [usize; 2] {
        let version = self.version.get();
        let mut cursor = Cursor { next: self.first.get(), from: 0, version, called: [0; 2] };
        self.sweep(&mut cursor, calls, 0);
        cursor.called
    }

    /// `Cursor::peek` and `Cursor::visit`.
    fn sweep(&self, cursor: &mut Cursor, calls: Calls, depth: usize) {
        while let Some(entry) = self.entries.iter().find(|entry| ptr::eq(*entry, cursor.next)) {
            self.levels[depth].publish(entry);
            if self.version.get() == cursor.version || Flaw::NoVersionCheck.is_in() {
                entry.itself.touch();
                match if Flaw::NoGateCheck.is_in() { Access::Open } else { entry.gate.get() } {
                    Access::Open => {
                        (cursor.from, cursor.next) = (entry.seat + 1, entry.next.get());
                        self.call(entry, cursor, calls, depth);
                        continue;
                    }
                    Access::Gone => {}
                    // The real caller waits for the swap, with no hazard.
                    _ => cursor.from = entry.seat + 1,
                }
            }
            self.levels[depth].clear();
            self.locate(cursor);
        }
    }

    /// `Entry::start` and `Running`.
    fn call(&self, entry: &Entry, cursor: &mut Cursor, calls: Calls, depth: usize) {
        cursor.called[entry.seat] += 1;
        entry.code.touch();
        match calls {
            Calls::Return => {}
            Calls::Nest => {
                self.sweep(cursor, calls, depth + 1);
                entry.code.touch();
            }
            Calls::Wait => {
                if Flaw::HazardClearedBeforeWaiting.is_in() {
                    self.levels[depth].clear();
                }
                entry.count_waiting(1);
                self.levels[depth].clear();
                // A waiting call may be dropped, which runs its code under no hazard.
                entry.code.touch();
                entry.count_waiting(-1);
                return;
            }
        }
        self.levels[depth].clear();
    }

    /// `Entry::unseat`, `Swap::vacate` or `Swap::drain`, and then the fence of `Closed::new`.
    pub fn close(&self, victim: usize, unload: Unload) {
        let gate = &self.entries[victim].gate;
        match unload {
            Unload::Remove | Unload::Replace => {
                self.seat(victim, (unload == Unload::Replace).then_some(victim + 2));
                gate.close(Access::Gone);
            }
            Unload::Vacate => gate.close(Access::Vacant),
            Unload::Hold => assert!(gate.change(Access::Open, Access::Held)),
        }
        match FLAW.get() {
            Some(Flaw::NoUnloaderFence) => {}
            // That flaw empties each fence in the file, and this one must stay.
            Some(Flaw::NoCallerFence) => loom::sync::atomic::fence(SeqCst),
            _ => synchronize(),
        }
    }

    /// `published` and `Closed::release_quiet`. Returns whether no call was inside.
    pub fn release(&self, victim: usize, unload: Unload) -> bool {
        let entry = &self.entries[victim];
        let depth = if Flaw::OnlyOuterLevelRead.is_in() { 1 } else { self.levels.len() };
        let is_published = || {
            let hazards = self.levels[..depth].iter().map(Hazard::get);
            hazards.take_while(|hazard| !hazard.is_null()).any(|hazard| ptr::eq(hazard, entry))
        };
        let is_waiting = || entry.count_waiting(0) > 0;
        let checks: [&dyn Fn() -> bool; 2] = match Flaw::WaitingReadBeforeHazards.is_in() {
            true => [&is_waiting, &is_published],
            false => [&is_published, &is_waiting],
        };
        if checks.iter().any(|is_busy| is_busy()) {
            return false;
        }
        entry.code.free();
        if matches!(unload, Unload::Remove | Unload::Replace) {
            entry.itself.free();
        }
        true
    }
}
