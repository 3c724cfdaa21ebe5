//! The plugin manager: clauses M1 to M9, trouble in real libraries, and random interleavings.

mod app;
mod declarations;
mod dependencies;
mod embedding;
mod interleavings;
mod libraries;
mod operations;
mod stage;
mod starting;

aalis_sdk::share_heap!();
