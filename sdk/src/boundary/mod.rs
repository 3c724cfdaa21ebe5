//! The plugin's side of the boundary. All of the SDK's `unsafe` is in here, behind safe types.

#![expect(unsafe_code, reason = "this module is the boundary")]

mod direct;
mod endpoint;
mod handler;
mod heap;
pub mod library;
mod middleware;
mod payload;
mod request;
mod runtime;
mod scope;
mod send;
mod work;

pub use direct::{Direct, Fallback, Fingerprint, Probe, Shape};
pub use endpoint::{Method, Provider, Shared};
pub use handler::{Callee, handler};
pub use heap::SharedHeap;
pub use middleware::{Middleware, Next};
pub use payload::Payload;
pub use request::Request;
pub use runtime::Runtime;
pub use scope::{Scope, root_context};
pub use send::{SendFn, call_fn, call_fn2};
