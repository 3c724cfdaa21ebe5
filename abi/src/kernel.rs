//! The table through which a plugin uses the kernel.

use std::ffi::c_void;

use abi_stable::StableAbi;

use crate::{Call, Handler, Name, Payload, Rest, Sink, Step, Table, Text, Turn};

/// A context, as the kernel keeps it. Reference-counted; holding one keeps no library mapped.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy)]
pub struct Scope(pub *const c_void);

/// What a registered handler is for.
#[repr(u8)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A listener, middleware, provider or contribution, according to its name's kind.
    Member,
    /// A provider that has the method `unregister_by_plugin`.
    Sweeper,
    /// Attaches to each winner of a service.
    Watcher,
    /// A watcher that leaves entries with the winner, whose calls so wait during its reload.
    HubWatcher,
    /// Runs at disposal. It has no name.
    Cleanup,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct Registration<'a> {
    pub role: Role,
    pub name: Name<'a>,
    /// A contribution's local id, or the last part of a provider's entry id.
    pub id: Text<'a>,
    pub label: Text<'a>,
    pub priority: i32,
}

/// Who stands behind an endpoint.
#[repr(C)]
#[derive(StableAbi)]
pub struct Identity {
    pub id: Text<'static>,
    pub label: Text<'static>,
}

/// A revocable reference to something callable. A provider's is valid for good; a shared
/// handler's, while its number is retained. It keeps no library mapped.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Endpoint {
    /// Null if there is no such endpoint.
    pub channel: *const c_void,
    pub seat: u64,
    pub identity: *const Identity,
}

/// One run of a hook. Its caller keeps it in place until the run ends.
#[repr(C)]
#[derive(StableAbi)]
pub struct HookRun {
    /// The default action. It runs inside the caller's own poll, so needs no guard.
    pub action: *const Handler,
    /// Whether to log which middleware stopped the run. The kernel clears it once that is known.
    pub warn_on_stop: std::sync::atomic::AtomicBool,
}

/// How far a hook run has come. It may be copied, and is valid as long as the run.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Cursor(pub [*const c_void; 4], pub [u64; 3]);

macro_rules! shareable {
    ($($type:ty),*) => {$(
        // SAFETY: what it points to is made to be used from any thread.
        unsafe impl Send for $type {}
        // SAFETY: as above.
        unsafe impl Sync for $type {}
    )*};
}
shareable!(Scope, Endpoint, HookRun, Cursor);

/// Every function borrows its scope and takes over its handler. Payloads must stay in place, and
/// the scope alive, until the work ends or is dropped.
#[repr(C)]
#[derive(StableAbi)]
pub struct KernelTable {
    pub retain: unsafe extern "C" fn(Scope),
    pub release: unsafe extern "C" fn(Scope),
    /// Shows the id, then the config as JSON. Returns whether dev mode is on.
    pub describe: unsafe extern "C" fn(Scope, id: Sink<'_>, config: Sink<'_>) -> bool,
    /// Returns a retained child, or null with an error. With a config, the child is a module and
    /// `id` its name; with an empty one, it has the parent's config and `id` as it is.
    pub fork: unsafe extern "C" fn(Scope, id: Text<'_>, config: Text<'_>, error: Sink<'_>) -> Scope,
    /// Applies a plugin to a module's scope, and disposes the scope if that fails.
    pub apply: unsafe extern "C" fn(Scope, Handler, &mut Turn) -> Step,
    pub is_disposed: unsafe extern "C" fn(Scope) -> bool,
    /// Waits until disposal has begun.
    pub disposing: unsafe extern "C" fn(Scope, &mut Turn) -> Step,
    pub dispose: unsafe extern "C" fn(Scope),
    /// A timeout of 0 is no limit, and `u64::MAX` is the host's own.
    pub dispose_async: unsafe extern "C" fn(Scope, timeout_ms: u64, &mut Turn) -> Step,
    /// Leaves JSON for the instance's next activation.
    pub hand_over: unsafe extern "C" fn(Scope, Text<'_>),
    /// Shows what the previous activation left, if anything.
    pub inherited: unsafe extern "C" fn(Scope, Sink<'_>),

    /// Returns a token for `unregister`. Shows an error if the registration is malformed.
    pub register: unsafe extern "C" fn(Scope, &Registration<'_>, Handler, error: Sink<'_>) -> u64,
    pub unregister: unsafe extern "C" fn(Scope, token: u64),
    /// Returns a task for the plugin's runtime to poll. It runs the handler once.
    pub task: unsafe extern "C" fn(Scope, Handler) -> Rest,

    /// Calls each member of an event or a contribution point in turn.
    pub broadcast: unsafe extern "C" fn(Scope, &Name<'_>, &Call, &mut Turn) -> Step,
    pub run_hook: unsafe extern "C" fn(Scope, &Name<'_>, &HookRun, &Payload, &mut Turn) -> Step,
    /// Goes on with a hook run, from the cursor that a middleware was given.
    pub next: unsafe extern "C" fn(&Cursor, &Payload, &mut Turn) -> Step,

    /// A name without a version matches providers of any version, here and in `providers`.
    pub winner: unsafe extern "C" fn(Scope, &Name<'_>) -> Endpoint,
    /// Writes as many as fit, best first, and returns how many there are.
    pub providers: unsafe extern "C" fn(Scope, &Name<'_>, out: *mut Endpoint, room: usize) -> usize,
    /// Shows each name that has a provider.
    pub service_names: unsafe extern "C" fn(Scope, Sink<'_>),
    /// An empty id clears the preference.
    pub prefer: unsafe extern "C" fn(Scope, service: Text<'_>, id: Text<'_>),
    pub call: unsafe extern "C" fn(&Endpoint, &Call, &mut Turn) -> Step,

    /// Gives a callback or a stream a number that is good in the whole process, retained once.
    /// While a stream's number is retained, it counts as a running call.
    pub share: unsafe extern "C" fn(Scope, Handler, is_stream: bool) -> u64,
    pub retain_shared: unsafe extern "C" fn(number: u64) -> Endpoint,
    pub release_shared: unsafe extern "C" fn(number: u64),
}

impl Table for KernelTable {
    const ID: &str = "kernel/1";
}
