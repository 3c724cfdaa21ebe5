//! The tables that this host offers. The boundary grows by adding to this list.

use std::ffi::c_void;
use std::ptr;

use aalis_abi::{HeldWaker, Layout, Sink, Table, Text, WakerTable};

use super::mapping::Guest;
use super::{logs, threads};

pub struct Offer {
    id: &'static str,
    layout: Layout,
    table: *const c_void,
}

pub fn offer<T: Table>(table: &'static T) -> Offer {
    Offer { id: T::ID, layout: Layout::of::<T>(), table: ptr::from_ref(table).cast() }
}

static WAKERS: WakerTable = WakerTable { adopt };

unsafe extern "C" fn adopt(library: *const c_void, waker: HeldWaker) -> HeldWaker {
    // SAFETY: a library passes its own token.
    unsafe { Guest::from_token(library) }.image.adopt(waker)
}

pub unsafe extern "C" fn find(id: Text<'_>, layout: Layout, error: Sink<'_>) -> *const c_void {
    let everywhere = [offer(&aalis_kernel::TABLE), offer(&WAKERS), offer(&logs::TABLE)];
    let offers: Vec<_> = everywhere.into_iter().chain(threads::table()).collect();
    let table = match offers.iter().find(|offer| offer.id == id.as_str()) {
        Some(offer) => {
            // SAFETY: the library that asks is mapped.
            unsafe { offer.layout.check(&format!("`{id}`"), layout) }.map(|()| offer.table)
        }
        None => {
            let ids: Vec<_> = offers.iter().map(|offer| offer.id).collect();
            Err(format!("it needs the table `{id}`, and this host has only {}", ids.join(", ")))
        }
    };
    error.report(table).unwrap_or(ptr::null())
}
