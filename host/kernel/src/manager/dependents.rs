//! Who has to stop when a provider does, and in which order.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Book, Instance, Spec};
use crate::kernel::Core;

impl Book {
    /// A running consumer that would be left without a provider if `new` replaced `old`.
    pub(super) fn stranded(&self, core: &Core, old: &Spec, new: &Spec) -> Option<&Arc<str>> {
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
    pub(super) fn with_dependents(&self, core: &Core, id: &Arc<str>) -> Vec<Arc<str>> {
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
