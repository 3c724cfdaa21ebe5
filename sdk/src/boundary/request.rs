//! The callee's side of a payload: by pointer if the fingerprints agree, else as JSON.

use std::marker::PhantomData;
use std::ops::Deref;

use aalis_abi::{self as abi, Call, Fault, Outcome};
use serde::de::DeserializeOwned;

use super::direct::{Loan, Shape};
use super::endpoint::Method;
use super::payload::{Payload, decode, encode};
use crate::outcome::failure;

/// One call to a handler. Its payloads are on loan for `'a`.
pub struct Request<'a> {
    pub(super) call: Call,
    loan: PhantomData<&'a mut ()>,
}

/// An event's payload, or a decoded copy of it.
pub(crate) enum Received<'a, T> {
    Direct(&'a T),
    Decoded(T),
}

impl<T> Deref for Received<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        match self {
            Self::Direct(value) => value,
            Self::Decoded(value) => value,
        }
    }
}

/// The payload's value, if it is a loan of this kind of a type with this shape.
#[inline(always)]
pub(super) fn direct<T, V>(payload: &abi::Payload, shape: &Shape<T>, loan: Loan) -> Option<*mut V> {
    let fingerprint = shape.fingerprint(loan);
    (fingerprint != 0 && fingerprint == payload.fingerprint).then_some(payload.value.cast())
}

impl<'a> Request<'a> {
    /// # Safety
    /// The call's payloads must be lent to this request alone, for `'a`.
    #[inline(always)]
    pub(super) unsafe fn new(call: Call) -> Self {
        Self { call, loan: PhantomData }
    }

    /// The id of the method that is called.
    #[inline(always)]
    pub fn method(&self) -> u64 {
        self.call.method
    }

    #[inline(always)]
    pub(super) fn input(&self) -> &'a abi::Payload {
        // SAFETY: the promise made to `new`.
        unsafe { &*self.call.input }
    }

    #[inline(always)]
    fn output(&self) -> &'a abi::Payload {
        // SAFETY: the promise made to `new`.
        unsafe { &*self.call.output }
    }

    #[inline(never)]
    pub(crate) fn decode<T: DeserializeOwned>(&mut self) -> Result<T, Fault> {
        // SAFETY: the loan lasts, and only this request uses the value.
        unsafe { self.input().read_json(decode) }
    }

    #[inline(always)]
    pub(crate) fn shared<T: Payload>(mut self, shape: &Shape<T>) -> Result<Received<'a, T>, Fault> {
        match direct(self.input(), shape, Loan::Shared) {
            // SAFETY: equal fingerprints mean that it is a `T`, shared for `'a`.
            Some(value) => Ok(Received::Direct(unsafe { &*value })),
            None => self.decode().map(Received::Decoded),
        }
    }

    /// Takes the method's arguments.
    #[inline(always)]
    pub fn arguments<A: Payload, R>(&mut self, method: &Method<A, R>) -> Result<A, Fault> {
        let slot = direct::<A, Option<A>>(self.input(), &method.arguments, Loan::Slot);
        // SAFETY: equal fingerprints mean an `Option<A>` whose heap is this image's too.
        slot.and_then(|slot| unsafe { (*slot).take() }).map_or_else(|| self.decode(), Ok)
    }

    /// Gives the caller the method's result.
    #[inline(always)]
    pub fn reply<A, R: Payload>(self, method: &Method<A, R>, result: crate::Result<R>) -> Outcome {
        let reply = result.map_err(failure)?;
        match direct::<R, Option<R>>(self.output(), &method.reply, Loan::Slot) {
            // SAFETY: equal fingerprints mean an `Option<R>` whose heap is this image's too.
            Some(slot) => Ok(unsafe { *slot = Some(reply) }),
            None => self.write(&reply),
        }
    }

    /// Adds a contribution to the caller's collection.
    pub(crate) fn push<T: Payload + Clone>(self, shape: &Shape<T>, key: &str, spec: &T) -> Outcome {
        match direct::<T, Vec<(String, T)>>(self.output(), shape, Loan::List) {
            // SAFETY: equal fingerprints mean such a list, whose heap is this image's too.
            Some(list) => Ok(unsafe { (*list).push((key.into(), spec.clone())) }),
            None => self.write(&(key, spec)),
        }
    }

    #[inline(never)]
    fn write(self, value: &impl serde::Serialize) -> Outcome {
        // SAFETY: the loan lasts, and only this request uses the value.
        unsafe { self.output().write_json(&encode(value)?) }
    }
}
