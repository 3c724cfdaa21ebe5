//! Sends this library's `tracing` events, `log` records and panics to the host.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use aalis_abi::{Field, FieldValue, Level, LogTable};
use tracing::field::{self, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use super::Token;

const LEVELS: [(Level, tracing::Level, log::Level); 5] = [
    (Level::Error, tracing::Level::ERROR, log::Level::Error),
    (Level::Warn, tracing::Level::WARN, log::Level::Warn),
    (Level::Info, tracing::Level::INFO, log::Level::Info),
    (Level::Debug, tracing::Level::DEBUG, log::Level::Debug),
    (Level::Trace, tracing::Level::TRACE, log::Level::Trace),
];

#[derive(Clone, Copy)]
struct Forwarder(&'static LogTable, Token);

static FORWARDER: OnceLock<Forwarder> = OnceLock::new();

thread_local!(static ENTERED: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) });

/// Each open span's references and fields. The fields go with the events inside it.
fn spans() -> MutexGuard<'static, BTreeMap<u64, (usize, Fields)>> {
    static SPANS: Mutex<BTreeMap<u64, (usize, Fields)>> = Mutex::new(BTreeMap::new());
    SPANS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn install(table: &'static LogTable, token: Token) {
    let forwarder = FORWARDER.get_or_init(|| Forwarder(table, token));
    // A constructor may have installed its own already.
    _ = tracing::subscriber::set_global_default(*forwarder);
    _ = log::set_logger(forwarder);
    refresh();
    // The default hook may map the library's file to print a backtrace, and never unmap it.
    std::panic::set_hook(Box::new(|panic| {
        let message = Value::Formatted(panic.to_string().replacen(":\n", ": ", 1));
        FORWARDER.wait().write(Level::Error, "panic", &Fields(vec![("message", message)]));
    }));
}

/// Asks the host again which logs it wants.
pub fn refresh() {
    tracing::callsite::rebuild_interest_cache();
    let finest = FORWARDER.get().and_then(Forwarder::finest);
    log::set_max_level(finest.map_or(log::LevelFilter::Off, |level| level.2.to_level_filter()));
}

impl Forwarder {
    fn finest(&self) -> Option<(Level, tracing::Level, log::Level)> {
        // SAFETY: the function takes any level.
        LEVELS.into_iter().rev().find(|level| unsafe { (self.0.level_enabled)(level.0) })
    }

    fn wants(&self, level: Level, target: &str) -> bool {
        // SAFETY: it is this library's token.
        unsafe { (self.0.enabled)(self.1.0, level, target.into()) }
    }

    fn write(&self, level: Level, target: &str, fields: &Fields) {
        let mut outer = Vec::new();
        _ = ENTERED.try_with(|entered| {
            for span in entered.borrow().iter() {
                outer.extend(spans().get(span).into_iter().flat_map(|span| &span.1.0).cloned());
            }
        });

        let fields: Vec<_> = fields
            .0
            .iter()
            .chain(&outer)
            .map(|(name, value)| Field { name: (*name).into(), value: value.lend() })
            .collect();
        // SAFETY: it is this library's token.
        unsafe { (self.0.write)(self.1.0, level, target.into(), fields.as_slice().into()) }
    }
}

fn level(metadata: &Metadata<'_>) -> Level {
    LEVELS.iter().find(|level| level.1 == *metadata.level()).map_or(Level::Trace, |level| level.0)
}

impl Subscriber for Forwarder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        self.wants(level(metadata), metadata.target())
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.finest().map(|level| level.1).into())
    }

    fn event(&self, event: &Event<'_>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        self.write(level(event.metadata()), event.metadata().target(), &fields);
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        static IDS: AtomicU64 = AtomicU64::new(1);
        let (id, mut fields) = (IDS.fetch_add(1, Relaxed), Fields::default());
        span.record(&mut fields);
        spans().insert(id, (1, fields));
        Id::from_u64(id)
    }

    fn record(&self, span: &Id, values: &Record<'_>) {
        let mut fields = Fields::default();
        values.record(&mut fields);
        if let Some((_, Fields(known))) = spans().get_mut(&span.into_u64()) {
            known.retain(|known| fields.0.iter().all(|new| new.0 != known.0));
            known.extend(fields.0);
        }
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, span: &Id) {
        _ = ENTERED.try_with(|entered| entered.borrow_mut().push(span.into_u64()));
    }

    fn exit(&self, span: &Id) {
        _ = ENTERED.try_with(|entered| entered.borrow_mut().retain(|id| *id != span.into_u64()));
    }

    fn clone_span(&self, span: &Id) -> Id {
        spans().entry(span.into_u64()).and_modify(|span| span.0 += 1);
        span.clone()
    }

    fn try_close(&self, span: Id) -> bool {
        let (mut spans, id) = (spans(), span.into_u64());
        spans.entry(id).and_modify(|span| span.0 -= 1);
        spans.get(&id).is_some_and(|span| span.0 == 0) && spans.remove(&id).is_some()
    }
}

impl log::Log for Forwarder {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        self.wants(LEVELS[metadata.level() as usize - 1].0, metadata.target())
    }

    fn log(&self, record: &log::Record<'_>) {
        if log::Log::enabled(self, record.metadata()) {
            let message = ("message", Value::Formatted(record.args().to_string()));
            self.write(
                LEVELS[record.level() as usize - 1].0,
                record.target(),
                &Fields(vec![message]),
            );
        }
    }

    fn flush(&self) {}
}

#[derive(Default)]
struct Fields(Vec<(&'static str, Value)>);

#[derive(Clone)]
enum Value {
    Plain(FieldValue<'static>),
    Text(String),
    Formatted(String),
}

impl Value {
    fn lend(&self) -> FieldValue<'_> {
        match self {
            Self::Plain(value) => *value,
            Self::Text(text) => FieldValue::Text(text.as_str().into()),
            Self::Formatted(text) => FieldValue::Formatted(text.as_str().into()),
        }
    }
}

impl Visit for Fields {
    fn record_bool(&mut self, field: &field::Field, value: bool) {
        self.0.push((field.name(), Value::Plain(FieldValue::Bool(value))));
    }

    fn record_i64(&mut self, field: &field::Field, value: i64) {
        self.0.push((field.name(), Value::Plain(FieldValue::Signed(value))));
    }

    fn record_u64(&mut self, field: &field::Field, value: u64) {
        self.0.push((field.name(), Value::Plain(FieldValue::Unsigned(value))));
    }

    fn record_f64(&mut self, field: &field::Field, value: f64) {
        self.0.push((field.name(), Value::Plain(FieldValue::Float(value))));
    }

    fn record_str(&mut self, field: &field::Field, value: &str) {
        self.0.push((field.name(), Value::Text(value.into())));
    }

    fn record_debug(&mut self, field: &field::Field, value: &dyn fmt::Debug) {
        self.0.push((field.name(), Value::Formatted(format!("{value:?}"))));
    }
}
