//! The host's dealings with files and sockets, tested on real ones.

mod builds;
mod catalog;
mod config;
mod control;
mod libraries;
mod site;
mod store;
mod watch;
