//! Hooks: data passes through each plugin's middleware, which may change it or stop it.

use aalis_abi::Role;

use crate::boundary::{Middleware, Next, SendFn};
use crate::context::registration;
use crate::declared::{Declared, copyable};
use crate::{Context, IntoOutcome, Payload, Registration, Result};

/// Declares hooks, each with its data and its name.
///
/// ```
/// aalis_sdk::hook!(pub BeforeReply: String = "reply:before");
/// ```
#[macro_export]
macro_rules! hook {
    ($($declarations:tt)*) => { $crate::__declare!(Hook Hook $($declarations)*); };
}

/// A hook declared with [`hook!`].
pub struct Hook<T: 'static> {
    declared: &'static Declared<T>,
    warn_on_stop: bool,
}

copyable!(Hook);

impl<T> Hook<T> {
    #[doc(hidden)]
    pub const fn new(declared: &'static Declared<T>) -> Self {
        Self { declared, warn_on_stop: false }
    }

    /// The same hook, for a run that logs a warning with the name of a middleware that stops it.
    pub const fn warn_on_stop(self) -> Self {
        Self { warn_on_stop: true, ..self }
    }
}

impl Context {
    /// Adds a layer to the hook's onion, inside those registered earlier. It goes on inwards with
    /// `next.run(data)`, and stops the run by not calling that.
    pub fn middleware<T: Payload, F, R>(&self, hook: Hook<T>, middleware: F) -> Registration
    where
        F: for<'a> AsyncFn(&'a mut T, Next<'a, T>) -> R + Send + Sync + 'static,
        F: for<'a> SendFn<(&'a mut T, Next<'a, T>)>,
        R: IntoOutcome,
    {
        let Declared { name, shape } = hook.declared;
        self.register(&registration(Role::Member, *name), Middleware(shape, middleware))
    }

    /// Passes `data` through the hook's middleware. Returns whether the run reached the end, or
    /// the error of a middleware that failed or panicked.
    pub async fn run_hook<T: Payload>(&self, hook: Hook<T>, data: &mut T) -> Result<bool> {
        self.run_hook_with(hook, data, async |_| ()).await
    }

    /// Like [`Context::run_hook`], with a default action at the centre of the onion.
    #[inline(always)]
    pub async fn run_hook_with<T: Payload, F, R>(
        &self,
        hook: Hook<T>,
        data: &mut T,
        action: F,
    ) -> Result<bool>
    where
        F: for<'a> AsyncFnOnce(&'a mut T) -> R + for<'a> SendFn<(&'a mut T,)> + Send,
        R: IntoOutcome,
    {
        let hook = (&hook.declared.name, &hook.declared.shape, hook.warn_on_stop);
        Ok(self.0.scope.run_hook(&self.0.runtime, hook, data, action).await?)
    }
}
