//! Lending text. An owned container would carry its maker's vtable, so none crosses.

use std::ffi::c_void;
use std::marker::PhantomData;

use abi_stable::StableAbi;
use abi_stable::std_types::{RSlice, RStr};

/// A lent `str`.
pub type Text<'a> = RStr<'a>;

/// A lent slice.
pub type List<'a, T> = RSlice<'a, T>;

/// Where a callee shows text to its caller.
#[repr(C)]
#[derive(StableAbi)]
pub struct Sink<'a> {
    state: *mut c_void,
    show: unsafe extern "C" fn(*mut c_void, Text<'_>),
    borrow: PhantomData<&'a mut ()>,
}

impl<'a> Sink<'a> {
    /// A sink that passes text to `receive`, which must not panic.
    pub fn new<F: FnMut(&str)>(receive: &'a mut F) -> Self {
        unsafe extern "C" fn show<F: FnMut(&str)>(state: *mut c_void, text: Text<'_>) {
            // SAFETY: `state` is the `F` that the sink borrows.
            unsafe { (*state.cast::<F>())(text.as_str()) }
        }
        Self { state: std::ptr::from_mut(receive).cast(), show: show::<F>, borrow: PhantomData }
    }

    /// Runs `call` with a sink, and returns its result with a copy of what it showed.
    pub fn capture<R>(call: impl FnOnce(Sink<'_>) -> R) -> (R, String) {
        let mut shown = String::new();
        let result = call(Sink::new(&mut |text: &str| shown.push_str(text)));
        (result, shown)
    }

    pub fn show(&mut self, text: &str) {
        // SAFETY: `new` paired the function with its state, which is still borrowed.
        unsafe { (self.show)(self.state, text.into()) }
    }

    /// Shows the error, if there is one, and returns the value otherwise.
    pub fn report<T>(mut self, result: Result<T, impl std::fmt::Display>) -> Option<T> {
        result.map_err(|error| self.show(&error.to_string())).ok()
    }
}
