//! One look at the disk, and the requests to the kernel that follow from it.
//!
//! Only what has changed on disk is passed on, so a change made at run time lasts until the file
//! says something new about the same thing.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use aalis_kernel::{Options, Source, Spec};
use aalis_sdk::{Context, Result};
use anyhow::anyhow;
use indexmap::IndexMap;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;
use tracing::{error, info};

use super::Problems;
use crate::app::Shared;
use crate::builds::{Build, Store};
use crate::catalog::{Catalog, Instance, plan};
use crate::config::{Config, PluginConfig, plugin_name};
use crate::{Code, Library};

/// Libraries rank behind the plugins that a program registers itself.
const FIRST_RANK: usize = usize::MAX / 2;

pub struct Synchronizer {
    pub config: watch::Sender<Arc<Config>>,
    pub problems: Arc<Mutex<Problems>>,
    root: Context,
    /// Why the config's file is not the one in force.
    config_error: Option<String>,
    /// Instances that were registered at run time.
    added: IndexMap<String, PluginConfig>,
    /// What the kernel was last told.
    told: HashMap<String, Told>,
    told_config: Option<Arc<Config>>,
    catalog: Catalog,
}

struct Told {
    /// `None` for a plugin that the program has registered.
    build: Option<Arc<Build>>,
    spec: Spec,
    refusal: Option<String>,
}

impl Synchronizer {
    pub fn new(root: Context, config: Config) -> Result<Self> {
        let store = Store::open(config.host.copy_dir.as_deref(), &config.host.plugin_dirs)?;
        Ok(Self {
            config: watch::Sender::new(Arc::new(config)),
            problems: Arc::default(),
            root,
            config_error: None,
            added: IndexMap::new(),
            told: HashMap::new(),
            told_config: None,
            catalog: Catalog::new(store),
        })
    }

    /// Returns the config if its file has a good new one.
    pub fn reload_config(&mut self) -> Option<Arc<Config>> {
        let in_force = self.config.borrow().clone();
        let reloaded = Config::reload(&in_force.path);
        // A file that was empty from the start is not half-saved.
        let is_unchanged = || Config::load(&in_force.path).is_ok_and(|loaded| loaded == *in_force);
        let error = reloaded.as_ref().err().filter(|_| !is_unchanged());
        self.config_error =
            error.map(|error| format!("{error}; the last good config stays in force"));
        let config = Arc::new(reloaded.ok().filter(|config| *config != *in_force)?);
        info!("{} has changed", config.path.display());
        self.config.send_replace(config.clone());
        Some(config)
    }

    /// Returns when to look again, and whether `new_instance` was taken.
    pub fn synchronize(
        &mut self,
        app: &Shared,
        new_instance: Option<(String, Value)>,
    ) -> (Option<Instant>, Result<()>) {
        let mut config = Config::clone(&self.config.borrow());
        self.apply_settings(app);
        if let Some((id, settings)) = &new_instance {
            self.told.remove(id);
            self.added.insert(
                id.clone(),
                PluginConfig { config: settings.clone(), ..PluginConfig::default() },
            );
        }
        for (id, added) in &self.added {
            config.plugins.entry(id.clone()).or_insert_with(|| added.clone());
        }
        let look_again = self.catalog.scan(&config);
        let plan = plan(&config, &self.catalog);
        let mut problems = Problems { files: plan.refusals, ..Problems::default() };
        problems.files.extend(self.config_error.clone());
        self.tell_kernel(app, plan.instances, &mut problems);
        for id in app.loader.take_admissible() {
            // It may have been removed meanwhile.
            _ = app.kernel.bounce(&id);
        }

        let refused = new_instance.and_then(|(id, _)| {
            let refusal = problems.instances.remove(&id)?;
            self.added.shift_remove(&id);
            Some(anyhow!(refusal))
        });
        self.report(problems);
        (look_again, refused.map_or(Ok(()), Err))
    }

    fn apply_settings(&mut self, app: &Shared) {
        let config = self.config.borrow().clone();
        let before = self.told_config.replace(config.clone());
        let before = before.as_ref().map(|before| &before.prefer);
        for service in
            before.into_iter().flat_map(IndexMap::keys).filter(|s| !config.prefer.contains_key(*s))
        {
            self.root.unprefer_service(service);
        }
        for (service, id) in &config.prefer {
            if before.and_then(|before| before.get(service)) != Some(id) {
                self.root.prefer_service(service, id);
            }
        }
        let host = &config.host;
        app.kernel.set_options(Options {
            dispose_timeout: host.dispose_timeout,
            start_timeout: host.start_timeout,
            drain_timeout: host.drain_timeout,
            dev: host.dev,
        });
    }

    fn tell_kernel(&mut self, app: &Shared, instances: Vec<Instance>, problems: &mut Problems) {
        let mut before = std::mem::take(&mut self.told);
        let mut changed = Vec::new();
        for (index, instance) in instances.into_iter().enumerate() {
            let id = instance.id.clone();
            let source = source_of(app, &instance, before.get(&id));
            let is_linked = instance.gone && source.is_some();
            problems
                .instances
                .extend(instance.refusal.filter(|_| !is_linked).map(|r| (id.clone(), r)));
            let Some((source, build)) = source else { continue };

            let (config, enabled) = (instance.config.to_string().into(), instance.enabled);
            let spec =
                Spec { id: id.as_str().into(), source, config, enabled, rank: FIRST_RANK + index };
            let last = before.remove(&id);
            let change = changes(last.as_ref(), &spec, app.kernel.spec(&id));
            let refusal = last.and_then(|last| last.refusal).filter(|_| change.is_none());
            changed.extend(change);
            self.told.insert(id, Told { build, spec, refusal });
        }

        let mut unloaded = Vec::new();
        for Told { build, spec, .. } in before.into_values() {
            // The program's own plugin outlives its entry, with the defaults.
            match build.is_none() && plugin_name(&spec.id) == &*spec.id {
                true => changed.push(Spec { config: "{}".into(), enabled: true, ..spec }),
                false => unloaded.push(spec.id),
            }
        }
        for (id, refusal) in app.kernel.update(changed, &unloaded) {
            self.told
                .entry(id.to_string())
                .and_modify(|told| told.refusal = Some(refusal.to_string()));
        }
        let refusals =
            self.told.iter().filter_map(|(id, told)| Some((id.clone(), told.refusal.clone()?)));
        problems.instances.extend(refusals);
    }

    /// Logs each problem once, when it appears.
    fn report(&self, problems: Problems) {
        let known = std::mem::replace(&mut *self.problems.lock(), problems.clone());
        for problem in problems.files.iter().filter(|problem| !known.files.contains(problem)) {
            error!("{problem}");
        }
        for (id, problem) in &problems.instances {
            if known.instances.get(id) != Some(problem) {
                error!(instance = %id, "{problem}");
            }
        }
    }
}

type Origin = (Arc<dyn Source>, Option<Arc<Build>>);

/// The code for an instance: the same source as before unless there is another build.
fn source_of(app: &Shared, instance: &Instance, told: Option<&Told>) -> Option<Origin> {
    let kept = told.map(|told| (told.spec.source.clone(), told.build.clone()));
    match &instance.build {
        Some(build) => kept
            .filter(|kept| kept.1.as_ref().is_some_and(|kept| Arc::ptr_eq(kept, build)))
            .or_else(|| {
                let source = Code::from(Library::in_catalog(build.clone())).into_source(app);
                Some((source, Some(build.clone())))
            }),
        None if instance.gone => {
            Some((app.sources.lock().get(plugin_name(&instance.id))?.clone(), None))
        }
        None => kept,
    }
}

/// `current`, with what differs between `last` and `new`; `None` if there is nothing to tell.
fn changes(last: Option<&Told>, new: &Spec, current: Option<Spec>) -> Option<Spec> {
    let Some(last) = last.map(|last| &last.spec) else { return Some(new.clone()) };
    let new_source = !Arc::ptr_eq(&last.source, &new.source);
    let (new_config, new_enabled) = (last.config != new.config, last.enabled != new.enabled);
    let is_news = new_source || new_config || new_enabled;
    let Some(current) = current else { return is_news.then(|| new.clone()) };
    (is_news || last.rank != new.rank).then(|| Spec {
        config: if new_config { new.config.clone() } else { current.config },
        enabled: if new_enabled { new.enabled } else { current.enabled },
        ..new.clone()
    })
}
