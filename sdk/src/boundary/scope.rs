//! A safe handle to one of the kernel's scopes, with the calls that are made on it.

use std::ffi::c_void;
use std::sync::OnceLock;

use aalis_abi::{
    self as abi, Call, Handler, KernelTable, Name, Outcome, Registration, Rest, Sink, method,
};
use tokio::runtime::Handle;
use tracing::Span;

use super::direct::Shape;
use super::handler::Subject;
use super::payload::{JsonCache, Lent, Payload};
use super::runtime::Runtime;
use super::work::work;
use crate::{Context, EventName};

/// Set before any scope exists. Every kernel in a process has the same table.
pub(super) static KERNEL: OnceLock<&'static KernelTable> = OnceLock::new();

#[inline(always)]
pub(super) fn kernel() -> &'static KernelTable {
    KERNEL.get().expect("a scope or an endpoint came from a kernel")
}

/// The embedding program's context for a kernel's root scope.
///
/// # Safety
/// `root` must be a live scope of the kernel that `table` belongs to.
pub unsafe fn root_context(
    table: &'static KernelTable,
    root: abi::Scope,
    runtime: Handle,
) -> Context {
    assert!(std::ptr::eq(*KERNEL.get_or_init(|| table), table), "one kernel crate to a program");
    // SAFETY: the caller's promise.
    Context::new(unsafe { Scope::retain(root) }, Runtime::program(runtime, Span::none()))
}

pub struct Scope(pub(super) abi::Scope);

/// Calls the kernel with this scope first.
macro_rules! ask {
    ($scope:ident . $function:ident ($($argument:expr),*)) => {
        // SAFETY: the scope is retained, and the other arguments are safe references and values.
        unsafe { (kernel().$function)($scope.0 $(, $argument)*) }
    };
}

/// Awaits work that the kernel does on this scope.
macro_rules! await_work {
    ($scope:ident . $function:ident ($($argument:expr),*)) => {
        // SAFETY: the scope and the arguments are borrowed for longer than this await.
        unsafe { work!(|turn| (kernel().$function)($scope.0 $(, $argument)*, turn)) }
    };
}

impl Scope {
    unsafe fn retain(raw: abi::Scope) -> Self {
        let scope = Self(raw);
        ask!(scope.retain());
        scope
    }

    /// Its id, its config and whether dev mode is on.
    pub fn describe(&self) -> (String, String, bool) {
        let ((dev, config), id) =
            Sink::capture(|id| Sink::capture(|config| ask!(self.describe(id, config))));
        (id, config, dev)
    }

    pub fn fork(&self, id: &str, module_config: Option<&str>) -> Result<Self, String> {
        let config = module_config.unwrap_or_default();
        let (child, error) =
            Sink::capture(|error| ask!(self.fork(id.into(), config.into(), error)));
        if child.0.is_null() { Err(error) } else { Ok(Self(child)) }
    }

    pub async fn apply(&self, module: Handler) -> Outcome {
        await_work!(self.apply(module))
    }

    pub fn is_disposed(&self) -> bool {
        ask!(self.is_disposed())
    }

    pub async fn disposing(&self) {
        _ = await_work!(self.disposing());
    }

    pub fn dispose(&self) {
        ask!(self.dispose());
    }

    pub async fn dispose_async(&self, timeout_ms: u64) {
        _ = await_work!(self.dispose_async(timeout_ms));
    }

    pub fn hand_over(&self, json: &str) {
        ask!(self.hand_over(json.into()));
    }

    pub fn inherited(&self) -> String {
        Sink::capture(|json| ask!(self.inherited(json))).1
    }

    pub fn register(&self, what: &Registration<'_>, handler: Handler) -> Result<u64, String> {
        let (token, error) = Sink::capture(|error| ask!(self.register(what, handler, error)));
        if error.is_empty() { Ok(token) } else { Err(error) }
    }

    pub fn unregister(&self, token: u64) {
        ask!(self.unregister(token));
    }

    pub fn task(&self, handler: Handler) -> Rest {
        ask!(self.task(handler))
    }

    #[inline(always)]
    pub async fn emit<E: EventName>(&self, event: &E, payload: &E::Payload) -> Outcome {
        let cache = JsonCache::new();
        let payload = Lent::shared(payload, event.shape(), &cache);
        let call = || Call::new(method::RUN).input(&payload.raw);
        // SAFETY: the scope and the payload outlive the await. The name is needed only to start.
        unsafe {
            work!(|turn| event.with_name(|name| (kernel().broadcast)(self.0, name, &call(), turn)))
        }
    }

    pub async fn collect<T: Payload>(
        &self,
        name: &Name<'_>,
        shape: &Shape<T>,
        list: &mut Vec<(String, T)>,
    ) -> Outcome {
        let list = Lent::list(list, shape);
        await_work!(self.broadcast(name, &Call::new(method::RUN).output(&list.raw)))
    }

    pub fn service_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        let mut add = |name: &str| names.push(name.into());
        ask!(self.service_names(Sink::new(&mut add)));
        names
    }

    pub fn prefer(&self, service: &str, id: &str) {
        ask!(self.prefer(service.into(), id.into()));
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        ask!(self.release());
    }
}

impl Subject for Option<Scope> {
    unsafe fn read(subject: *const c_void) -> Self {
        // SAFETY: a plugin's subject is null or a live scope.
        unsafe { subject.cast::<abi::Scope>().as_ref().map(|scope| Scope::retain(*scope)) }
    }
}
