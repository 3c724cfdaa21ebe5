//! Callbacks and streams: handlers without a name, which travel inside payloads as numbers.

use std::collections::HashMap;
use std::collections::hash_map::Entry::Occupied;
use std::sync::{Arc, LazyLock};

use aalis_abi::{Endpoint, Handler, Kind};
use parking_lot::Mutex;

use crate::channel::Channel;
use crate::duty::Duty;
use crate::entry::Entry;
use crate::guard::Access;
use crate::scope::Scope;
use crate::services::{self, NO_ENDPOINT};

struct Shared {
    entry: Arc<Entry>,
    endpoint: Endpoint,
    references: usize,
}

/// One table for the process, since a number is decoded where no context is at hand.
static SHARED: LazyLock<Mutex<HashMap<u64, Shared>>> = LazyLock::new(Mutex::default);

/// Returns the handler's number, retained once.
pub fn share(scope: &Arc<Scope>, handler: Handler, is_stream: bool) -> u64 {
    let name = if is_stream { "stream" } else { "callback" };
    let channel = Arc::new(Channel::new(Kind::Service, name, "", None));
    let duty = if is_stream { Duty::Stream } else { Duty::Callback }(channel.clone());
    let entry = Entry::seated(scope, duty, handler, 0, Access::Open);
    assert!(channel.lock().insert(&entry).is_none(), "the channel is new");
    scope.adopt(&entry);

    let identity = services::identity(&scope.activation.instance, "", "");
    let endpoint = Endpoint { channel: Arc::as_ptr(&channel).cast(), seat: 0, identity };
    let number = entry.token;
    SHARED.lock().insert(number, Shared { entry, endpoint, references: 1 });
    number
}

pub fn retain(number: u64) -> Endpoint {
    SHARED.lock().get_mut(&number).map_or(NO_ENDPOINT, |shared| {
        shared.references += 1;
        shared.endpoint
    })
}

pub fn release(number: u64) {
    let mut table = SHARED.lock();
    let Occupied(mut shared) = table.entry(number) else { return };
    shared.get_mut().references -= 1;
    if shared.get().references == 0 {
        let entry = shared.remove().entry;
        drop(table);
        if !entry.gate.is_closed() {
            entry.remove();
        }
    }
}
