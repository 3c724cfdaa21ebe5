//! The table through which a library's logs reach the host's subscriber.

use std::ffi::c_void;

use abi_stable::StableAbi;

use crate::{List, Table, Text};

#[repr(u8)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Level {
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct Field<'a> {
    pub name: Text<'a>,
    pub value: FieldValue<'a>,
}

#[repr(u8)]
#[derive(StableAbi, Clone, Copy)]
pub enum FieldValue<'a> {
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Text(Text<'a>),
    /// Already formatted, to be shown without quotes.
    Formatted(Text<'a>),
}

#[repr(C)]
#[derive(StableAbi)]
pub struct LogTable {
    /// The answer holds until the host calls [`REFRESH_LOGS`](crate::method::REFRESH_LOGS).
    pub enabled: unsafe extern "C" fn(library: *const c_void, Level, target: Text<'_>) -> bool,
    /// Whether any target at all may be enabled at this level.
    pub level_enabled: unsafe extern "C" fn(Level) -> bool,
    pub write:
        unsafe extern "C" fn(library: *const c_void, Level, target: Text<'_>, List<'_, Field<'_>>),
}

impl Table for LogTable {
    const ID: &str = "logs/1";
}
