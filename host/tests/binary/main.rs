//! The real `aalis-host` binary, on real libraries in temporary folders.

#![cfg(all(target_os = "linux", target_env = "gnu"))]

mod examples;
mod folders;
mod host;
mod instances;
mod refusals;
mod replacing;
mod residency;
mod running;
mod settings;
mod site;
