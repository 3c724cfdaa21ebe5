//! Callbacks: closures that travel inside payloads.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use aalis_abi::Outcome;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::boundary::{Callee, Method, Request, SendFn, Shared, call_fn, handler};
use crate::{Context, Payload, Result};

const KEY: &str = "$callback";

/// A handle to a closure in some context, made by [`Context::callback`]. It can be part of any
/// payload. The closure is dropped with its last handle or with its context, after which calls
/// fail. Its argument and result cross as JSON.
pub struct Callback<A, R = ()>(Arc<Shared>, PhantomData<fn(A) -> R>);

impl<A: Payload, R: Payload> Callback<A, R> {
    /// Runs the closure.
    pub async fn call(&self, argument: A) -> Result<R> {
        self.0.call(argument).await
    }
}

struct Closure<A, R, F>(F, PhantomData<fn(A) -> R>);

impl<A: Payload, R: Payload, F> Callee for Closure<A, R, F>
where
    F: AsyncFn(A) -> Result<R> + SendFn<(A,)> + Send + Sync + 'static,
{
    type Subject = ();

    async fn call<'a>(&'a self, mut request: Request<'a>, (): ()) -> Outcome {
        let result = call_fn(&self.0, request.decode()?).await;
        request.reply(&Method::<A, R>::only(), result)
    }
}

impl Context {
    /// Makes `closure` callable by whoever is given the handle.
    pub fn callback<A: Payload, R: Payload, F>(&self, closure: F) -> Callback<A, R>
    where
        F: AsyncFn(A) -> Result<R> + SendFn<(A,)> + Send + Sync + 'static,
    {
        let closure = handler(&self.0.runtime, Closure(closure, PhantomData));
        Callback(Arc::new(self.0.scope.share(closure, false)), PhantomData)
    }
}

pub(crate) fn serialize_shared<S: Serializer>(
    key: &str,
    shared: &Shared,
    out: S,
) -> Result<S::Ok, S::Error> {
    out.collect_map([(key, shared.number())])
}

/// Works while the sender still has its handle, as it does for the length of a call.
pub(crate) fn deserialize_shared<'de, D: Deserializer<'de>>(
    key: &str,
    input: D,
) -> Result<Shared, D::Error> {
    let number = BTreeMap::<String, u64>::deserialize(input)?.get(key).copied();
    number.and_then(Shared::retain).ok_or_else(|| de::Error::custom(format!("not a live {key}")))
}

impl<A, R> Serialize for Callback<A, R> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_shared(KEY, &self.0, serializer)
    }
}

impl<'de, A, R> Deserialize<'de> for Callback<A, R> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_shared(KEY, deserializer).map(|shared| Self(Arc::new(shared), PhantomData))
    }
}

impl<A, R> Clone for Callback<A, R> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<A, R> fmt::Debug for Callback<A, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Callback").field(&self.0.number()).finish()
    }
}
