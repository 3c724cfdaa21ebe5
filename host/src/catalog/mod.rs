//! What is on disk, and which instances should therefore run.

mod entry;
mod folder;
mod plan;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Instant;

use crate::builds::{Build, Refusal, Store};
use crate::config::Config;
use entry::Entry;
pub(crate) use folder::{is_library_name, libraries_in};
pub use plan::{Instance, Plan, plan};

/// The last good build of each library file, as of the last scan.
#[derive(Debug)]
pub struct Catalog {
    files: BTreeMap<PathBuf, Entry>,
    /// The file in force for each plugin name in the plugin folders.
    owners: BTreeMap<String, PathBuf>,
    unreadable_folders: BTreeMap<PathBuf, io::Error>,
    /// Every build that anyone still holds, by its hash.
    builds: HashMap<String, Weak<Build>>,
    has_scanned: bool,
    store: Store,
}

impl Catalog {
    pub fn new(store: Store) -> Self {
        Self {
            files: BTreeMap::new(),
            owners: BTreeMap::new(),
            unreadable_folders: BTreeMap::new(),
            builds: HashMap::new(),
            has_scanned: false,
            store,
        }
    }

    /// Catches up with the disk, blocking while it copies the files that changed.
    ///
    /// Returns when to scan again even if nothing happens: a file that has just vanished or is
    /// half-written is given until then to come right.
    #[must_use]
    pub fn scan(&mut self, config: &Config) -> Option<Instant> {
        let listed = self.list_folders(config);
        let mut previous = std::mem::take(&mut self.files);
        let mut paths = listed.clone();
        paths.extend(config.library_paths().map(PathBuf::from));
        paths.extend(previous.keys().filter(|path| in_plugin_folder(config, path)).cloned());

        let mut arrivals = Vec::new();
        for path in paths {
            let is_named = is_named(config, &path);
            let known = previous.remove(&path);
            let patient = self.has_scanned && (known.is_some() || !is_named);
            let mut entry = known.unwrap_or_default();
            let had_build = entry.build.is_some();
            let is_hidden = path.parent().is_some_and(|f| self.unreadable_folders.contains_key(f));
            if is_hidden && !is_named {
                entry.suspend();
            } else {
                entry.refresh(&path, patient, || self.read(&path));
            }
            if !had_build && entry.build.is_some() {
                arrivals.push(path.clone());
            }
            if is_named || listed.contains(&path) || !entry.is_missing() {
                self.files.insert(path, entry);
            }
        }
        self.follow_renames(config, &arrivals);
        self.assign_names(config);
        self.builds.retain(|_, build| build.strong_count() > 0);
        self.has_scanned = true;
        self.files.values().filter_map(Entry::grace_ends).min()
    }

    fn list_folders(&mut self, config: &Config) -> BTreeSet<PathBuf> {
        self.unreadable_folders.clear();
        let mut listed = BTreeSet::new();
        for folder in &config.host.plugin_dirs {
            match libraries_in(folder) {
                Ok(paths) => listed.extend(paths),
                Err(error) => drop(self.unreadable_folders.insert(folder.clone(), error)),
            }
        }
        listed
    }

    /// Equal bytes give the same `Arc`, so callers tell a change by `Arc::ptr_eq`.
    fn read(&mut self, path: &Path) -> Result<Arc<Build>, Refusal> {
        let build = Build::snapshot(&self.store, path)?;
        let known = self.builds.entry(build.sha256.clone()).or_default();
        let build = known.upgrade().unwrap_or_else(|| Arc::new(build));
        *known = Arc::downgrade(&build);
        Ok(build)
    }

    /// A new file succeeds at once to the name of one that has just vanished. A file that was
    /// already there must wait out the grace, or it would win the name at every rebuild.
    fn follow_renames(&mut self, config: &Config, arrivals: &[PathBuf]) {
        for path in arrivals.iter().filter(|path| in_plugin_folder(config, path)) {
            if let Some(name) = self.files[path].plugin_name()
                && let Some(owner) = self.owners.get_mut(name)
                && self.files.get(owner).is_some_and(Entry::is_vanishing)
            {
                let vanished = std::mem::replace(owner, path.clone());
                if !is_named(config, &vanished) {
                    self.files.remove(&vanished);
                }
            }
        }
    }

    /// A name stays with its file. A free name goes to the first file by path, but last to one
    /// that an instance has picked for itself.
    fn assign_names(&mut self, config: &Config) {
        let mut claims: Vec<_> = (self.files.iter())
            .filter(|(path, _)| in_plugin_folder(config, path))
            .filter_map(|(path, entry)| Some((entry.plugin_name()?, path)))
            .collect();
        claims.sort_by_key(|&(name, path)| {
            (self.owners.get(name) != Some(path), is_named(config, path))
        });
        self.owners.clear();
        for (name, path) in claims {
            self.owners.entry(name.into()).or_insert_with(|| path.clone());
        }
    }
}

fn in_plugin_folder(config: &Config, path: &Path) -> bool {
    let is_parent = |folder: &PathBuf| path.parent() == Some(folder);
    is_library_name(path) && config.host.plugin_dirs.iter().any(is_parent)
}

fn is_named(config: &Config, path: &Path) -> bool {
    config.library_paths().any(|named| named == path)
}
