//! Services: traits that one plugin implements and others call.

use std::marker::PhantomData;

use aalis_abi::{self as abi, Fault, FaultKind, Kind, Name, Outcome, Role};
use anyhow::{Context as _, anyhow};
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use crate::boundary::{Callee, Request};
use crate::context::registration;
use crate::declared::copyable;
use crate::{Context, Error, Provider, Registration, Result, Stream, stream};

/// The name of a service, as the constant that [`macro@crate::service`] makes. `C` is its client.
pub struct Service<C> {
    pub(crate) name: Name<'static>,
    /// The name's text and version again, in a form that a `const` can read.
    contract: (&'static str, &'static str),
    client: PhantomData<fn() -> C>,
}

copyable!(Service);

impl<C> Service<C> {
    #[doc(hidden)]
    pub const fn new(name: &'static str, version: &'static str) -> Self {
        let contract = (name, version);
        Self { name: Name::declared(Kind::Service, name, version), contract, client: PhantomData }
    }

    /// The same contract under another name.
    pub const fn named(self, name: &'static str) -> Self {
        Self::new(name, self.version())
    }

    /// The name under which it is provided.
    pub const fn name(&self) -> &'static str {
        self.contract.0
    }

    /// The contract's semver version.
    pub const fn version(&self) -> &'static str {
        self.contract.1
    }
}

/// A typed handle to a [`Provider`], made by [`macro@crate::service`].
pub trait Client: Copy + Send + Sync + 'static {
    #[doc(hidden)]
    const SWEEPS: bool;

    #[doc(hidden)]
    fn new(provider: Provider) -> Self;
}

/// Says that `T` implements the service whose client this is.
#[diagnostic::on_unimplemented(message = "`{T}` does not implement this service's trait")]
pub trait Serve<T>: Client {
    #[doc(hidden)]
    fn serve<'a>(service: &'a T, request: Request<'a>)
    -> impl Future<Output = Outcome> + Send + 'a;
}

/// The answer to a method that this side's contract does not have.
pub fn unsupported() -> Outcome {
    Err(Fault::new(FaultKind::Unsupported, "does not support the method"))
}

/// How a provider ranks among others, and how it is shown.
#[derive(Clone, Debug, Default)]
pub struct ProviderOptions<'a> {
    /// Unless another is preferred, the highest wins, and then the earliest.
    pub priority: i32,
    /// A name for people.
    pub label: &'a str,
    /// Tells apart several providers from one context, whose ids are then `context/entry_id`.
    pub entry_id: &'a str,
}

struct Implementation<C, T>(T, PhantomData<C>);

impl<C: Serve<T>, T: Send + Sync + 'static> Callee for Implementation<C, T> {
    type Subject = ();

    #[inline(always)]
    fn call<'a>(
        &'a self,
        request: Request<'a>,
        (): (),
    ) -> impl Future<Output = Outcome> + Send + 'a {
        C::serve(&self.0, request)
    }
}

impl Context {
    /// Offers `implementation` as a provider of `service`.
    pub fn provide<C: Serve<T>, T: Send + Sync + 'static>(
        &self,
        service: Service<C>,
        implementation: T,
    ) -> Registration {
        self.provide_with(service, implementation, ProviderOptions::default())
    }

    /// Like [`Context::provide`], with a priority, a label or an entry id.
    pub fn provide_with<C: Serve<T>, T: Send + Sync + 'static>(
        &self,
        service: Service<C>,
        implementation: T,
        ProviderOptions { priority, label, entry_id }: ProviderOptions<'_>,
    ) -> Registration {
        let what = registration(if C::SWEEPS { Role::Sweeper } else { Role::Member }, service.name);
        let what = abi::Registration { id: entry_id.into(), label: label.into(), priority, ..what };
        self.register(&what, Implementation(implementation, PhantomData::<C>))
    }

    /// The service's winner of this moment, if it has one.
    #[inline(always)]
    pub fn get_service<C: Client>(&self, service: Service<C>) -> Option<C> {
        self.0.scope.winner(&service.name).map(C::new)
    }

    /// Like [`Context::get_service`], with an error that names the service.
    #[inline]
    pub fn require<C: Client>(&self, service: Service<C>) -> Result<C> {
        self.get_service(service).ok_or_else(|| self.absence(service.contract))
    }

    #[cold]
    fn absence(&self, (name, version): (&str, &str)) -> Error {
        match self.get_providers(name).first() {
            Some(other) => anyhow!(
                "nothing provides `{name}` {version}; {} provides an incompatible version",
                other.id()
            ),
            None => anyhow!("nothing provides `{name}`"),
        }
    }

    /// Every provider of the service, best first.
    pub fn get_all_services<C: Client>(&self, service: Service<C>) -> Vec<C> {
        self.0.scope.providers(&service.name).into_iter().map(C::new).collect()
    }

    /// Every provider of the service with this name, of any contract version, best first.
    pub fn get_providers(&self, service: &str) -> Vec<Provider> {
        self.0.scope.providers(&Name::made_up(Kind::Service, service))
    }

    /// The names of the services that have a provider, sorted.
    pub fn get_service_names(&self) -> Vec<String> {
        self.0.scope.service_names()
    }

    /// Makes the provider with this id the winner for everyone, now or whenever it comes.
    pub fn prefer_service(&self, service: &str, id: &str) {
        self.0.scope.prefer(service, id);
    }

    /// Lets priority and age decide the service's winner again.
    pub fn unprefer_service(&self, service: &str) {
        self.0.scope.prefer(service, "");
    }

    /// Calls the winner of any service by name. See [`Provider::call_json`].
    pub async fn call_json(&self, service: &str, method: &str, arguments: Value) -> Result<Value> {
        let winner =
            self.0.scope.winner(&Name::made_up(Kind::Service, service)).with_context(|| {
                let names = self.get_service_names().join(", ");
                format!("nothing provides `{service}`; the services are: {names}")
            })?;
        winner.call_json(method, arguments).await
    }
}

impl Provider {
    /// Calls a method by name, with an object of its arguments by parameter name. A stream is read
    /// to its end, and returned as an array.
    pub async fn call_json(&self, method: &str, arguments: Value) -> Result<Value> {
        match self.invoke_by_name(method, arguments).await? {
            Reply::Value(value) => Ok(value),
            Reply::Stream(stream) => stream.collect().await.map(Value::Array),
        }
    }
}

/// A stream must be taken hold of while its provider is still replying.
enum Reply {
    Value(Value),
    Stream(Stream<Value>),
}

impl<'de> Deserialize<'de> for Reply {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        match value.get(stream::KEY) {
            Some(_) => Stream::deserialize(value).map(Self::Stream).map_err(de::Error::custom),
            None => Ok(Self::Value(value)),
        }
    }
}
