//! The caller's side of a payload: lending a value, by pointer and as JSON at once.

use std::marker::PhantomData;
use std::ptr;
use std::sync::OnceLock;

use aalis_abi::{self as abi, Fault, Sink, Text, contain};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::direct::{Loan, Shape};

/// A value that can cross between plugins: any owned serde type.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot cross between plugins",
    note = "derive `Serialize` and `Deserialize` for it, and let it own its data"
)]
pub trait Payload: Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Payload for T {}

pub(super) fn encode<T: Serialize>(value: &T) -> Result<String, Fault> {
    serde_json::to_string(value).map_err(|error| unencodable::<T>(&error))
}

#[cold]
pub(super) fn unencodable<T>(error: &serde_json::Error) -> Fault {
    Fault::failed(format!("cannot write `{}` as JSON: {error}", short_name::<T>()))
}

pub(super) fn decode<T: DeserializeOwned>(json: &str) -> Result<T, Fault> {
    serde_json::from_str(json).map_err(|error| {
        // Tracking the path is slow, so it is done only to explain a failure.
        let again = &mut serde_json::Deserializer::from_str(json);
        let why = serde_path_to_error::deserialize::<_, T>(again).err();
        let why = why.map_or_else(|| error.to_string(), |why| why.to_string());
        Fault::failed(format!("the JSON does not fit `{}`: {why}", short_name::<T>()))
    })
}

fn short_name<T>() -> &'static str {
    let name = std::any::type_name::<T>();
    if name.contains('<') { name } else { name.rsplit("::").next().unwrap_or(name) }
}

/// A payload that borrows its value.
pub(super) struct Lent<'a> {
    pub raw: abi::Payload,
    borrow: PhantomData<&'a mut ()>,
}

/// The JSON of a shared value, made once however many listeners need it.
pub(super) type JsonCache = OnceLock<Result<String, Fault>>;

impl<'a> Lent<'a> {
    #[inline(always)]
    fn new<V>(value: *mut V, fingerprint: u64, codec: abi::Payload) -> Self {
        Self {
            raw: abi::Payload { fingerprint, value: value.cast(), ..codec },
            borrow: PhantomData,
        }
    }

    #[inline(always)]
    pub fn shared<T: Payload>(value: &'a T, shape: &Shape<T>, cache: &'a JsonCache) -> Self {
        let state = ptr::from_ref(cache).cast();
        let codec = abi::Payload { state, read: read_cached::<T>, ..abi::Payload::NONE };
        Self::new(ptr::from_ref(value).cast_mut(), shape.fingerprint(Loan::Shared), codec)
    }

    #[inline(always)]
    pub fn exclusive<T: Payload>(value: &'a mut T, shape: &Shape<T>) -> Self {
        let codec = abi::Payload { read: read::<T>, write: assign::<T>, ..abi::Payload::NONE };
        Self::new(value, shape.fingerprint(Loan::Exclusive), codec)
    }

    #[inline(always)]
    pub fn arguments<T: Payload>(slot: &'a mut Option<T>, shape: &Shape<T>) -> Self {
        let codec = abi::Payload { read: read::<Option<T>>, ..abi::Payload::NONE };
        Self::new(slot, shape.fingerprint(Loan::Slot), codec)
    }

    #[inline(always)]
    pub fn reply<T: DeserializeOwned + Send>(slot: &'a mut Option<T>, shape: &Shape<T>) -> Self {
        let codec = abi::Payload { write: fill::<T>, ..abi::Payload::NONE };
        Self::new(slot, shape.fingerprint(Loan::Slot), codec)
    }

    #[inline(always)]
    pub fn list<T: Payload>(list: &'a mut Vec<(String, T)>, shape: &Shape<T>) -> Self {
        let codec = abi::Payload { write: push::<T>, ..abi::Payload::NONE };
        Self::new(list, shape.fingerprint(Loan::List), codec)
    }
}

fn show(json: &Result<String, Fault>, mut value: Sink<'_>, mut error: Sink<'_>) {
    match json {
        Ok(json) => value.show(json),
        Err(fault) => error.show(fault.message()),
    }
}

unsafe extern "C" fn read<T: Serialize>(payload: &abi::Payload, json: Sink<'_>, error: Sink<'_>) {
    // SAFETY: the loan lasts, and the callee is not using the value.
    let value = unsafe { &*payload.value.cast::<T>() };
    show(&contain(|| encode(value)).and_then(|json| json), json, error);
}

unsafe extern "C" fn read_cached<T: Serialize>(
    payload: &abi::Payload,
    json: Sink<'_>,
    error: Sink<'_>,
) {
    // SAFETY: the loan lasts, and both are only shared.
    let (value, cache) =
        unsafe { (&*payload.value.cast::<T>(), &*payload.state.cast::<JsonCache>()) };
    show(cache.get_or_init(|| contain(|| encode(value))?), json, error);
}

unsafe fn write<V, T: DeserializeOwned>(
    payload: &abi::Payload,
    json: &str,
    error: Sink<'_>,
    store: fn(&mut V, T),
) -> bool {
    // SAFETY: the loan lasts, is of a `V`, and the callee is not using the value.
    let value = unsafe { &mut *payload.value.cast::<V>() };
    let stored = contain(|| decode(json).map(|decoded| store(value, decoded)));
    error.report(stored.and_then(|stored| stored)).is_some()
}

unsafe extern "C" fn assign<T: Payload>(
    payload: &abi::Payload,
    json: Text<'_>,
    error: Sink<'_>,
) -> bool {
    // SAFETY: `Lent::exclusive` lent a `T`.
    unsafe { write::<T, T>(payload, &json, error, |value, new| *value = new) }
}

unsafe extern "C" fn fill<T: DeserializeOwned>(
    payload: &abi::Payload,
    json: Text<'_>,
    error: Sink<'_>,
) -> bool {
    // SAFETY: `Lent::reply` lent an `Option<T>`.
    unsafe { write::<Option<T>, T>(payload, &json, error, |slot, new| *slot = Some(new)) }
}

unsafe extern "C" fn push<T: Payload>(
    payload: &abi::Payload,
    json: Text<'_>,
    error: Sink<'_>,
) -> bool {
    // SAFETY: `Lent::list` lent such a list.
    unsafe { write::<Vec<(String, T)>, _>(payload, &json, error, Vec::push) }
}
