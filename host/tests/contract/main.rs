//! The clauses C, D, E, H, S and N of `docs/contract.md`. Each test is named after its clause.

mod cast;
mod contexts;
mod contributions;
mod disposal;
mod disposal_order;
mod events;
mod fingerprints;
mod hooks;
mod hubs;
mod journal;
mod libraries;
mod lifecycle_events;
mod modules;
mod services;
mod threads;
mod timeouts;
mod watchers;

aalis_sdk::share_heap!();
