//! Everything that crosses a library boundary in Aalis, and the glue that both sides share.
//!
//! A library exports one [`Export`]. Through it the plugin asks the host for [`Table`]s by id, and
//! hands back a [`Handler`]. From then on, all that the plugin gives the host is a `Handler`, and
//! all asynchronous work in either direction advances by [`Turn`]s.
//!
//! Three rules hold throughout:
//!
//! - **Text is lent**, for the length of one call. The receiver copies what it keeps.
//! - **Nothing unwinds** out of a function here.
//! - **A released type never changes.** The boundary grows by new tables and new method names.
//!
//! Any function may be called on any thread.

#![expect(unsafe_code, reason = "this crate is the boundary")]

mod export;
mod fault;
mod handler;
mod kernel;
mod logs;
mod manifest;
mod name;
mod payload;
mod text;
mod threads;
mod turn;
mod waker;

pub use export::{Attach, EXPORT_SYMBOL, Export, Host, Layout, Table};
pub use fault::{Fault, FaultKind, contain};
pub use handler::{Call, Handler, method};
pub use kernel::{Cursor, Endpoint, HookRun, Identity, KernelTable, Registration, Role, Scope};
pub use logs::{Field, FieldValue, Level, LogTable};
pub use manifest::{Contract, MANIFEST_SECTIONS, Manifest};
pub use name::{Kind, Name, builtin, series};
pub use payload::{JsonInput, JsonOutput, Payload};
pub use text::{List, Sink, Text};
pub use threads::{Destructor, ThreadMain, ThreadTable};
pub use turn::{Environment, Frame, Outcome, Progress, Rest, Step, Turn};
pub use waker::{HeldWaker, LentWaker, WakerTable};

/// Changes only when old plugins can no longer load.
pub const ABI_VERSION: u32 = 1;
