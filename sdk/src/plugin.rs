//! A plugin as a value: its manifest and its `apply`.

use std::marker::PhantomData;
use std::sync::Arc;

use aalis_abi::{ABI_VERSION, Contract, Handler, Manifest, Outcome, method};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;
use tokio::runtime::Handle;

use crate::boundary::{
    Callee, Request, Runtime, Scope, SendFn, call_fn, call_fn2, handler, library,
};
use crate::context::decode_config;
use crate::outcome::{Boxed, failure};
use crate::services::unsupported;
use crate::{Context, IntoOutcome, Result, Service};

/// A plugin to link statically, to test, or to [use as a module](Context::use_module).
/// [`macro@crate::plugin`] makes a function `plugin()` that returns one.
#[derive(Clone)]
pub struct Plugin {
    manifest: Arc<Manifest>,
    code: Arc<dyn Code>,
}

trait Code: Send + Sync {
    fn check(&self, config: &str) -> Result<()>;
    fn apply(self: Arc<Self>, ctx: Context) -> Boxed;
}

struct Configured<C, F>(F, PhantomData<fn(C)>);

impl<C: DeserializeOwned + Send + 'static, F, R: IntoOutcome> Code for Configured<C, F>
where
    F: AsyncFn(Context, C) -> R + SendFn<(Context, C)> + Send + Sync + 'static,
{
    fn check(&self, config: &str) -> Result<()> {
        decode_config::<C>(config).map(drop)
    }

    fn apply(self: Arc<Self>, ctx: Context) -> Boxed {
        Box::pin(async move {
            let config = ctx.config()?;
            call_fn2(&self.0, ctx, config).await.into_result()
        })
    }
}

fn contract<C>(service: Service<C>) -> Contract {
    let version = service.version().parse().expect("a contract's version is semver");
    Contract { name: service.name().into(), version }
}

impl Plugin {
    /// A plugin without settings.
    pub fn new<F, R: IntoOutcome>(name: &str, apply: F) -> Self
    where
        F: AsyncFn(Context) -> R + SendFn<(Context,)> + Send + Sync + 'static,
    {
        let apply = Arc::new(apply);
        Self::with_config(name, move |ctx, _: IgnoredAny| {
            let apply = apply.clone();
            async move { call_fn(&*apply, ctx).await }
        })
    }

    /// A plugin whose config is a `C`. A config that does not fit is refused before `apply`.
    pub fn with_config<C: DeserializeOwned + Send + 'static, F, R: IntoOutcome>(
        name: &str,
        apply: F,
    ) -> Self
    where
        F: AsyncFn(Context, C) -> R + SendFn<(Context, C)> + Send + Sync + 'static,
    {
        let manifest = Manifest {
            abi: ABI_VERSION,
            name: name.into(),
            version: "0.0.0".parse().expect("this is semver"),
            requires: Vec::new(),
            optional: Vec::new(),
            provides: Vec::new(),
            reusable: false,
            core: false,
            bounce: false,
        };
        Self { manifest: Arc::new(manifest), code: Arc::new(Configured(apply, PhantomData)) }
    }

    fn declare(mut self, change: impl FnOnce(&mut Manifest)) -> Self {
        change(Arc::make_mut(&mut self.manifest));
        self
    }

    /// It runs only while this service has a provider.
    pub fn requires<C>(self, service: Service<C>) -> Self {
        self.declare(|manifest| manifest.requires.push(contract(service)))
    }

    /// It starts after this service's providers and stops before them, but runs without one too.
    pub fn optional<C>(self, service: Service<C>) -> Self {
        self.declare(|manifest| manifest.optional.push(contract(service)))
    }

    /// Its `apply` provides this service.
    pub fn provides<C>(self, service: Service<C>) -> Self {
        self.declare(|manifest| manifest.provides.push(contract(service)))
    }

    /// It may run as several instances, named `name:suffix`.
    pub fn reusable(self) -> Self {
        self.declare(|manifest| manifest.reusable = true)
    }

    /// It cannot be disabled.
    pub fn core(self) -> Self {
        self.declare(|manifest| manifest.core = true)
    }

    /// It restarts when a required or optional service gets another winner.
    pub fn bounce(self) -> Self {
        self.declare(|manifest| manifest.bounce = true)
    }

    /// The plugin's name.
    pub fn name(&self) -> &str {
        &self.manifest.name
    }

    #[doc(hidden)]
    pub fn declared_by(self, json: &[u8]) -> Self {
        self.declare(|manifest| {
            *manifest = serde_json::from_slice(json).expect("the macro wrote it")
        })
    }

    #[doc(hidden)]
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The handler of one statically linked instance.
    #[doc(hidden)]
    pub fn link(&self, runtime: Handle, instance: &str) -> Handler {
        let span = tracing::error_span!(parent: None, "plugin", instance = %instance);
        self.clone().into_handler(&Runtime::program(runtime, span))
    }

    pub(crate) fn into_handler(self, runtime: &Runtime) -> Handler {
        handler(runtime, Instance { code: self.code, runtime: runtime.clone() })
    }
}

struct Instance {
    code: Arc<dyn Code>,
    runtime: Runtime,
}

impl Callee for Instance {
    type Subject = Option<Scope>;

    async fn call<'a>(&'a self, mut request: Request<'a>, scope: Option<Scope>) -> Outcome {
        match (request.method(), scope, &self.runtime) {
            (method::CHECK, ..) => {
                self.code.check(request.decode::<Box<RawValue>>()?.get()).map_err(failure)
            }
            (method::APPLY, Some(scope), runtime) => {
                self.code.clone().apply(Context::new(scope, runtime.clone())).await.map_err(failure)
            }
            (method::STOP, _, Runtime::Library) => Ok(library::runtime::stop()),
            (method::REFRESH_LOGS, _, Runtime::Library) => Ok(library::refresh_logs()),
            _ => unsupported(),
        }
    }
}
