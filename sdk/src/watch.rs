//! `when_service`: work that follows a service's winner.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::{Mutex, MutexGuard, PoisonError};

use aalis_abi::{Outcome, Role, method};

use crate::boundary::{Callee, Request, SendFn, call_fn};
use crate::context::registration;
use crate::outcome::{Boxed, Undo, failure};
use crate::services::unsupported;
use crate::{Client, Context, Provider, Registration, Result, Service};

struct Watcher<C, F, Kind> {
    attach: F,
    /// By the attachment's number.
    undo: Mutex<HashMap<u64, Boxed>>,
    types: PhantomData<fn(C, Kind)>,
}

impl<C, F, Kind> Watcher<C, F, Kind> {
    fn undo(&self) -> MutexGuard<'_, HashMap<u64, Boxed>> {
        self.undo.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<C: Client, F, U: Undo<Kind>, Kind: 'static> Callee for Watcher<C, F, Kind>
where
    F: AsyncFn(C) -> Result<U> + SendFn<(C,)> + Send + Sync + 'static,
{
    type Subject = Option<Provider>;

    async fn call<'a>(&'a self, mut request: Request<'a>, winner: Option<Provider>) -> Outcome {
        let number: u64 = request.decode()?;
        match (request.method(), winner) {
            (method::ATTACH, Some(winner)) => {
                let undo = call_fn(&self.attach, C::new(winner)).await.map_err(failure)?;
                self.undo().extend(undo.into_future().map(|undo| (number, undo)));
                Ok(())
            }
            (method::DETACH, _) => {
                let Some(undo) = self.undo().remove(&number) else { return Ok(()) };
                undo.await.map_err(failure)
            }
            _ => unsupported(),
        }
    }
}

impl Context {
    /// Calls `attach` with the service's winner, as soon as there is one and again for each new
    /// one. What it returns, `()` or an `async` block, runs when that winner changes or goes, or
    /// when this context is disposed. The next `attach` waits only for its first `.await`.
    pub fn when_service<C: Client, F, U: Undo<Kind>, Kind: 'static>(
        &self,
        service: Service<C>,
        attach: F,
    ) -> Registration
    where
        F: AsyncFn(C) -> Result<U> + SendFn<(C,)> + Send + Sync + 'static,
    {
        self.watch(Role::Watcher, service, attach)
    }

    pub(crate) fn watch<C: Client, F, U: Undo<Kind>, Kind: 'static>(
        &self,
        role: Role,
        service: Service<C>,
        attach: F,
    ) -> Registration
    where
        F: AsyncFn(C) -> Result<U> + SendFn<(C,)> + Send + Sync + 'static,
    {
        let watcher = Watcher { attach, undo: Mutex::default(), types: PhantomData::<fn(C, Kind)> };
        self.register(&registration(role, service.name), watcher)
    }
}
