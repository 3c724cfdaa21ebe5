//! The names of events, hooks, services and contribution points.

use abi_stable::StableAbi;

use crate::Text;

/// Which of the four primitives a name belongs to.
#[repr(u8)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Event,
    Hook,
    Service,
    Point,
}

#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug)]
pub struct Name<'a> {
    /// A hash of the other fields if the name is declared in code, or 0 if it was made up at run
    /// time. The kernel remembers declared names for good, and finds them without a lock.
    pub hash: u64,
    pub text: Text<'a>,
    /// A service contract's semver version; empty for the other kinds.
    pub version: Text<'a>,
    pub kind: Kind,
}

impl<'a> Name<'a> {
    pub const fn declared(kind: Kind, text: &'a str, version: &'a str) -> Self {
        let hash = hash(&[&[kind as u8], series(version).as_bytes(), b" ", text.as_bytes()]);
        Self { hash, text: Text::from_str(text), version: Text::from_str(version), kind }
    }

    pub const fn made_up(kind: Kind, text: &'a str) -> Self {
        Self { hash: 0, text: Text::from_str(text), version: Text::from_str(""), kind }
    }
}

/// The part of a version that compatible versions share: `1` of `1.4.2`, `0.3` of `0.3.1`, and
/// all of `0.0.7`.
pub const fn series(version: &str) -> &str {
    let bytes = version.as_bytes();
    let mut end = match bytes {
        [b'0', b'.', b'0', b'.', ..] => return version,
        [b'0', b'.', ..] => 2,
        _ => 0,
    };
    while end < bytes.len() && bytes[end] != b'.' {
        end += 1;
    }
    version.split_at(end).0
}

/// FNV-1a, which a `const` can compute. Never 0.
pub(crate) const fn hash(mut parts: &[&[u8]]) -> u64 {
    let mut hash = 0xcbf2_9ce4_8422_2325_u64;
    while let [first, rest @ ..] = parts {
        let mut bytes = *first;
        while let [byte, rest @ ..] = bytes {
            hash = (hash ^ *byte as u64).wrapping_mul(0x100_0000_01b3);
            bytes = rest;
        }
        parts = rest;
    }
    hash | 1 << 63
}

/// The events that the kernel emits.
pub mod builtin {
    pub const APP_STARTING: &str = "app:starting";
    pub const APP_READY: &str = "app:ready";
    pub const APP_STARTED: &str = "app:started";
    pub const APP_RESTARTING: &str = "app:restarting";
    pub const APP_STOPPING: &str = "app:stopping";
    pub const SERVICE_REGISTERED: &str = "service:registered";
    pub const SERVICE_UNREGISTERED: &str = "service:unregistered";
    pub const SERVICE_PREFERENCE_CHANGED: &str = "service:preference-changed";
    pub const PLUGIN_LOADED: &str = "plugin:loaded";
    pub const PLUGIN_UNLOADED: &str = "plugin:unloaded";
    pub const PLUGINS_CHANGED: &str = "plugins:changed";
}
