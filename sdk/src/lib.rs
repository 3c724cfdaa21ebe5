//! Write plugins for Aalis. This is a whole one:
//!
//! ```
//! use aalis_sdk::prelude::*;
//!
//! #[plugin]
//! async fn apply(ctx: Context) -> Result<()> {
//!     ctx.on(AppReady, async |_| info!("Hello!"));
//!     Ok(())
//! }
//! # fn main() {}
//! ```
//!
//! A plugin does everything through its [`Context`], and all that it registers goes when it goes.
//! Plugins meet through four primitives, each declared once in a crate that both depend on:
//!
//! | Declare with | One side | The other side |
//! |---|---|---|
//! | [`event!`] | [`Context::on`] | [`Context::emit`] |
//! | [`hook!`] | [`Context::middleware`] | [`Context::run_hook`] |
//! | [`macro@service`] | [`Context::provide`] | [`Context::get_service`] |
//! | [`point!`] | [`Context::contribute`] | [`Context::collect`] |
//!
//! Any serde type is a [`Payload`]. One that derives [`macro@Direct`] crosses by pointer.

#![warn(missing_docs)]

extern crate self as aalis_sdk;

mod boundary;
pub mod builtin;
mod callback;
mod context;
mod declared;
mod events;
mod hooks;
mod hub;
pub mod management;
mod manifest;
mod merge;
mod outcome;
mod plugin;
mod points;
mod services;
mod stream;
mod tasks;
mod watch;

pub use aalis_abi::{Fault, FaultKind};
pub use aalis_macros::{Direct, plugin, service};
pub use anyhow::{self, Error, Result};
pub use boundary::{Direct, Fingerprint, Next, Payload, Provider, SendFn};
pub use callback::Callback;
pub use context::{Context, Module, Registration};
pub use events::{Event, EventName, Family, Member};
pub use hooks::Hook;
pub use hub::{Entries, Hub, HubEntry};
pub use outcome::{IntoOutcome, Undo};
pub use plugin::Plugin;
pub use points::{Contribution, Point};
pub use services::{Client, ProviderOptions, Serve, Service};
pub use stream::Stream;
pub use tasks::Task;
pub use {serde, serde_json, tokio, tracing};

/// What nearly every plugin uses.
pub mod prelude {
    pub use anyhow::{Context as _, anyhow, bail, ensure};
    pub use serde::{Deserialize, Serialize};
    pub use tracing::{debug, error, info, trace, warn};

    pub use crate::builtin::*;
    pub use crate::{
        Callback, Context, Direct, Plugin, ProviderOptions, Result, Stream, event, family, hook,
        plugin, point, service,
    };
}

/// For the host and for this crate's macros. Not for plugins, and not stable.
#[doc(hidden)]
pub mod __private {
    pub use aalis_abi as abi;

    pub use crate::boundary::{
        Fallback, Method, Probe, Request, Shape, SharedHeap, library, root_context,
    };
    pub use crate::declared::Declared;
    pub use crate::manifest::Json;
    pub use crate::services::unsupported;
}
