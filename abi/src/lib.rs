//! Everything that crosses a library boundary.

mod manifest;

pub use manifest::{Contract, MANIFEST_SECTIONS, Manifest};

/// Changes only when old plugins can no longer load.
pub const ABI_VERSION: u32 = 1;
