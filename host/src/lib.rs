//! The host.

pub mod builds;
pub mod catalog;
pub mod config;
pub mod control;
pub mod watch;
