//! The kernel's account of what still points into one library.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

use aalis_abi::HeldWaker;
use parking_lot::Mutex;
use slab::Slab;

use crate::entry::Entry;
use crate::signal::Latch;

/// The code of one loaded library, or of the program itself.
pub struct Image {
    holds: AtomicUsize,
    /// The library's wakers that others keep. `None` once they are cut off.
    wakers: Mutex<Option<Slab<HeldWaker>>>,
    stragglers: Mutex<Vec<Weak<Entry>>>,
    /// Set when its runtime stops, which ends the cleanups that were given up.
    pub(crate) stopped: Latch,
}

/// Keeps an image mapped.
pub(crate) struct Hold(Arc<Image>);

impl Image {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            holds: AtomicUsize::new(0),
            wakers: Mutex::new(Some(Slab::new())),
            stragglers: Mutex::default(),
            stopped: Latch::default(),
        })
    }

    /// Only code that the image is known to outlast may take a hold.
    pub(crate) fn hold(self: &Arc<Self>) -> Hold {
        self.holds.fetch_add(1, SeqCst);
        Hold(self.clone())
    }

    /// Why the kernel may still run the image's code, if it may.
    pub fn held_because(&self) -> Option<String> {
        if self.holds.load(SeqCst) == 0 {
            return None;
        }
        let stragglers: Vec<_> = self.stragglers.lock().iter().filter_map(Weak::upgrade).collect();
        Some(match stragglers.iter().find(|entry| entry.is_busy()) {
            Some(entry) => format!("its {entry} is still running"),
            None => "its code is still running".into(),
        })
    }

    /// Remembers work that disposal stopped waiting for, to name it in `held_because`.
    pub(crate) fn note_straggler(&self, entry: &Arc<Entry>) {
        let mut stragglers = self.stragglers.lock();
        stragglers.retain(|straggler| straggler.strong_count() > 0);
        stragglers.push(Arc::downgrade(entry));
    }

    /// Exchanges a waker whose code is in this image for one that is safe to keep for ever.
    pub fn adopt(self: &Arc<Self>, waker: HeldWaker) -> HeldWaker {
        let mut wakers = self.wakers.lock();
        let Some(wakers) = wakers.as_mut() else { return HeldWaker::new(|| ()) };
        let relay = Relay { image: self.clone(), key: wakers.insert(waker) };
        HeldWaker::new(move || relay.wake())
    }

    /// Drops the image's wakers, and makes those that others keep do nothing.
    pub fn cut_off_wakers(&self) {
        let wakers = self.wakers.lock().take();
        drop(wakers);
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.holds.fetch_sub(1, SeqCst);
    }
}

struct Relay {
    image: Arc<Image>,
    key: usize,
}

impl Relay {
    /// Gets the waker with a hold, which drops after it, so that it can be used without the lock.
    fn get(
        &self,
        get: impl FnOnce(&mut Slab<HeldWaker>) -> HeldWaker,
    ) -> Option<(HeldWaker, Hold)> {
        self.image.wakers.lock().as_mut().map(|wakers| (get(wakers), self.image.hold()))
    }

    fn wake(&self) {
        if let Some(held) = self.get(|wakers| wakers[self.key].clone()) {
            held.0.wake();
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.get(|wakers| wakers.remove(self.key));
    }
}
