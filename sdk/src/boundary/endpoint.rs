//! Calling providers, callbacks and streams, through handles that their owners can revoke.

use std::borrow::Cow;
use std::ffi::c_void;
use std::fmt;

use aalis_abi::{Call, Endpoint, Fault, FaultKind, Handler, Name, method};
use serde::de::DeserializeOwned;

use super::direct::Shape;
use super::handler::Subject;
use super::payload::{Lent, Payload};
use super::scope::{KERNEL, Scope, kernel};
use super::work::work;

/// A method's name, and the shapes of what goes in and out.
pub struct Method<A, R> {
    id: u64,
    name: Cow<'static, str>,
    pub(super) arguments: Shape<A>,
    pub(super) reply: Shape<R>,
}

impl<A, R> Method<A, R> {
    /// Describes a service's method.
    pub const fn new(name: &'static str, arguments: Shape<A>, reply: Shape<R>) -> Self {
        Self { id: method::id(name), name: Cow::Borrowed(name), arguments, reply }
    }

    /// The method of a handler with one job, whose concrete types are not known.
    pub(crate) const fn only() -> Self {
        Self::new("run", Shape::json(), Shape::json())
    }
}

/// # Safety
/// The endpoint must be valid until the future ends.
#[inline(always)]
async unsafe fn call<A: Payload, R: DeserializeOwned + Send>(
    endpoint: &Endpoint,
    method: &Method<A, R>,
    arguments: A,
) -> crate::Result<R> {
    let (mut arguments, mut reply) = (Some(arguments), None);
    let outcome = {
        let input = Lent::arguments(&mut arguments, &method.arguments);
        let output = Lent::reply(&mut reply, &method.reply);
        let call = || Call::new(method.id).input(&input.raw).output(&output.raw);
        // SAFETY: the endpoint and both payloads outlive the await.
        unsafe { work!(|turn| (kernel().call)(endpoint, &call(), turn)) }
    };
    match (outcome, reply) {
        (Ok(()), Some(reply)) => Ok(reply),
        (outcome, _) => Err(explain(outcome.err(), &method.name)),
    }
}

#[cold]
fn explain(fault: Option<Fault>, method: &str) -> crate::Error {
    match fault {
        Some(fault) if fault.kind() == FaultKind::Unsupported => {
            Fault::new(fault.kind(), format!("{fault} `{method}`"))
        }
        Some(fault) => fault,
        None => Fault::failed(format!("`{method}` gave no result")),
    }
    .into()
}

/// One provider of a service. The handle follows it through reloads; once it is gone, calls fail
/// with an error that names it. Holding it keeps no library loaded.
#[derive(Clone, Copy)]
pub struct Provider(Endpoint);

impl Provider {
    #[inline(always)]
    fn new(endpoint: Endpoint) -> Option<Self> {
        (!endpoint.channel.is_null()).then_some(Self(endpoint))
    }

    /// The id of its context, followed by `/` and its entry id if it gave one.
    pub fn id(&self) -> &str {
        // SAFETY: a provider's endpoint is valid for good.
        unsafe { (*self.0.identity).id.as_str() }
    }

    /// The label that it was provided with, if any.
    pub fn label(&self) -> Option<&str> {
        // SAFETY: a provider's endpoint is valid for good.
        Some(unsafe { (*self.0.identity).label.as_str() }).filter(|label| !label.is_empty())
    }

    #[doc(hidden)]
    #[inline(always)]
    pub fn invoke<'a, A: Payload, R: Payload>(
        &'a self,
        method: &'a Method<A, R>,
        arguments: A,
    ) -> impl Future<Output = crate::Result<R>> + Send + 'a {
        // SAFETY: a provider's endpoint is valid for good.
        unsafe { call(&self.0, method, arguments) }
    }

    pub(crate) async fn invoke_by_name<A: Payload, R: DeserializeOwned + Send>(
        &self,
        name: &str,
        arguments: A,
    ) -> crate::Result<R> {
        let method =
            Method { id: method::id(name), name: name.to_owned().into(), ..Method::only() };
        // SAFETY: a provider's endpoint is valid for good.
        unsafe { call(&self.0, &method, arguments) }.await
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Provider").field(&self.id()).finish()
    }
}

impl Subject for Option<Provider> {
    unsafe fn read(subject: *const c_void) -> Self {
        // SAFETY: a watcher's subject is null or a provider's endpoint.
        unsafe { subject.cast::<Endpoint>().as_ref() }.copied().and_then(Provider::new)
    }
}

impl Scope {
    #[inline(always)]
    pub fn winner(&self, name: &Name<'_>) -> Option<Provider> {
        // SAFETY: the scope is retained.
        Provider::new(unsafe { (kernel().winner)(self.0, name) })
    }

    pub fn providers(&self, name: &Name<'_>) -> Vec<Provider> {
        let mut endpoints = Vec::with_capacity(16);
        loop {
            let (out, room) = (endpoints.as_mut_ptr(), endpoints.capacity());
            // SAFETY: the scope is retained, and the kernel writes `count` endpoints if they fit.
            unsafe {
                let count = (kernel().providers)(self.0, name, out, room);
                if count <= room {
                    endpoints.set_len(count);
                    return endpoints.into_iter().map(Provider).collect();
                }
                endpoints.reserve(count);
            }
        }
    }

    pub fn share(&self, handler: Handler, is_stream: bool) -> Shared {
        // SAFETY: the scope is retained. The number is retained again before it is released.
        unsafe {
            let number = (kernel().share)(self.0, handler, is_stream);
            let shared = Shared::retain(number).expect("it was shared just now");
            (kernel().release_shared)(number);
            shared
        }
    }
}

/// A reference to a callback or a stream. The last one to be dropped drops it.
pub struct Shared {
    number: u64,
    endpoint: Endpoint,
}

impl Shared {
    /// `None` if nobody has the number any more.
    pub fn retain(number: u64) -> Option<Self> {
        // SAFETY: any number may be asked for.
        let endpoint = unsafe { (KERNEL.get()?.retain_shared)(number) };
        (!endpoint.channel.is_null()).then(|| Self { number, endpoint })
    }

    pub fn number(&self) -> u64 {
        self.number
    }

    pub async fn call<A: Payload, R: Payload>(&self, argument: A) -> crate::Result<R> {
        let method = Method::only();
        // SAFETY: the endpoint is valid while `self` is borrowed.
        unsafe { call(&self.endpoint, &method, argument) }.await
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: this gives up its own reference.
        unsafe { (kernel().release_shared)(self.number) }
    }
}
