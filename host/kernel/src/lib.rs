//! The Aalis kernel: contexts, the four primitives and the plugin manager.
//!
//! It knows nothing of files, of loading libraries or of any domain. Plugins reach it only through
//! [`TABLE`], whether they are loaded or linked in; a host drives it through [`Kernel`].

mod channel;
mod directory;
mod dispatch;
mod duty;
mod entry;
mod events;
pub mod executor;
mod guard;
mod image;
mod kernel;
mod lineage;
mod manager;
mod registry;
mod scope;
mod services;
mod shared;
mod signal;
mod swap;
mod table;
mod teardown;
mod watch;

pub use image::Image;
pub use kernel::{Kernel, Options, WouldDeadlock, current_subscriber};
pub use manager::{Loaded, Refusal, Source, Spec, State, Status};
pub use table::TABLE;
