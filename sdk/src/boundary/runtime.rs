//! Which tokio runtime a plugin's code finds itself in, whatever thread calls it.

use std::sync::Arc;

use aalis_abi::Environment;
use tokio::runtime::Handle;
use tracing::Span;

use super::library;

#[derive(Clone)]
pub enum Runtime {
    /// The loaded library's own.
    Library,
    /// The embedding program's, with the span that names a statically linked instance.
    Program(Arc<(Handle, Span)>),
}

impl Runtime {
    pub fn program(handle: Handle, span: Span) -> Self {
        Self::Program(Arc::new((handle, span)))
    }

    /// `None` once a library's runtime has stopped.
    pub fn handle(&self) -> Option<Handle> {
        match self {
            Self::Library => library::runtime::handle(),
            Self::Program(program) => Some(program.0.clone()),
        }
    }
}

impl Environment for &Runtime {
    #[inline(always)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        let _entered = match self {
            Runtime::Library => library::runtime::enter().map(|entered| (entered, None)),
            Runtime::Program(program) => Some((enter(&program.0), Some(program.1.enter()))),
        };
        work()
    }
}

/// A runtime that is entered until this is dropped.
pub type Entered = tokio::runtime::EnterGuard<'static>;

pub fn enter(handle: &Handle) -> Entered {
    // SAFETY: the guard holds no reference to the handle, only a marker of its lifetime; the
    // thread's context has a clone of its own.
    unsafe { std::mem::transmute::<tokio::runtime::EnterGuard<'_>, Entered>(handle.enter()) }
}
