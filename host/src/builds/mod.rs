//! Checked snapshots of library files, and the private copies that get loaded.
//!
//! A file in a plugin folder can change at any moment, and mapping one that does crashes the
//! process. So it is copied first, and only the copy is checked, kept and copied again.

mod access;
mod build;
mod completeness;
mod inspect;
mod refusal;
mod stamp;
mod store;

pub use build::{Build, PrivateCopy};
pub use refusal::{Cause, Refusal};
pub(crate) use stamp::Stamp;
pub use store::{Store, StoreError};
