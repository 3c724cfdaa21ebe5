//! The one task that starts, replaces and stops instances.

use std::future::pending;
use std::sync::Arc;

use aalis_abi::builtin::{PLUGIN_LOADED, PLUGIN_UNLOADED, PLUGINS_CHANGED};
use tracing::{error, info};

use super::activation::Running;
use super::order::Action;
use super::{Instance, Spec, State};
use crate::executor::within;
use crate::kernel::Core;
use crate::scope::Scope;
use crate::signal::{Ticket, wait_for};
use crate::swap::Swap;

pub(super) async fn drive(root: Arc<Scope>, _settling: Ticket) {
    let driver = Driver { core: root.core.clone(), root };
    let (core, manager) = (&driver.core, &driver.core.manager);
    let has_news = loop {
        let action = {
            let mut book = manager.book.lock();
            let Some(action) = book.next_action(core) else {
                book.driving = false;
                break std::mem::take(&mut book.has_news) && !book.stopping;
            };
            action
        };
        match action {
            Action::Activate(spec) => driver.activate(spec).await,
            Action::Stop(ids) => {
                for id in &ids {
                    driver.stop(id).await;
                }
            }
        }
    };
    if has_news {
        core.notify(PLUGINS_CHANGED, ());
    }
    manager.changed.notify_waiters();
}

struct Driver {
    core: Arc<Core>,
    root: Arc<Scope>,
}

/// How an attempt to apply ended.
enum Attempt {
    Active(Running),
    Failed(String),
    /// The instance was unloaded or disabled, or the app stopped, meanwhile.
    Unwanted,
}

/// What a replaced activation leaves to its successor.
struct Legacy {
    state: Option<String>,
    order: u64,
}

impl Driver {
    /// Only the driver takes an instance out of the book, so its own is always there.
    fn with<T>(&self, id: &str, change: impl FnOnce(&mut Instance) -> T) -> T {
        change(self.core.manager.book.lock().instances.get_mut(id).expect("it is in the book"))
    }

    fn take_running(&self, id: &str) -> Option<Running> {
        let mut book = self.core.manager.book.lock();
        let running = book.instances.get_mut(id)?.running.take()?;
        book.started.remove(&running.order);
        Some(running)
    }

    fn notify(&self, notice: &str, id: &str) {
        if !self.core.manager.book.lock().stopping {
            self.core.notify(notice, id);
        }
    }

    async fn unwanted(&self, id: &str) {
        let manager = &self.core.manager;
        wait_for(&manager.changed, || {
            let book = manager.book.lock();
            (!book.should_run(&book.instances[id])).then_some(())
        })
        .await;
    }

    /// Waits until an activation is no longer worth waiting for. In a swap its consumers are still
    /// running, so a provider gets the item timeout to arrive and then stop after them.
    async fn given_up(&self, spec: &Spec, in_swap: bool) {
        self.unwanted(&spec.id).await;
        if in_swap && !spec.source.manifest().provides.is_empty() {
            within(self.core.options().dispose_timeout, pending::<()>()).await;
        }
    }

    /// Leaves it to the next look at the book to say what a stopped instance becomes.
    fn look_again(&self, id: &str) {
        let mut book = self.core.manager.book.lock();
        let key = book.instances[id].key();
        book.dirty.insert(key);
    }

    async fn stop(&self, id: &str) {
        let Some(running) = self.take_running(id) else { return };
        let disposed_itself = running.scope.disposing.is_set();
        self.with(id, |instance| instance.stale |= !disposed_itself);
        running.end().await;
        running.close().await;
        self.with(id, |instance| {
            instance.state = if disposed_itself { State::Disposed } else { State::Pending };
        });
        self.look_again(id);
        info!(instance = %id, "stopped");
        self.notify(PLUGIN_UNLOADED, id);
    }

    async fn activate(&self, spec: Spec) {
        let id = &*spec.id.clone();
        let Some(prepared) = Running::prepare(&self.root, spec.clone(), self.unwanted(id)).await
        else {
            return self.record(id, Attempt::Unwanted, None, false);
        };
        let is_running = self.with(id, |instance| instance.running.is_some());
        if let (Err(reason), true) = (&prepared, is_running) {
            error!(instance = %id, "reload refused, so the running build stays: {reason}");
            return self.with(id, |instance| {
                (instance.state, instance.error) = (State::Active, Some(reason.clone()));
                // Or a plugin that bounces on a new winner would be tried again and again.
                if let Some(running) = &mut instance.running {
                    running.winners = self.core.winners(&running.spec);
                }
            });
        }

        let old = self.take_running(id);
        let swap = match &old {
            Some(old) => Some(self.make_way(old).await),
            None => None,
        };
        let legacy = old.as_ref().map(|old| Legacy {
            state: old.scope.activation.handed_over.lock().take(),
            order: old.order,
        });
        let mut ended = Vec::from_iter(old);
        let mut attempt = self.attempt(prepared, legacy.as_ref(), &mut ended).await;
        let mut failure = None;
        if let Attempt::Failed(reason) = &attempt {
            error!(instance = %id, "failed to start: {reason}");
            failure = Some(reason.clone());
            let last_good = self.with(id, |instance| instance.last_good.clone());
            let is_worth_trying = |good: &Spec| swap.is_some() || !good.runs_like(&spec);
            if let Some(good) = last_good.filter(is_worth_trying)
                && self.core.missing(&good).next().is_none()
            {
                let given_up = self.given_up(&good, legacy.is_some());
                attempt = match Running::prepare(&self.root, good.clone(), given_up).await {
                    Some(prepared) => self.attempt(prepared, legacy.as_ref(), &mut ended).await,
                    None => Attempt::Unwanted,
                };
                if let Attempt::Failed(again) = &attempt {
                    error!(instance = %id, "the last good build failed to start too: {again}");
                    failure = Some(format!(
                        "{reason}; and the rollback failed: {again}",
                        reason = failure.unwrap_or_default()
                    ));
                }
            }
        }

        if let Some(swap) = &swap {
            swap.end(if let Attempt::Active(new) = &attempt { Some(&new.scope) } else { None })
                .await;
            self.notify(PLUGIN_UNLOADED, id);
        }
        self.record(id, attempt, failure, swap.is_some());
        for ended in ended {
            ended.close().await;
        }
    }

    /// Begins a swap, and ends the old activation.
    async fn make_way(&self, old: &Running) -> Arc<Swap> {
        let (swap, options) = (Swap::begin(&old.scope), self.core.options());
        tokio::select! {
            biased;
            () = swap.drain(&old.scope, options.drain_timeout) => {}
            // Then the calls get only the item timeout, as in any disposal.
            () = self.unwanted(&old.spec.id) => {}
        }
        old.end().await;
        swap
    }

    async fn attempt(
        &self,
        prepared: Result<Running, String>,
        legacy: Option<&Legacy>,
        ended: &mut Vec<Running>,
    ) -> Attempt {
        let mut running = match prepared {
            Ok(running) => running,
            Err(reason) => return Attempt::Failed(reason),
        };
        if let Some(legacy) = legacy {
            running.scope.activation.inherited.lock().clone_from(&legacy.state);
            running.order = legacy.order;
        }
        let spec = running.spec.clone();
        let attempt = match running.apply(self.given_up(&spec, legacy.is_some())).await {
            Some(Ok(())) => return Attempt::Active(running),
            Some(Err(reason)) => Attempt::Failed(reason),
            None => Attempt::Unwanted,
        };
        running.end().await;
        ended.push(running);
        attempt
    }

    fn record(&self, id: &str, attempt: Attempt, failure: Option<String>, swapped: bool) {
        let running = match attempt {
            Attempt::Active(running) => running,
            Attempt::Failed(_) => {
                return self.with(id, |i| (i.state, i.error) = (State::Error, failure));
            }
            Attempt::Unwanted => {
                self.with(id, |instance| {
                    let is_running = instance.running.is_some();
                    instance.state = if is_running { State::Active } else { State::Pending };
                    instance.stale = true;
                });
                return self.look_again(id);
            }
        };
        let version = &running.spec.source.manifest().version;
        match (&failure, swapped) {
            (Some(_), _) => info!(instance = %id, %version, "rolled back to the last good build"),
            (None, true) => info!(instance = %id, %version, "reloaded"),
            (None, false) => info!(instance = %id, %version, "started"),
        }
        {
            let mut book = self.core.manager.book.lock();
            book.started.insert(running.order, running.spec.id.clone());
            let instance = book.instances.get_mut(id).expect("it is in the book");
            let is_as_wanted = instance.spec.runs_like(&running.spec);
            (instance.state, instance.error) = (State::Active, failure);
            instance.generation += 1;
            instance.last_good = Some(running.spec.clone());
            instance.running = Some(running);
            // A request may have listed it under another build's services meanwhile.
            if !is_as_wanted && let Some(instance) = book.take(id) {
                book.insert(instance);
            }
        }
        self.notify(PLUGIN_LOADED, id);
    }
}
