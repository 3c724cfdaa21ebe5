//! What the driver does next. Providers start before their consumers.

use std::collections::HashSet;
use std::sync::Arc;

use aalis_abi::{Contract, Kind, Manifest, Name};

use super::{Book, Instance, Key, Spec, State, needs};
use crate::channel::Channel;
use crate::kernel::Core;

pub(super) enum Action {
    /// Activates an instance, in place of its running activation if it has one.
    Activate(Spec),
    /// Stops these instances, in this order.
    Stop(Vec<Arc<str>>),
}

impl Core {
    pub(super) fn contract(&self, contract: &Contract) -> Arc<Channel> {
        let version = contract.version.to_string();
        self.directory.channel(&Name::declared(Kind::Service, &contract.name, &version))
    }

    /// Whether `contract` has a provider from an instance that passes `counts`.
    pub(super) fn is_provided(&self, contract: &Contract, counts: impl Fn(&str) -> bool) -> bool {
        let channel = self.contract(contract);
        let locked = channel.lock();
        locked.members.seats.values().any(|provider| counts(&provider.scope.activation.instance))
    }

    /// The required services that nobody else provides.
    pub(super) fn missing<'a>(&self, spec: &'a Spec) -> impl Iterator<Item = &'a Contract> {
        let requires = spec.source.manifest().requires.iter();
        requires.filter(|contract| !self.is_provided(contract, |instance| instance != &*spec.id))
    }

    /// The seat and instance of each needed service's winner, for a plugin that bounces on a change.
    pub(super) fn winners(&self, spec: &Spec) -> Vec<Option<(u64, Arc<str>)>> {
        let manifest: &Manifest = spec.source.manifest();
        let winner = |contract| {
            let winner = self.contract(contract).winner()?;
            Some((winner.seat, winner.scope.activation.instance.clone())).filter(|w| w.1 != spec.id)
        };
        needs(manifest).filter(|_| manifest.bounce).map(winner).collect()
    }
}

impl Book {
    pub(super) fn next_action(&mut self, core: &Core) -> Option<Action> {
        if let Some(newest) = self.started.values().next_back().filter(|_| self.stopping) {
            return Some(Action::Stop(self.with_dependents(core, newest)));
        }
        // Removals go first, since what starts may need their ports, or their room.
        while let Some(order) = self.departing.pop_last() {
            let id = self.started.get(&order);
            if let Some(id) = id.filter(|id| !self.should_run(&self.instances[*id])) {
                self.has_news = true;
                return Some(Action::Stop(self.with_dependents(core, id)));
            }
        }
        loop {
            let id = self.deferred.pop().or_else(|| self.dirty.pop_first().map(|(_, id)| id))?;
            let Some(instance) = self.instances.get(&id) else { continue };
            if let Some(provider) = self.provider_to_look_at(instance).cloned() {
                self.dirty.remove(&provider);
                self.deferred.extend([id, provider.1]);
            } else if let Some(action) = self.decide(core, &id) {
                self.has_news = true;
                return Some(action);
            }
        }
    }

    /// A provider that may be about to start, and so goes before `instance`. An optional service
    /// does not make it wait, so that one is followed through the instances that are pending.
    fn provider_to_look_at<'a>(&'a self, instance: &'a Instance) -> Option<&'a Key> {
        let of = |contract: &Contract| self.providers.get(&contract.name).into_iter().flatten();
        let manifest = instance.spec.source.manifest();
        let direct = needs(manifest).flat_map(of).filter(|key| self.dirty.contains(key)).min();
        direct.or_else(|| {
            let (mut stack, mut seen) =
                (Vec::from_iter(manifest.optional.iter().flat_map(of)), HashSet::new());
            while let Some(key) = stack.pop() {
                let provider = &self.instances[&key.1];
                if self.dirty.contains(key) {
                    return Some(key);
                } else if provider.state == State::Pending && seen.insert(key) {
                    stack.extend(needs(provider.spec.source.manifest()).flat_map(of));
                }
            }
            None
        })
    }

    fn decide(&mut self, core: &Core, id: &Arc<str>) -> Option<Action> {
        let instance = &self.instances[id];
        let should_run = self.should_run(instance);
        let can_start = || core.missing(&instance.spec).next().is_none();
        let state = match &instance.running {
            Some(running) => {
                let has_lost_service = core.missing(&running.spec).next().is_some();
                if !should_run || has_lost_service || running.scope.disposing.is_set() {
                    return Some(Action::Stop(self.with_dependents(core, id)));
                }
                let is_due = instance.stale || running.winners != core.winners(&running.spec);
                if !is_due || !can_start() {
                    return None;
                }
                if let Some(consumer) = self.stranded(core, &running.spec, &instance.spec) {
                    let stop = self.with_dependents(core, consumer);
                    // Before the consumer is looked at again, and starts.
                    self.deferred.push(id.clone());
                    return Some(Action::Stop(stop));
                }
                return Some(self.begin_activation(id));
            }
            None if instance.unloaded || instance.returning => {
                self.has_news = true;
                if let Some(returning) = self.take(id).filter(|instance| !instance.unloaded) {
                    self.put(returning.spec);
                }
                return None;
            }
            None if self.stopping => State::Disposed,
            None if !should_run => State::Disabled,
            None if !instance.stale => return None,
            None if can_start() => return Some(self.begin_activation(id)),
            None => State::Pending,
        };
        let instance = self.instances.get_mut(id)?;
        self.has_news |= instance.state != state;
        (instance.state, instance.stale) = (state, true);
        None
    }

    fn begin_activation(&mut self, id: &str) -> Action {
        let instance = self.instances.get_mut(id).expect("the driver has just seen it");
        (instance.state, instance.stale) = (State::Activating, false);
        Action::Activate(instance.spec.clone())
    }
}
