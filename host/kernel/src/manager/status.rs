//! What the manager says of each instance.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use aalis_abi::{Contract, Kind, Name};

use super::{Book, Instance};
use crate::kernel::{Core, Kernel};

/// How many instances the search for one cycle visits, so that a long chain stays cheap.
const CYCLE_SEARCH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Pending,
    Activating,
    Active,
    Disabled,
    Disposed,
    Error,
}

#[derive(Clone, Debug)]
pub struct Status {
    pub id: String,
    pub state: State,
    /// Of the running build, if there is one.
    pub version: String,
    /// How many times it has been activated.
    pub generation: u64,
    /// The last failure, until what is wanted runs.
    pub error: Option<String>,
    /// What keeps it, or its next build, from starting.
    pub waiting_for: Vec<String>,
}

impl Kernel {
    /// Every instance, in rank order.
    pub fn status(&self) -> Vec<Status> {
        let book = self.core.manager.book.lock();
        let mut instances: Vec<_> = book.instances.values().collect();
        instances.sort_by_key(|instance| instance.key());
        instances.into_iter().map(|instance| book.status(&self.core, instance)).collect()
    }
}

impl Book {
    fn status(&self, core: &Core, instance: &Instance) -> Status {
        let running = instance.running.as_ref().map_or(&instance.spec, |running| &running.spec);
        let is_waiting = instance.stale && self.should_run(instance);
        let missing = core.missing(&instance.spec).filter(|_| is_waiting);
        Status {
            id: instance.spec.id.to_string(),
            state: instance.state,
            version: running.source.manifest().version.to_string(),
            generation: instance.generation,
            error: instance.error.clone(),
            waiting_for: missing.map(|contract| self.explain(core, instance, contract)).collect(),
        }
    }

    fn explain(&self, core: &Core, instance: &Instance, contract: &Contract) -> String {
        let name = &contract.name;
        let others = core.providers(&Name::made_up(Kind::Service, name));
        let other = others.iter().find(|other| other.scope.activation.instance != instance.spec.id);
        if let Some(provider) = other.and_then(|other| other.duty.provider()) {
            let (id, has, needs) = (provider.identity.id, &provider.version, &contract.version);
            format!("{name} (it needs version {needs}, and {id} provides the incompatible {has})")
        } else if let Some(cycle) = self.cycle(core, &instance.spec.id, contract) {
            format!("{name} (dependency cycle: {})", cycle.join(" -> "))
        } else {
            name.clone()
        }
    }

    /// The shortest way from `start`, through a provider of `contract`, back to `start`.
    fn cycle<'a>(
        &'a self,
        core: &Core,
        start: &'a Arc<str>,
        contract: &Contract,
    ) -> Option<Vec<&'a str>> {
        let providers = |contract: &Contract| {
            self.providers.get(&contract.name).into_iter().flatten().map(|(_, id)| &**id)
        };
        let mut queue: VecDeque<_> = providers(contract).map(|id| (&**start, id)).collect();
        let mut came_from = HashMap::new();
        while let Some((from, id)) = queue.pop_front().filter(|_| came_from.len() < CYCLE_SEARCH) {
            if id == &**start {
                let way = std::iter::successors(Some(from), |id| came_from.get(id).copied());
                let mut cycle: Vec<_> = [id].into_iter().chain(way).collect();
                cycle.reverse();
                return Some(cycle);
            }
            if !came_from.contains_key(id) {
                came_from.insert(id, from);
                let next = core.missing(&self.instances[id].spec).flat_map(providers);
                queue.extend(next.map(|next| (id, next)));
            }
        }
        None
    }
}
