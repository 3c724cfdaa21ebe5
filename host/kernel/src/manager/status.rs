//! What the manager says of each instance.

use aalis_abi::{Contract, Kind, Name};

use super::cycles::{Cycles, Node};
use super::{Book, Instance};
use crate::kernel::{Core, Kernel};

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
        let missing: Vec<_> = instances.iter().map(|i| book.awaited_by(&self.core, i)).collect();
        let cycles = cycles(&instances, &missing);
        let activating = instances.iter().find(|instance| instance.state == State::Activating);

        let status = |(instance, missing): (&&Instance, &Vec<&Contract>)| {
            let explain = |contract: &&Contract| explain(&self.core, &cycles, instance, contract);
            let mut waiting_for: Vec<_> = missing.iter().map(explain).collect();
            if instance.state == State::Pending && missing.is_empty() {
                waiting_for.extend(activating.map(|it| format!("its turn, after {}", it.spec.id)));
            }
            let spec = instance.running.as_ref().map_or(&instance.spec, |running| &running.spec);
            Status {
                id: instance.spec.id.to_string(),
                state: instance.state,
                version: spec.source.manifest().version.to_string(),
                generation: instance.generation,
                error: instance.error.clone(),
                waiting_for,
            }
        };
        instances.iter().zip(&missing).map(status).collect()
    }
}

impl Book {
    fn awaited_by<'a>(&self, core: &Core, instance: &'a Instance) -> Vec<&'a Contract> {
        let is_waiting = instance.stale && self.should_run(instance);
        if is_waiting { core.missing(&instance.spec).collect() } else { Vec::new() }
    }
}

fn cycles<'a>(instances: &[&'a Instance], missing: &[Vec<&'a Contract>]) -> Cycles<'a> {
    let waiting = instances.iter().zip(missing).filter(|(_, missing)| !missing.is_empty());
    Cycles::new(waiting.flat_map(|(instance, missing)| {
        let node = Node::Instance(&instance.spec.id);
        let provides = instance.spec.source.manifest().provides.iter();
        let needs = missing.iter().map(move |contract| [node, Node::Service(&contract.name)]);
        needs.chain(provides.map(move |contract| [Node::Service(&contract.name), node]))
    }))
}

fn explain(core: &Core, cycles: &Cycles, instance: &Instance, contract: &Contract) -> String {
    let name = &contract.name;
    let others = core.providers(&Name::made_up(Kind::Service, name));
    let other = others.iter().find(|other| other.scope.activation.instance != instance.spec.id);
    if let Some(provider) = other.and_then(|other| other.duty.provider()) {
        let (id, has, needs) = (provider.identity.id, &provider.version, &contract.version);
        format!("{name} (it needs version {needs}, and {id} provides the incompatible {has})")
    } else if let Some(cycle) = cycles.describe(&instance.spec.id, name) {
        format!("{name} (dependency cycle: {cycle})")
    } else {
        name.clone()
    }
}
