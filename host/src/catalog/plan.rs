//! Matches the config's instances with the catalog's builds. It touches no file.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::Catalog;
use crate::builds::Build;
use crate::config::{Config, PluginConfig, plugin_name};

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// In the config file's order, then by id. An instance that is not here is to be unloaded.
    pub instances: Vec<Instance>,
    /// Faults of files and folders that belong to no instance.
    pub refusals: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Instance {
    pub id: String,
    /// What to run. With `None`, whatever is running stays as it is, unless `gone`.
    pub build: Option<Arc<Build>>,
    /// Its library is no longer there, so it is to be unloaded.
    pub gone: bool,
    pub config: Value,
    pub enabled: bool,
    /// The error to show. Beside a `build`, it says why a newer file was not taken.
    pub refusal: Option<String>,
}

pub fn plan(config: &Config, catalog: &Catalog) -> Plan {
    let defaults = PluginConfig::default();
    let unconfigured = catalog.owners.keys().filter(|name| !config.plugins.contains_key(*name));
    let wanted = config.plugins.iter().chain(unconfigured.map(|name| (name, &defaults)));

    let mut used = Vec::new();
    let mut instances = Vec::new();
    for (id, settings) in wanted {
        let path = library_of(id, config, catalog);
        used.extend(path);
        instances.push(instance(id, settings, path, catalog));
    }
    Plan { instances, refusals: unclaimed_refusals(catalog, &used) }
}

/// The instance's own `path`, else its plugin's `path`, else the file in the plugin folders.
fn library_of<'a>(id: &str, config: &'a Config, catalog: &'a Catalog) -> Option<&'a Path> {
    let name = plugin_name(id);
    let path_of = |id: &str| config.plugins.get(id)?.path.as_ref();
    path_of(id).or_else(|| path_of(name)).or(catalog.owners.get(name)).map(|path| &**path)
}

fn instance(id: &str, settings: &PluginConfig, path: Option<&Path>, catalog: &Catalog) -> Instance {
    let blank = Instance {
        id: id.into(),
        build: None,
        gone: false,
        config: settings.config.clone(),
        enabled: settings.enabled,
        refusal: None,
    };
    let Some((path, entry)) = path.and_then(|path| catalog.files.get_key_value(path)) else {
        let refusal = format!(
            "no library holds the plugin `{}`; put it in a folder of `host.plugin_dirs`, \
             give the instance a `path`, or remove its entry",
            plugin_name(id)
        );
        return Instance { gone: true, refusal: settings.enabled.then_some(refusal), ..blank };
    };
    let fault = entry.refusal.as_ref().map(ToString::to_string);
    match entry.build.as_ref().map(|build| (build, mismatch(id, settings, build))) {
        None => Instance { gone: entry.was_removed, refusal: fault, ..blank },
        Some((build, None)) => Instance { build: Some(build.clone()), refusal: fault, ..blank },
        Some((_, Some(mismatch))) => {
            let refusal = fault.unwrap_or_else(|| format!("{}: {mismatch}", path.display()));
            Instance { refusal: Some(refusal), ..blank }
        }
    }
}

fn mismatch(id: &str, settings: &PluginConfig, build: &Build) -> Option<String> {
    let Build { manifest, sha256, .. } = build;
    let (name, version) = (&manifest.name, &manifest.version);
    if name != plugin_name(id) {
        Some(format!(
            "it holds the plugin `{name}`, and not `{}`; rename the entry, or correct its `path`",
            plugin_name(id)
        ))
    } else if name != id && !manifest.reusable {
        Some(format!(
            "`{name}` is not reusable, so it cannot also run as `{id}`; \
             remove that entry, or declare the plugin `reusable`"
        ))
    } else if let Some(range) = settings.version.as_ref().filter(|range| !range.matches(version)) {
        Some(format!(
            "version {version} is outside the range `{range}`; \
             install a version that fits, or change the `version` of `{id}`"
        ))
    } else {
        settings.sha256.as_ref().filter(|&pin| pin != sha256).map(|pin| {
            format!(
                "its SHA-256 is {sha256}, and not the pinned {pin}; \
                 install the pinned build, or change the `sha256` of `{id}`"
            )
        })
    }
}

fn unclaimed_refusals(catalog: &Catalog, used: &[&Path]) -> Vec<String> {
    let folders = catalog.unreadable_folders.iter().map(|(folder, error)| {
        format!(
            "{}: this plugin folder cannot be read, so its plugins stay as they are: {error}; \
             let the host's user read it, or correct `host.plugin_dirs`",
            folder.display()
        )
    });
    let unused = catalog.files.iter().filter(|(path, _)| !used.contains(&path.as_path()));
    let files = unused.filter_map(|(path, entry)| {
        if let Some(refusal) = &entry.refusal {
            return Some(refusal.to_string());
        }
        let name = entry.plugin_name()?;
        let owner = catalog.owners.get(name)?;
        (owner != path && !entry.is_vanishing()).then(|| {
            format!(
                "{}: two files hold the plugin `{name}`, and {} is the one in force; remove one",
                path.display(),
                owner.display()
            )
        })
    });
    folders.chain(files).collect()
}
