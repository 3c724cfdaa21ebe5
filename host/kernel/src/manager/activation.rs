//! One activation's life: load, check, apply, dispose, stop, close.

use std::sync::Arc;

use aalis_abi::{Fault, method, series};
use tracing::warn;

use super::{Loaded, Spec};
use crate::duty::Duty;
use crate::entry::{Entry, Subject};
use crate::executor::within;
use crate::scope::{Activation, Scope};

pub(super) struct Running {
    pub spec: Spec,
    pub scope: Arc<Scope>,
    pub plugin: Arc<Entry>,
    /// The winners that it started with, if it bounces when they change.
    pub winners: Vec<Option<(u64, Arc<str>)>>,
    /// Its key in the book's `started`.
    pub order: u64,
    close: Option<Box<dyn FnOnce() + Send + Sync>>,
}

impl Running {
    /// Loads a build and has it check its config. Nothing else can tell that this has happened.
    /// Gives `None` if `unwanted` comes first.
    pub async fn prepare(
        root: &Arc<Scope>,
        spec: Spec,
        unwanted: impl Future<Output = ()>,
    ) -> Option<Result<Self, String>> {
        let mut loading = root.core.spawn(Self::load(root.clone(), spec));
        let outcome = tokio::select! {
            biased;
            () = unwanted => None,
            loaded = within(root.core.options().start_timeout, &mut loading) => match loaded {
                Some(loaded) => return Some(loaded),
                None => Some(Err("it did not load within start_timeout_ms".into())),
            },
        };
        let (core, limit) = (&root.core, root.core.options().dispose_timeout);
        let discarded = core.spawn(async move {
            if let Ok(late) = loading.await {
                late.discard().await;
            }
        });
        within(limit, discarded).await;
        outcome
    }

    async fn load(root: Arc<Scope>, spec: Spec) -> Result<Self, String> {
        let Loaded { plugin, image, close } = spec.source.load(&spec.id)?;
        let activation = Activation::new(spec.id.clone(), image);
        let (id, config) = (spec.id.clone(), spec.config.clone());
        let scope = Scope::new(&root.core, activation, Some(root.clone()), id, config);
        let plugin = Entry::new(&scope, Duty::Plugin, plugin);
        let check = plugin.clone().invoke(method::CHECK, spec.config.to_string(), Subject::None);
        let order = plugin.token;
        let loaded = Self { spec, scope, plugin, winners: Vec::new(), order, close };
        match check.await {
            Ok(()) => Ok(loaded),
            Err(fault) => {
                loaded.discard().await;
                Err(fault.to_string())
            }
        }
    }

    /// Applies it, unless `unwanted` comes first, which gives `None`.
    pub async fn apply(
        &mut self,
        unwanted: impl Future<Output = ()>,
    ) -> Option<Result<(), String>> {
        self.winners = self.scope.core.winners(&self.spec);
        if let Err(refusal) = self.scope.go_live() {
            return Some(Err(refusal));
        }
        // Sticky events wait for the whole verdict.
        let _applying = self.scope.applying.ticket();
        let applied = tokio::select! {
            biased;
            applied = self.scope.apply(self.plugin.clone()) => applied,
            () = unwanted => return None,
        };
        let applied = applied.map_err(|fault: Fault| fault.to_string());
        let verdict = applied.and_then(|()| self.check_provides());
        self.scope.state.lock().apply_failed = verdict.is_err();
        Some(verdict)
    }

    fn check_provides(&self) -> Result<(), String> {
        let entries = self.scope.all_entries();
        let live = entries.iter().filter(|entry| !entry.gate.is_closed());
        let provided: Vec<_> = live.filter_map(|entry| entry.duty.provider()).collect();
        let declared = &self.spec.source.manifest().provides;
        for contract in declared {
            let version = contract.version.to_string();
            let wanted = (contract.name.as_str(), series(&version));
            if !provided.iter().any(|p| (&*p.channel.name, &*p.channel.series) == wanted) {
                return Err(format!(
                    "it declares that it provides `{}`, but its apply did not; \
                     call ctx.provide, or drop the declaration",
                    contract.name
                ));
            }
        }
        if self.scope.core.options().dev {
            for name in provided.iter().map(|provider| &provider.channel.name) {
                if !declared.iter().any(|contract| contract.name == *name) {
                    warn!(instance = %self.scope, "it provides `{name}` without declaring it in `provides`");
                }
            }
        }
        Ok(())
    }

    /// Disposes it and stops its runtime, after which its ports and files are free.
    pub async fn end(&self) {
        let (scope, limit) = (&self.scope, self.scope.core.options().dispose_timeout);
        scope.begin_closing();
        scope.dispose_async(limit).await;
        self.stop_runtime().await;
    }

    async fn stop_runtime(&self) {
        if self.close.is_some() {
            let (scope, limit) = (&self.scope, self.scope.core.options().dispose_timeout);
            scope.activation.image.stopped.set();
            let stop = self.plugin.clone().invoke(method::STOP, String::new(), Subject::None);
            scope.supervise("stopping its runtime".into(), None, stop, limit).await;
        }
    }

    /// Lets go of an activation that has ended, and has its library closed.
    pub async fn close(self) {
        let Self { scope, plugin, close, .. } = self;
        let Some(close) = close else { return plugin.gate.close(crate::guard::Access::Gone) };
        let closing = async move {
            plugin.remove();
            Ok(close())
        };
        let limit = scope.core.options().dispose_timeout;
        scope.supervise("closing its library".into(), None, closing, limit).await;
    }

    /// Lets go of one that was never applied.
    async fn discard(self) {
        self.stop_runtime().await;
        self.close().await;
    }
}
