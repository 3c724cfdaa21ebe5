//! How a call fails. Only a kind and a message cross; each side keeps its own copy.

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Why a call to another plugin failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault(Box<(FaultKind, String)>);

/// The cause of a [`Fault`], for callers that react to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultKind {
    /// The callee returned an error, or could not understand its input.
    Failed = 0,
    /// The callee panicked.
    Panicked = 1,
    /// The callee's context was disposed, so the call did not start.
    Gone = 2,
    /// The callee is being replaced, so the call did not start.
    Reloading = 3,
    /// The call was stopped midway, because its context could not wait any longer.
    Cancelled = 4,
    /// The callee has no such method.
    Unsupported = 5,
}

impl FaultKind {
    /// Kinds that a later version adds read as plain failures.
    pub(crate) fn from_code(code: u32) -> Self {
        [Self::Panicked, Self::Gone, Self::Reloading, Self::Cancelled, Self::Unsupported]
            .into_iter()
            .find(|kind| *kind as u32 == code)
            .unwrap_or(Self::Failed)
    }
}

impl Fault {
    #[cold]
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self(Box::new((kind, message.into())))
    }

    /// A fault of the kind [`FaultKind::Failed`].
    #[cold]
    pub fn failed(message: impl fmt::Display) -> Self {
        Self::new(FaultKind::Failed, message.to_string())
    }

    pub fn kind(&self) -> FaultKind {
        self.0.0
    }

    pub fn message(&self) -> &str {
        &self.0.1
    }

    #[cold]
    fn from_panic(panic: Box<dyn Any + Send>) -> Self {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("(no message)");
        let fault = Self::new(FaultKind::Panicked, format!("panicked: {text}"));
        // The payload's own `Drop` may panic too.
        if let Err(again) = catch_unwind(AssertUnwindSafe(|| drop(panic))) {
            std::mem::forget(again);
        }
        fault
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Fault {}

/// Runs `work` and turns a panic into a fault. A panic cannot be caught in another library, so
/// every function that the other side calls runs its author's code through this one.
#[inline(always)]
pub fn contain<R>(work: impl FnOnce() -> R) -> Result<R, Fault> {
    catch_unwind(AssertUnwindSafe(work)).map_err(Fault::from_panic)
}
