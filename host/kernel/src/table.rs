//! The kernel's side of [`KernelTable`]: raw arguments in, one call to the kernel each.

#![expect(unsafe_code, reason = "the functions that plugins call")]

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::Duration;

use aalis_abi::{
    self as abi, Call, Endpoint, Handler, HookRun, KernelTable, Name, Outcome, Payload,
    Registration, Rest, Sink, Step, Text, Turn,
};

use crate::duty::Duty;
use crate::entry::Entry;
use crate::scope::Scope;
use crate::services::NO_ENDPOINT;
use crate::{dispatch, shared};

pub static TABLE: KernelTable = KernelTable {
    retain,
    release,
    describe,
    fork,
    apply,
    is_disposed,
    disposing,
    dispose,
    dispose_async,
    hand_over,
    inherited,
    register,
    unregister,
    task,
    broadcast,
    run_hook,
    next,
    winner,
    providers,
    service_names,
    prefer,
    call,
    share,
    retain_shared,
    release_shared,
};

/// Borrows a plugin's scope. Private to this file, whose callers all promise that it is retained.
#[inline(always)]
fn borrow(scope: abi::Scope) -> ManuallyDrop<Arc<Scope>> {
    // SAFETY: every `abi::Scope` is the pointer of a live `Arc<Scope>`.
    ManuallyDrop::new(unsafe { Arc::from_raw(scope.0.cast()) })
}

fn owned(scope: abi::Scope) -> Arc<Scope> {
    Arc::clone(&borrow(scope))
}

fn launch(turn: &mut Turn, work: impl Future<Output = Outcome> + Send + 'static) -> Step {
    // SAFETY: the work borrows nothing.
    unsafe { turn.launch(None, (), || work) }
}

unsafe extern "C" fn retain(scope: abi::Scope) {
    std::mem::forget(owned(scope));
}

unsafe extern "C" fn release(scope: abi::Scope) {
    drop(ManuallyDrop::into_inner(borrow(scope)));
}

unsafe extern "C" fn describe(scope: abi::Scope, mut id: Sink<'_>, mut config: Sink<'_>) -> bool {
    let scope = borrow(scope);
    id.show(&scope.id);
    config.show(&scope.config);
    scope.core.options().dev
}

unsafe extern "C" fn fork(
    scope: abi::Scope,
    id: Text<'_>,
    config: Text<'_>,
    error: Sink<'_>,
) -> abi::Scope {
    let child = match config.as_str() {
        "" => borrow(scope).fork(&id, None),
        config => borrow(scope).fork_module(&id, config),
    };
    abi::Scope(error.report(child).map_or(std::ptr::null(), |child| Arc::into_raw(child).cast()))
}

unsafe extern "C" fn apply(scope: abi::Scope, module: Handler, turn: &mut Turn) -> Step {
    let scope = owned(scope);
    let applied = scope.apply(Entry::new(&scope, Duty::Module, module));
    let job = scope.core.clone().spawn(async move {
        let outcome = applied.await;
        if outcome.is_err() {
            scope.dispose_async(scope.core.options().dispose_timeout).await;
        }
        outcome
    });
    launch(turn, job)
}

unsafe extern "C" fn is_disposed(scope: abi::Scope) -> bool {
    borrow(scope).disposing.is_set()
}

unsafe extern "C" fn disposing(scope: abi::Scope, turn: &mut Turn) -> Step {
    let scope = owned(scope);
    launch(turn, async move { Ok(scope.disposing.wait().await) })
}

unsafe extern "C" fn dispose(scope: abi::Scope) {
    borrow(scope).dispose();
}

unsafe extern "C" fn dispose_async(scope: abi::Scope, timeout_ms: u64, turn: &mut Turn) -> Step {
    let scope = borrow(scope);
    let disposed = scope.dispose_async(match timeout_ms {
        0 => None,
        u64::MAX => scope.core.options().dispose_timeout,
        ms => Some(Duration::from_millis(ms)),
    });
    if scope.would_await_caller() {
        return Step::Done;
    }
    launch(turn, async move { Ok(disposed.await) })
}

unsafe extern "C" fn hand_over(scope: abi::Scope, json: Text<'_>) {
    *borrow(scope).activation.handed_over.lock() = Some(json.as_str().into());
}

unsafe extern "C" fn inherited(scope: abi::Scope, mut json: Sink<'_>) {
    json.show(borrow(scope).activation.inherited.lock().as_deref().unwrap_or_default());
}

unsafe extern "C" fn register(
    scope: abi::Scope,
    what: &Registration<'_>,
    handler: Handler,
    error: Sink<'_>,
) -> u64 {
    error.report(borrow(scope).register(what, handler)).unwrap_or_default()
}

unsafe extern "C" fn unregister(scope: abi::Scope, token: u64) {
    borrow(scope).unregister(token);
}

unsafe extern "C" fn task(scope: abi::Scope, handler: Handler) -> Rest {
    Rest::new(borrow(scope).task(handler))
}

unsafe extern "C" fn broadcast(
    scope: abi::Scope,
    name: &Name<'_>,
    call: &Call,
    turn: &mut Turn,
) -> Step {
    let scope = borrow(scope);
    let directory = scope.core.directory;
    // SAFETY: a declared channel lives for good, and the walk keeps any other. The plugin keeps
    // the scope and the payloads.
    unsafe {
        if name.hash != 0 {
            return dispatch::broadcast(directory.declared(name), &scope, (), call, turn);
        }
        let channel = directory.channel(name);
        dispatch::broadcast(&channel, &scope, channel.clone(), call, turn)
    }
}

unsafe extern "C" fn run_hook(
    scope: abi::Scope,
    name: &Name<'_>,
    run: &HookRun,
    data: &Payload,
    turn: &mut Turn,
) -> Step {
    let scope = borrow(scope);
    // SAFETY: the channel lives for good, and the plugin keeps the rest.
    unsafe { dispatch::run_hook(scope.core.directory.declared(name), &scope, run, data, turn) }
}

unsafe extern "C" fn next(cursor: &abi::Cursor, data: &Payload, turn: &mut Turn) -> Step {
    // SAFETY: it is a copy of the cursor that a middleware was given, in a run that goes on.
    unsafe {
        dispatch::next(std::ptr::from_ref(cursor).cast::<dispatch::Cursor>().read(), data, turn)
    }
}

unsafe extern "C" fn winner(scope: abi::Scope, name: &Name<'_>) -> Endpoint {
    let core = &borrow(scope).core;
    match name.hash {
        0 => core.providers(name).first().map_or(NO_ENDPOINT, |provider| provider.endpoint()),
        _ => dispatch::winner(core.directory.declared(name)),
    }
}

unsafe extern "C" fn providers(
    scope: abi::Scope,
    name: &Name<'_>,
    out: *mut Endpoint,
    room: usize,
) -> usize {
    let providers = borrow(scope).core.providers(name);
    for (index, provider) in providers.iter().take(room).enumerate() {
        // SAFETY: the plugin has made room for this many.
        unsafe { out.add(index).write(provider.endpoint()) };
    }
    providers.len()
}

unsafe extern "C" fn service_names(scope: abi::Scope, mut names: Sink<'_>) {
    borrow(scope).core.service_names().iter().for_each(|name| names.show(name));
}

unsafe extern "C" fn prefer(scope: abi::Scope, service: Text<'_>, id: Text<'_>) {
    borrow(scope).core.prefer(&service, Some(id.as_str()).filter(|id| !id.is_empty()));
}

unsafe extern "C" fn call(endpoint: &Endpoint, call: &Call, turn: &mut Turn) -> Step {
    // SAFETY: the plugin keeps the endpoint valid, and the payloads in place.
    unsafe { dispatch::call(endpoint, call, turn) }
}

unsafe extern "C" fn share(scope: abi::Scope, handler: Handler, is_stream: bool) -> u64 {
    shared::share(&borrow(scope), handler, is_stream)
}

unsafe extern "C" fn retain_shared(number: u64) -> Endpoint {
    shared::retain(number)
}

unsafe extern "C" fn release_shared(number: u64) {
    shared::release(number);
}
