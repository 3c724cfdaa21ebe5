//! The Aalis host, as a library. A program that embeds it has a [`Context`](aalis_sdk::Context) of
//! its own at the root, and mixes statically linked plugins with loaded ones.
//!
//! ```
//! use aalis_host::App;
//! use aalis_sdk::prelude::*;
//!
//! event!(Tick: u32 = "tick");
//!
//! # #[tokio::main]
//! # async fn main() -> Result<()> {
//! let app = App::new();
//! app.add(Plugin::new("clock", async |ctx| {
//!     ctx.on(Tick, async |count| info!(count, "tick"));
//! }))?;
//! app.start().await;
//! app.root().emit(Tick, &1).await;
//! app.stop().await;
//! # Ok(())
//! # }
//! ```

mod app;
pub mod builds;
pub mod catalog;
pub mod config;
pub mod control;
mod folders;
mod loader;
mod management;
mod source;
pub mod watch;

pub use aalis_kernel::Options;
pub use app::{App, AppBuilder};
pub use source::{Code, Library};
