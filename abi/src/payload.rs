//! A value on loan to a callee, reachable by pointer or as JSON.

use std::ffi::c_void;
use std::sync::OnceLock;

use abi_stable::StableAbi;

use crate::{Fault, Sink, Text, contain};

/// The caller owns it, and keeps it in place until the call ends or is dropped.
///
/// What `value` points to depends on the call: a `T` to read for an event, a `T` to change for a
/// hook, an `Option<T>` to take for arguments, an `Option<T>` to fill for a result, and a
/// `Vec<(String, T)>` to push to for a collection.
#[repr(C)]
#[derive(StableAbi)]
pub struct Payload {
    /// Only a callee whose own type has the same fingerprint may use `value`. 0 matches nothing.
    pub fingerprint: u64,
    pub value: *mut c_void,
    /// For `read` and `write`.
    pub state: *const c_void,
    /// Shows the value's JSON to the first sink, or an error to the second.
    pub read: unsafe extern "C" fn(&Payload, Sink<'_>, Sink<'_>),
    /// Sets the value from JSON, or shows an error and returns `false`.
    pub write: unsafe extern "C" fn(&Payload, Text<'_>, Sink<'_>) -> bool,
}

// SAFETY: a payload is only made of values that may be used from the thread that polls the call.
unsafe impl Send for Payload {}
// SAFETY: as above; one callee uses it at a time.
unsafe impl Sync for Payload {}

impl Payload {
    /// For a call that has no input, or no output.
    pub const NONE: Self = Self {
        fingerprint: 0,
        value: std::ptr::null_mut(),
        state: std::ptr::null(),
        read: read_null,
        write: ignore,
    };

    /// Passes the value's JSON to `decode`.
    ///
    /// # Safety
    /// The loan must not have ended, and nothing else may be using the value.
    pub unsafe fn read_json<T>(
        &self,
        decode: impl FnOnce(&str) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let (mut decode, mut decoded) = (Some(decode), None);
        let mut receive = |json: &str| decoded = decode.take().map(|f| contain(|| f(json)));
        // SAFETY: the caller's promise.
        let ((), error) =
            Sink::capture(|e| unsafe { (self.read)(self, Sink::new(&mut receive), e) });
        decoded.unwrap_or_else(|| Err(Fault::failed(error)))?
    }

    /// Sets the value from JSON.
    ///
    /// # Safety
    /// The loan must not have ended, and nothing else may be using the value.
    pub unsafe fn write_json(&self, json: &str) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        match Sink::capture(|error| unsafe { (self.write)(self, json.into(), error) }) {
            (true, _) => Ok(()),
            (false, error) => Err(Fault::failed(error)),
        }
    }
}

extern "C" fn read_null(_: &Payload, mut json: Sink<'_>, _: Sink<'_>) {
    json.show("null");
}

extern "C" fn ignore(_: &Payload, _: Text<'_>, _: Sink<'_>) -> bool {
    true
}

/// An input that exists only as JSON.
pub struct JsonInput<'a>(pub &'a str);

impl JsonInput<'_> {
    /// The loan lasts while `self` stays borrowed.
    pub fn lend(&self) -> Payload {
        unsafe extern "C" fn read(payload: &Payload, mut json: Sink<'_>, _: Sink<'_>) {
            // SAFETY: `state` is the input, which outlasts the loan.
            json.show(unsafe { (*payload.state.cast::<JsonInput<'_>>()).0 });
        }
        Payload { state: std::ptr::from_ref(self).cast(), read, ..Payload::NONE }
    }
}

/// An output that is wanted only as JSON.
#[derive(Default)]
pub struct JsonOutput(pub OnceLock<String>);

impl JsonOutput {
    /// The loan lasts while `self` stays borrowed.
    pub fn lend(&self) -> Payload {
        unsafe extern "C" fn write(payload: &Payload, json: Text<'_>, _: Sink<'_>) -> bool {
            // SAFETY: `state` is the output, which outlasts the loan.
            unsafe { &*payload.state.cast::<JsonOutput>() }.0.set(json.as_str().into()).is_ok()
        }
        Payload { state: std::ptr::from_ref(self).cast(), write, ..Payload::NONE }
    }
}
