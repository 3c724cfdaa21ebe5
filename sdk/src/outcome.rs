//! What handlers may return, and how their errors cross.

use std::pin::Pin;

use aalis_abi::{Fault, FaultKind};

use crate::{Error, Result};

/// What a handler returns: nothing, or `Result<()>`.
#[diagnostic::on_unimplemented(
    message = "a handler returns `()` or `aalis_sdk::Result<()>`, not `{Self}`"
)]
pub trait IntoOutcome: Send + 'static {
    /// Treats nothing as success.
    fn into_result(self) -> Result<()>;
}

impl IntoOutcome for () {
    #[inline(always)]
    fn into_result(self) -> Result<()> {
        Ok(())
    }
}

impl IntoOutcome for Result<()> {
    #[inline(always)]
    fn into_result(self) -> Result<()> {
        self
    }
}

pub(crate) type Boxed = Pin<Box<dyn Future<Output = Result<()>> + Send>>;

/// What undoes a [`when_service`](crate::Context::when_service) callback: `()` for nothing, or an
/// `async` block, which is run then.
pub trait Undo<Kind>: Send + 'static {
    #[doc(hidden)]
    fn into_future(self) -> Option<Boxed>;
}

impl Undo<()> for () {
    fn into_future(self) -> Option<Boxed> {
        None
    }
}

impl<F: Future<Output: IntoOutcome> + Send + 'static> Undo<Boxed> for F {
    fn into_future(self) -> Option<Boxed> {
        Some(Box::pin(async { self.await.into_result() }))
    }
}

/// An error of the callee's own. Even if a fault caused it, the callee did start.
#[cold]
pub(crate) fn failure(error: Error) -> Fault {
    Fault::failed(format!("{error:#}"))
}

/// An error that keeps its kind on its way out through middleware.
#[cold]
pub(crate) fn passed_on(error: Error) -> Fault {
    Fault::new(error.downcast_ref().map_or(FaultKind::Failed, Fault::kind), format!("{error:#}"))
}
