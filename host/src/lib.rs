//! The host.

pub mod builds;
pub mod config;
