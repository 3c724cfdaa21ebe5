//! A channel holds all that is registered under one name, in order.
//!
//! Writers take its lock. Callers follow its links instead, checking its version as they go.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::ptr;
use std::sync::Arc;

use aalis_abi::Kind;
use parking_lot::{Mutex, MutexGuard};

use crate::directory::Directory;
use crate::duty::Duty;
use crate::entry::Entry;
use crate::guard::{Link, Version};

/// Seats are this far apart, so that a successor with more registrations fits in the same place.
pub const SEAT_SPACING: u64 = 1 << 16;

pub struct Channel {
    pub version: Version,
    /// The first member or, of a service, the winner.
    pub first: Link<Entry>,
    pub kind: Kind,
    pub name: String,
    /// Providers of incompatible contract versions sit in different channels.
    pub series: String,
    listed_in: Option<&'static Directory>,
    members: Mutex<Members>,
}

#[derive(Default)]
pub struct Members {
    pub seats: BTreeMap<u64, Arc<Entry>>,
    /// The seat of each contribution.
    pub keys: HashMap<String, u64>,
    pub winner: Option<Arc<Entry>>,
    preferred: Option<String>,
    pub watchers: BTreeMap<u64, Arc<Entry>>,
    /// Whether a sticky event has fired.
    pub fired: bool,
}

/// A channel, locked for a change.
pub struct Locked<'a> {
    channel: &'a Channel,
    pub members: MutexGuard<'a, Members>,
}

impl Channel {
    pub fn new(
        kind: Kind,
        name: &str,
        series: &str,
        listed_in: Option<&'static Directory>,
    ) -> Self {
        Self {
            version: Version::default(),
            first: Link::default(),
            kind,
            name: name.into(),
            series: series.into(),
            listed_in,
            members: Mutex::default(),
        }
    }

    pub fn lock(&self) -> Locked<'_> {
        Locked { channel: self, members: self.members.lock() }
    }

    pub fn winner(&self) -> Option<Arc<Entry>> {
        self.members.lock().winner.clone()
    }

    /// The first member with a seat in the range, and the version under which it is good.
    pub fn locate(&self, seats: RangeInclusive<u64>) -> (*const Entry, u64) {
        let members = self.members.lock();
        let first = members.seats.range(seats.start()..).next();
        let first = first.filter(|(seat, _)| seats.contains(seat));
        (first.map_or(ptr::null(), |(_, entry)| Arc::as_ptr(entry)), self.version.get())
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        if let Some(directory) = self.listed_in {
            directory.unlist(self);
        }
    }
}

/// The highest seat that exists while the channel has this version.
#[inline(always)]
pub fn last_seat(version: u64) -> u64 {
    version * SEAT_SPACING + (SEAT_SPACING - 1)
}

impl Locked<'_> {
    /// A seat behind every other, which runs already under way do not reach.
    pub fn new_seat(&self) -> u64 {
        last_seat(self.channel.version.get()) + 1
    }

    /// Seats `entry`. Whoever had the seat is returned, and must be retired.
    #[must_use]
    pub fn insert(&mut self, entry: &Arc<Entry>) -> Option<Arc<Entry>> {
        let displaced = self.members.seats.insert(entry.seat, entry.clone());
        if let Duty::Contribution { key, .. } = &entry.duty {
            self.members.keys.insert(key.clone(), entry.seat);
        }
        if self.channel.kind != Kind::Service {
            entry.next.set(self.behind(entry.seat));
            self.link_before(entry.seat).set(Arc::as_ptr(entry));
        } else if displaced.is_some() {
            self.elect();
        } else if self.members.winner.as_ref().is_none_or(|w| self.rank(entry) < self.rank(w)) {
            self.crown(Some(entry.clone()));
        }
        self.channel.version.advance();
        displaced
    }

    /// Unseats `entry`, and returns whether it still had its seat.
    pub fn remove(&mut self, entry: &Arc<Entry>) -> bool {
        if !self.members.seats.get(&entry.seat).is_some_and(|seated| Arc::ptr_eq(seated, entry)) {
            return false;
        }
        self.members.seats.remove(&entry.seat);
        if let Duty::Contribution { key, .. } = &entry.duty {
            self.members.keys.remove(key);
        }
        if self.channel.kind != Kind::Service {
            self.link_before(entry.seat).set(self.behind(entry.seat));
        } else if self.is_winner(entry) {
            self.elect();
        }
        self.channel.version.advance();
        true
    }

    pub fn is_winner(&self, entry: &Arc<Entry>) -> bool {
        self.members.winner.as_ref().is_some_and(|winner| Arc::ptr_eq(winner, entry))
    }

    pub fn prefer(&mut self, id: Option<&str>) {
        self.members.preferred = id.map(Into::into);
        self.elect();
    }

    /// Lower is better: the preferred entry, the preferred instance's entries, priority, age.
    pub fn rank(&self, entry: &Entry) -> (u8, i64, u64) {
        let provider = entry.duty.provider();
        let id = provider.map_or("", |provider| provider.identity.id.as_str());
        let preference = match self.members.preferred.as_ref().and_then(|p| id.strip_prefix(p)) {
            Some("") => 0,
            Some(rest) if rest.starts_with('/') => 1,
            _ => 2,
        };
        (preference, provider.map_or(0, |provider| -i64::from(provider.priority)), entry.seat)
    }

    fn elect(&mut self) {
        self.crown(self.members.seats.values().min_by_key(|entry| self.rank(entry)).cloned());
    }

    fn crown(&mut self, winner: Option<Arc<Entry>>) {
        self.channel.first.set(winner.as_ref().map_or(ptr::null(), Arc::as_ptr));
        self.members.winner = winner;
    }

    fn behind(&self, seat: u64) -> *const Entry {
        self.members.seats.range(seat + 1..).next().map_or(ptr::null(), |(_, e)| Arc::as_ptr(e))
    }

    fn link_before(&self, seat: u64) -> &Link<Entry> {
        self.members.seats.range(..seat).next_back().map_or(&self.channel.first, |(_, e)| &e.next)
    }
}
