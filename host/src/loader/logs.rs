//! Turns a library's logs into the host's own `tracing` events, with the instance's id.
//!
//! A subscriber may keep an event's metadata for good, so none of it may point into a library. The
//! host makes its own, once for each level, target and set of field names.

use std::collections::HashMap;
use std::ffi::c_void;
use std::sync::{LazyLock, OnceLock};

use aalis_abi::{Field, FieldValue, Level, List, LogTable, Text};
use parking_lot::RwLock;
use tracing::callsite::{self, Callsite, Identifier};
use tracing::field::{self, FieldSet, Value};
use tracing::level_filters::LevelFilter;
use tracing::metadata::Kind;
use tracing::subscriber::Interest;
use tracing::{Dispatch, Event, Metadata};

use super::mapping::Guest;

/// With the instance's id. Further fields are left out.
const MAX_FIELDS: usize = 64;
/// Past this many, new targets all become `plugin`, so that made-up ones cannot fill memory.
const MAX_SITES: usize = 16_384;

pub static TABLE: LogTable = LogTable { enabled, level_enabled, write };

struct Site(OnceLock<Metadata<'static>>);

impl Callsite for Site {
    fn set_interest(&self, _: Interest) {}

    fn metadata(&self) -> &Metadata<'_> {
        self.0.get().expect("it is set before the site is shared")
    }
}

fn convert(level: Level) -> tracing::Level {
    match level {
        Level::Error => tracing::Level::ERROR,
        Level::Warn => tracing::Level::WARN,
        Level::Info => tracing::Level::INFO,
        Level::Debug => tracing::Level::DEBUG,
        Level::Trace => tracing::Level::TRACE,
    }
}

fn metadata(level: Level, target: &str, names: &[&str]) -> &'static Metadata<'static> {
    type Sites = HashMap<(Level, String), &'static Metadata<'static>>;
    static SITES: LazyLock<RwLock<Sites>> = LazyLock::new(RwLock::default);

    let key = (level, format!("{target}\0{}", names.join("\0")));
    let known = SITES.read();
    if let Some(metadata) = known.get(&key) {
        return metadata;
    }
    let is_full = known.len() >= MAX_SITES && target != "plugin";
    drop(known);
    if is_full {
        return metadata(level, "plugin", names);
    }
    SITES.write().entry(key).or_insert_with(|| {
        let keep = |text: &str| &*String::from(text).leak();
        let site: &'static Site = Box::leak(Box::new(Site(OnceLock::new())));
        let fields =
            FieldSet::new(Vec::from_iter(names.iter().copied().map(keep)).leak(), Identifier(site));
        let new = Metadata::new(
            "event",
            keep(target),
            convert(level),
            None,
            None,
            None,
            fields,
            Kind::EVENT,
        );
        let metadata = site.0.get_or_init(|| new);
        callsite::register(site);
        metadata
    })
}

/// # Safety
/// `library` must be the caller's own token.
unsafe fn subscriber(library: *const c_void) -> (Dispatch, &'static str) {
    // SAFETY: the caller's promise; the id is used only within its call.
    let guest = unsafe { Guest::from_token(library) };
    let global = || tracing::dispatcher::get_default(Dispatch::clone);
    (guest.logs.clone().unwrap_or_else(global), &guest.instance)
}

unsafe extern "C" fn level_enabled(level: Level) -> bool {
    convert(level) <= LevelFilter::current()
}

unsafe extern "C" fn enabled(library: *const c_void, level: Level, target: Text<'_>) -> bool {
    // SAFETY: a library passes its own token.
    let (subscriber, _) = unsafe { subscriber(library) };
    !subscriber.register_callsite(metadata(level, &target, &[])).is_never()
}

unsafe extern "C" fn write(
    library: *const c_void,
    level: Level,
    target: Text<'_>,
    fields: List<'_, Field<'_>>,
) {
    // SAFETY: a library passes its own token.
    let (subscriber, instance) = unsafe { subscriber(library) };
    let instance = Field { name: "instance".into(), value: FieldValue::Formatted(instance.into()) };
    let fields: Vec<_> = [&instance].into_iter().chain(fields.iter()).take(MAX_FIELDS).collect();
    let names: Vec<_> = fields.iter().map(|field| field.name.as_str()).collect();
    let metadata = metadata(level, &target, &names);
    if !subscriber.enabled(metadata) {
        return;
    }
    let keys: Vec<_> = metadata.fields().iter().collect();
    let values: Vec<_> = fields.iter().map(|field| value(field.value)).collect();
    let pairs: [_; MAX_FIELDS] = std::array::from_fn(|index| {
        (keys.get(index).unwrap_or(&keys[0]), values.get(index).map(|value| &**value))
    });
    subscriber.event(&Event::new(metadata, &metadata.fields().value_set(&pairs)));
}

fn value(value: FieldValue<'_>) -> Box<dyn Value + '_> {
    match value {
        FieldValue::Bool(value) => Box::new(value),
        FieldValue::Signed(value) => Box::new(value),
        FieldValue::Unsigned(value) => Box::new(value),
        FieldValue::Float(value) => Box::new(value),
        FieldValue::Text(text) => Box::new(text.as_str()),
        FieldValue::Formatted(text) => Box::new(field::display(text)),
    }
}
