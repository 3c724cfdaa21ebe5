//! Wakers. When A awaits B, B's timer keeps a waker whose code is in A, and may keep it after A
//! is unloaded. So a waker is only lent for one poll, and a callee that clones it gets one that
//! the host owns and can cut off.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};
use std::task::{RawWaker, RawWakerVTable, Waker};

use abi_stable::StableAbi;

use crate::{Table, contain};

/// A poller's waker, valid during that poll.
#[repr(C)]
#[derive(StableAbi)]
pub struct LentWaker {
    state: *const c_void,
    /// Returns a waker whose code is in the host.
    keep: unsafe extern "C" fn(*const c_void) -> HeldWaker,
}

/// A counted reference to a waker.
#[repr(transparent)]
#[derive(StableAbi)]
pub struct HeldWaker(NonNull<Header>);

#[repr(C)]
#[derive(StableAbi)]
pub struct Header {
    retain: unsafe extern "C" fn(*const c_void),
    wake: unsafe extern "C" fn(*const c_void),
    release: unsafe extern "C" fn(*const c_void),
}

#[repr(C)]
#[derive(StableAbi)]
pub struct WakerTable {
    /// Takes a waker whose code is in `library`, and returns one that the host owns.
    pub adopt: unsafe extern "C" fn(library: *const c_void, waker: HeldWaker) -> HeldWaker,
}

impl Table for WakerTable {
    const ID: &str = "wakers/1";
}

/// Unset in the host program itself, whose code is never unloaded.
static ADOPTER: OnceLock<(&'static WakerTable, usize)> = OnceLock::new();

impl WakerTable {
    /// Has the host adopt every waker that leaves this library.
    ///
    /// # Safety
    /// `library` must be the token that the host gave this library.
    pub unsafe fn install(&'static self, library: *const c_void) {
        ADOPTER.get_or_init(|| (self, library.expose_provenance()));
    }
}

impl LentWaker {
    /// Lends `waker`, which must outlast every use of the result.
    #[inline]
    pub fn new(waker: &Waker) -> Self {
        Self { state: std::ptr::from_ref(waker).cast(), keep }
    }

    /// This loan as an ordinary waker, whose clones do not point to the loan.
    ///
    /// # Safety
    /// The result must not be used after the loan has ended.
    #[inline(always)]
    pub(crate) unsafe fn as_waker(&self) -> ManuallyDrop<Waker> {
        // SAFETY: the table's functions expect a loan.
        ManuallyDrop::new(unsafe { Waker::new(std::ptr::from_ref(self).cast(), &LENT) })
    }
}

/// # Safety
/// `data` must be that of a waker made by `as_waker`.
unsafe fn hold(data: *const ()) -> HeldWaker {
    // SAFETY: the caller's promise.
    unsafe {
        let lent = &*data.cast::<LentWaker>();
        (lent.keep)(lent.state)
    }
}

unsafe extern "C" fn keep(state: *const c_void) -> HeldWaker {
    // SAFETY: `state` is the waker that `LentWaker::new` borrowed.
    let waker = unsafe { &*state.cast::<Waker>() };
    if std::ptr::eq(waker.vtable(), &LENT) {
        // SAFETY: it is itself on loan, from further out.
        return unsafe { hold(waker.data()) };
    }
    let waker = contain(|| waker.clone()).unwrap_or_else(|_| Waker::noop().clone());
    let held = HeldWaker::new(move || waker.wake_by_ref());
    match ADOPTER.get() {
        // SAFETY: `install` was given this library's token.
        Some(&(table, library)) => unsafe {
            (table.adopt)(std::ptr::with_exposed_provenance(library), held)
        },
        None => held,
    }
}

impl HeldWaker {
    pub fn new<F: Fn() + Send + Sync + 'static>(wake: F) -> Self {
        #[repr(C)]
        struct Held<F>(Header, F);

        unsafe extern "C" fn retain<F>(held: *const c_void) {
            // SAFETY: `held` came from `Arc::into_raw`, and the caller has a reference.
            unsafe { Arc::increment_strong_count(held.cast::<Held<F>>()) }
        }
        unsafe extern "C" fn call<F: Fn()>(held: *const c_void) {
            // SAFETY: the caller has a reference.
            _ = contain(unsafe { &(*held.cast::<Held<F>>()).1 });
        }
        unsafe extern "C" fn release<F>(held: *const c_void) {
            // SAFETY: the caller gives up its reference.
            _ = contain(|| unsafe { Arc::decrement_strong_count(held.cast::<Held<F>>()) });
        }

        let header = Header { retain: retain::<F>, wake: call::<F>, release: release::<F> };
        let held = Arc::into_raw(Arc::new(Held(header, wake)));
        Self(NonNull::new(held.cast_mut().cast()).expect("an Arc is never null"))
    }

    pub fn wake(&self) {
        // SAFETY: this reference keeps the header alive.
        unsafe { (self.0.as_ref().wake)(self.0.as_ptr().cast()) }
    }

    fn into_raw(self) -> RawWaker {
        RawWaker::new(ManuallyDrop::new(self).0.as_ptr().cast(), &HELD)
    }

    /// # Safety
    /// `data` must have come from `into_raw`.
    unsafe fn from_raw(data: *const ()) -> ManuallyDrop<Self> {
        // SAFETY: `into_raw` gives no null pointer.
        ManuallyDrop::new(Self(unsafe { NonNull::new_unchecked(data.cast_mut().cast()) }))
    }
}

impl Clone for HeldWaker {
    fn clone(&self) -> Self {
        // SAFETY: this reference keeps the header alive.
        unsafe { (self.0.as_ref().retain)(self.0.as_ptr().cast()) };
        Self(self.0)
    }
}

impl Drop for HeldWaker {
    fn drop(&mut self) {
        // SAFETY: this reference is given up, and not used again.
        unsafe { (self.0.as_ref().release)(self.0.as_ptr().cast()) }
    }
}

// SAFETY: it is an `Arc` of a function that is `Send` and `Sync`.
unsafe impl Send for HeldWaker {}
// SAFETY: as above.
unsafe impl Sync for HeldWaker {}

// SAFETY: each function gets the `data` that `as_waker` paired with this table.
static LENT: RawWakerVTable = unsafe {
    RawWakerVTable::new(
        |data| hold(data).into_raw(),
        |data| hold(data).wake(),
        |data| hold(data).wake(),
        |_| (),
    )
};

// SAFETY: each function gets the `data` that `into_raw` paired with this table.
static HELD: RawWakerVTable = unsafe {
    RawWakerVTable::new(
        |data| HeldWaker::clone(&HeldWaker::from_raw(data)).into_raw(),
        |data| ManuallyDrop::into_inner(HeldWaker::from_raw(data)).wake(),
        |data| HeldWaker::from_raw(data).wake(),
        |data| drop(ManuallyDrop::into_inner(HeldWaker::from_raw(data))),
    )
};
