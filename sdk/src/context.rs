//! A context: who a plugin is, and how long what it registers lives.

use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use aalis_abi::{self as abi, Kind, Name, Outcome, Role};
use anyhow::{Context as _, anyhow};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tracing::Span;

use crate::boundary::{Callee, Request, Runtime, Scope, handler};
use crate::outcome::{IntoOutcome, failure};
use crate::{Plugin, Result};

/// A plugin's way to everything else. All that is registered through it is withdrawn when it is
/// disposed. Clones are cheap, and are the same context.
#[derive(Clone)]
pub struct Context(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub scope: Scope,
    pub runtime: Runtime,
    id: String,
    config: String,
    dev: bool,
}

/// Removes one registration. Dropping it removes nothing.
#[derive(Clone)]
pub struct Registration {
    context: Context,
    /// Larger for later registrations, across the process.
    pub(crate) token: u64,
}

impl Registration {
    /// Removes the registration, if it is still there. Calls that are running in it go on.
    pub fn remove(&self) {
        self.context.0.scope.unregister(self.token);
    }
}

/// A plugin that [`Context::use_module`] has applied: its context, to name it and dispose it.
pub struct Module(Context);

impl Deref for Module {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.0
    }
}

pub(crate) fn registration(role: Role, name: Name<'_>) -> abi::Registration<'_> {
    abi::Registration { role, name, id: "".into(), label: "".into(), priority: 0 }
}

pub(crate) fn decode_config<T: DeserializeOwned>(json: &str) -> Result<T> {
    // By way of a value, since a line and column in JSON would mean nothing to an operator.
    let config: Value = serde_json::from_str(json)?;
    let decoded = match serde_path_to_error::deserialize(&config) {
        // No config at all is the same as one with no settings.
        Err(_) if config.is_null() => serde_path_to_error::deserialize(json!({})),
        decoded => decoded,
    };
    decoded.map_err(|error| anyhow!("its config is invalid: {error}"))
}

impl Context {
    pub(crate) fn new(scope: Scope, runtime: Runtime) -> Self {
        let (id, config, dev) = scope.describe();
        Self(Arc::new(Inner { scope, runtime, id, config, dev }))
    }

    pub(crate) fn try_register(
        &self,
        what: &abi::Registration<'_>,
        callee: impl Callee,
    ) -> Result<Registration> {
        let token = self.0.scope.register(what, handler(&self.0.runtime, callee));
        Ok(Registration { context: self.clone(), token: token.map_err(|error| anyhow!(error))? })
    }

    pub(crate) fn register(
        &self,
        what: &abi::Registration<'_>,
        callee: impl Callee,
    ) -> Registration {
        self.try_register(what, callee).expect("only a contribution can be malformed")
    }

    /// `root`, a plugin's instance id, or the id given to a fork.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// A span that names this context in the logs made inside it. Logs name their instance anyway.
    pub fn span(&self) -> Span {
        tracing::error_span!("context", context = %self.id())
    }

    /// The instance's config, or a module's own.
    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        decode_config(&self.0.config)
    }

    /// Whether the host runs in dev mode.
    pub fn is_dev(&self) -> bool {
        self.0.dev
    }

    /// Whether disposal has begun.
    pub fn is_disposed(&self) -> bool {
        self.0.scope.is_disposed()
    }

    /// Waits until disposal has begun.
    pub async fn disposing(&self) {
        self.0.scope.disposing().await;
    }

    /// A child context, which can be disposed by itself and is disposed with this one. Its id is
    /// `id` as given, so make that unique: contribution keys and preferences go by it.
    pub fn fork(&self, id: &str) -> Result<Context> {
        self.child(id, None)
    }

    fn child(&self, id: &str, module_config: Option<&str>) -> Result<Context> {
        let scope = self.0.scope.fork(id, module_config).map_err(|error| anyhow!(error))?;
        Ok(Self::new(scope, self.0.runtime.clone()))
    }

    /// Applies a plugin in a child context named `parent#name`. The manager does not track it, so
    /// its requirements are not waited for. If it fails, nothing of it remains. `()` is a config
    /// with no settings.
    pub async fn use_module(&self, module: Plugin, config: impl Serialize) -> Result<Module> {
        let child = self.child(&module.manifest().name, Some(&serde_json::to_string(&config)?))?;
        child.0.scope.apply(module.into_handler(&self.0.runtime)).await?;
        Ok(Module(child))
    }

    /// Runs `cleanup` when this context is disposed, for whatever reason. Cleanups run newest
    /// first, and `label` names this one if it fails or takes too long.
    pub fn on_dispose<F>(
        &self,
        label: &str,
        cleanup: impl FnOnce() -> F + Send + 'static,
    ) -> Registration
    where
        F: Future<Output: IntoOutcome> + Send + 'static,
    {
        let what = registration(Role::Cleanup, Name::made_up(Kind::Event, ""));
        self.register(&abi::Registration { label: label.into(), ..what }, Once::new(cleanup))
    }

    /// Withdraws everything and polls each cleanup once. The rest goes on in the background.
    pub fn dispose(&self) {
        self.0.scope.dispose();
    }

    /// Withdraws everything, waits for running calls, and awaits each cleanup in turn. Each gets
    /// `item_timeout`: the host's `dispose_timeout_ms` if `None`, and no limit if zero.
    ///
    /// Called from code that the disposal would wait for, it only begins the disposal.
    pub async fn dispose_async(&self, item_timeout: Option<Duration>) {
        let ms = |timeout: Duration| timeout.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(0);
        self.0.scope.dispose_async(item_timeout.map_or(u64::MAX, ms)).await;
    }

    /// Leaves `state` for the activation that replaces this one. Call it in a cleanup.
    pub fn hand_over(&self, state: &impl Serialize) -> Result<()> {
        self.0.scope.hand_over(&serde_json::to_string(state)?);
        Ok(())
    }

    /// What the activation that this one replaces has handed over, if anything.
    pub fn inherited<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let json = Some(self.0.scope.inherited()).filter(|json| !json.is_empty());
        let decode = |json: String| {
            serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&json))
        };
        json.map(decode).transpose().context("the state that was handed over no longer fits")
    }
}

/// Runs its function on the first call.
pub(crate) struct Once<F>(Mutex<Option<F>>);

impl<F> Once<F> {
    pub fn new(function: F) -> Self {
        Self(Mutex::new(Some(function)))
    }
}

impl<F, Fut> Callee for Once<F>
where
    F: FnOnce() -> Fut + Send + 'static,
    Fut: Future<Output: IntoOutcome> + Send + 'static,
{
    type Subject = ();

    async fn call<'a>(&'a self, _: Request<'a>, (): ()) -> Outcome {
        let function = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        let Some(function) = function else { return Ok(()) };
        function().await.into_result().map_err(failure)
    }
}
