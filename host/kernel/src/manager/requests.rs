//! Requests. Each returns at once; [`Kernel::carried_out`] waits for the outcome.

use std::sync::Arc;

use aalis_abi::method;

use super::{Book, Refusal, Spec, State};
use crate::entry::Subject;
use crate::kernel::Kernel;

impl Kernel {
    fn request<T>(
        &self,
        change: impl FnOnce(&mut Book) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        self.core.manager.request(&self.core, |book| {
            book.root = Arc::downgrade(&self.root);
            if book.stopping { Err(Refusal("the app has stopped".into())) } else { change(book) }
        })
    }

    /// Registers instances and unloads others, as one request. An id that is registered already
    /// is reloaded if its source or config differs. Returns the specs that it refused.
    pub fn update(&self, register: Vec<Spec>, unload: &[Arc<str>]) -> Vec<(Arc<str>, Refusal)> {
        let mut refused = Vec::new();
        let ids: Vec<_> = register.iter().map(|spec| spec.id.clone()).collect();
        let taken = self.request(|book| {
            for id in unload {
                _ = book.get(id).map(|instance| instance.unloaded = true);
            }
            for spec in register {
                match spec.check() {
                    Ok(()) => book.put(spec),
                    Err(refusal) => refused.push((spec.id, refusal)),
                }
            }
            Ok(())
        });
        match taken {
            Ok(()) => refused,
            Err(Refusal(why)) => ids.into_iter().map(|id| (id, Refusal(why.clone()))).collect(),
        }
    }

    /// What is wanted of an instance now.
    pub fn spec(&self, id: &str) -> Option<Spec> {
        let book = self.core.manager.book.lock();
        book.instances.get(id).filter(|instance| !instance.unloaded).map(|i| i.spec.clone())
    }

    pub fn unload(&self, id: &str) -> Result<(), Refusal> {
        self.request(|book| book.get(id).map(|instance| instance.unloaded = true))
    }

    /// Enabling also tries a failed instance again.
    pub fn set_enabled(&self, id: &str, enabled: bool) -> Result<(), Refusal> {
        self.request(|book| {
            let instance = book.get(id)?;
            Spec { enabled, ..instance.spec.clone() }.check()?;
            instance.spec.enabled = enabled;
            instance.stale |= matches!(instance.state, State::Error | State::Disposed);
            Ok(())
        })
    }

    /// Replaces the instance's activation with a new one.
    pub fn bounce(&self, id: &str) -> Result<(), Refusal> {
        self.request(|book| book.get(id).map(|instance| instance.stale = true))
    }

    /// Gives the instance a new config, as JSON.
    pub fn configure(&self, id: &str, config: &str) -> Result<(), Refusal> {
        self.request(|book| {
            let instance = book.get(id)?;
            instance.stale |= *instance.spec.config != *config;
            instance.spec.config = config.into();
            Ok(())
        })
    }

    /// Has each running library ask again which of its logs are wanted.
    pub async fn refresh_logs(&self) {
        let plugins: Vec<_> = {
            let book = self.core.manager.book.lock();
            let running = book.instances.values().filter_map(|instance| instance.running.as_ref());
            running.map(|running| running.plugin.clone()).collect()
        };
        for plugin in plugins {
            _ = plugin.invoke(method::REFRESH_LOGS, String::new(), Subject::None).await;
        }
    }
}
