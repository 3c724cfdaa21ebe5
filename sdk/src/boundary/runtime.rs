//! Which tokio runtime a plugin's code finds itself in, whatever thread calls it.

use std::sync::Arc;

use aalis_abi::{Environment, contain};
use tokio::runtime::{EnterGuard, Handle};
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

    #[inline(never)]
    fn enter_anew(&self) -> Option<<&Self as Environment>::Guard> {
        match self {
            Self::Library => library::runtime::enter().map(|entered| (entered, None)),
            Self::Program(program) => Some((enter(&program.0), Some(program.1.enter()))),
        }
    }

    /// `None` once a library's runtime has stopped.
    pub fn handle(&self) -> Option<Handle> {
        match self {
            Self::Library => library::runtime::handle(),
            Self::Program(program) => Some(program.0.clone()),
        }
    }
}

impl<'a> Environment for &'a Runtime {
    type Guard = (Entered, Option<tracing::span::Entered<'a>>);

    #[inline(always)]
    fn enter(self) -> Option<Self::Guard> {
        let is_entered = matches!(self, Runtime::Library) && library::runtime::stays_entered();
        if is_entered { None } else { self.enter_anew() }
    }
}

/// A runtime that is entered until this is dropped.
pub struct Entered(Option<EnterGuard<'static>>);

pub fn enter(handle: &Handle) -> Entered {
    // SAFETY: the guard holds no reference to the handle, only a marker of its lifetime; the
    // thread's context has a clone of its own.
    Entered(Some(unsafe {
        std::mem::transmute::<EnterGuard<'_>, EnterGuard<'static>>(handle.enter())
    }))
}

impl Drop for Entered {
    fn drop(&mut self) {
        // Tokio panics here if the plugin has leaked a guard of its own.
        _ = contain(|| drop(self.0.take()));
    }
}
