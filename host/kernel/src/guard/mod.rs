//! The guard between a call and an unload: no lock and no shared counter on the caller's side.

#![expect(unsafe_code, reason = "hazard pointers")]

mod hazard;
mod stack;

use std::sync::atomic;

pub use hazard::{Access, Gate, Link, Version, prepare, synchronize};
pub use stack::{Claim, TakenFrame, causes, published};
