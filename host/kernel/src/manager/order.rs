//! What the driver does next: providers start before their consumers, and stop after them.

use std::collections::HashSet;
use std::sync::Arc;

use aalis_abi::{Contract, Kind, Manifest, Name};

use super::{Book, Instance, Spec, State, needs};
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
        loop {
            let id = self.deferred.pop().or_else(|| self.dirty.pop_first().map(|(_, id)| id))?;
            let Some(instance) = self.instances.get(&id) else { continue };
            let providers = needs(instance.spec.source.manifest())
                .filter_map(|contract| self.providers.get(&contract.name));
            let first = providers.flatten().filter(|key| self.dirty.contains(key)).min().cloned();
            if let Some(provider) = first {
                self.dirty.remove(&provider);
                self.deferred.extend([id, provider.1]);
            } else if let Some(action) = self.decide(core, &id) {
                self.has_news = true;
                return Some(action);
            }
        }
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

    /// A running consumer that would be left without a provider if `new` replaced `old`.
    fn stranded(&self, core: &Core, old: &Spec, new: &Spec) -> Option<&Arc<str>> {
        let channel = |contract| core.contract(contract);
        let is_same = |a, b| Arc::ptr_eq(&channel(a), &channel(b));
        let (before, after) = (&old.source.manifest().provides, &new.source.manifest().provides);
        let mut lost = before.iter().filter(|contract| {
            !after.iter().any(|kept| is_same(contract, kept))
                && !core.is_provided(contract, |instance| instance != &*old.id)
        });
        lost.find_map(|lost| {
            let consumers = self.consumers.get(&lost.name)?.iter();
            let running = consumers.filter_map(|(_, id)| self.instances[id].running.as_ref());
            let requires = |spec: &&Spec| {
                spec.source
                    .manifest()
                    .requires
                    .iter()
                    .any(|c| Arc::ptr_eq(&core.contract(c), &channel(lost)))
            };
            running.map(|running| &running.spec).find(requires).map(|spec| &spec.id)
        })
    }

    /// `id` and all that must stop with it, consumers first.
    fn with_dependents(&self, core: &Core, id: &Arc<str>) -> Vec<Arc<str>> {
        let order = self.consumers_first(vec![id], |consumer, _, so_far| {
            self.must_stop(core, consumer, so_far)
        });
        // A cycle must be broken where the consumer can do without the provider.
        let leaving: HashSet<_> = order.iter().map(|id| &***id).collect();
        let order = self.consumers_first(order, |consumer, service, _| {
            let specs = consumer.running.iter().map(|running| &running.spec);
            let mut requires = specs.flat_map(|spec| &spec.source.manifest().requires);
            let stays = |instance: &str| !leaving.contains(instance);
            !stays(&consumer.spec.id)
                && requires.any(|c| c.name == service && !core.is_provided(c, stays))
        });
        order.into_iter().cloned().collect()
    }

    /// `ids` in turn, each after those of its consumers that pass `goes_first`, and after theirs.
    fn consumers_first<'a>(
        &'a self,
        ids: Vec<&'a Arc<str>>,
        goes_first: impl Fn(&Instance, &str, &HashSet<&str>) -> bool,
    ) -> Vec<&'a Arc<str>> {
        let (mut order, mut seen) = (Vec::new(), HashSet::new());
        // An explicit stack, since chains may be of any depth.
        let mut stack: Vec<_> = ids.into_iter().rev().map(|id| (id, false)).collect();
        while let Some((id, expanded)) = stack.pop() {
            if expanded {
                order.push(id);
            } else if seen.insert(&**id) {
                stack.push((id, true));
                let Some(running) = &self.instances[id].running else { continue };
                for entry in running.scope.all_entries() {
                    let Some(provider) = entry.duty.provider() else { continue };
                    let service = &provider.channel.name;
                    let consumers = self.consumers.get(service).into_iter().flatten();
                    let first =
                        consumers.filter(|(_, id)| goes_first(&self.instances[id], service, &seen));
                    stack.extend(first.map(|(_, id)| (id, false)));
                }
            }
        }
        order
    }

    /// Whether a consumer has to stop before the instances in `leaving` do.
    fn must_stop(&self, core: &Core, consumer: &Instance, leaving: &HashSet<&str>) -> bool {
        let Some(running) = &consumer.running else { return false };
        let stays = |instance: &str| !leaving.contains(instance) && instance != &*consumer.spec.id;
        !self.should_run(consumer)
            || running.spec.source.manifest().requires.iter().any(|c| !core.is_provided(c, stays))
            || running.winners.iter().flatten().any(|(_, instance)| !stays(instance))
    }
}
