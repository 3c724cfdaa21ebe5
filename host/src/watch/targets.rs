//! Works out which folders to watch, and which names in them matter.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use crate::builds::Stamp;
use crate::catalog::{is_library_name, libraries_in};

/// Ends a loop of symlinks, at the same count as Linux does.
const MAX_LINKS: u32 = 40;

/// No path in here passes through a symlink, so each folder has one spelling.
#[derive(Default)]
pub struct Targets {
    /// The folders to watch, each with its identity.
    pub folders: BTreeMap<PathBuf, (u64, Option<SystemTime>)>,
    plugin_folders: BTreeSet<PathBuf>,
    /// Each target, each symlink on the way to one, and the first missing step towards one.
    names: BTreeSet<PathBuf>,
}

impl Targets {
    pub fn resolve(plugin_folders: &[PathBuf], files: &[PathBuf]) -> Self {
        let mut targets = Self::default();
        for file in files {
            targets.trace(file, MAX_LINKS);
        }
        for folder in plugin_folders {
            let Some(folder) = targets.trace(folder, MAX_LINKS) else { continue };
            // The catalog reports a folder that cannot be read.
            for library in libraries_in(&folder).unwrap_or_default() {
                if library.is_symlink() {
                    targets.trace(&library, MAX_LINKS);
                }
            }
            targets.add_folder(&folder);
            targets.plugin_folders.insert(folder);
        }
        targets
    }

    pub fn concern(&self, path: &Path) -> bool {
        let in_plugin_folder = path.parent().is_some_and(|f| self.plugin_folders.contains(f));
        (in_plugin_folder && is_library_name(path))
            || self.names.contains(path)
            || self.folders.contains_key(path)
    }

    /// Walks `path` as the system would, noting each name whose change would send it elsewhere.
    /// Returns where it leads, if that exists.
    fn trace(&mut self, path: &Path, links_left: u32) -> Option<PathBuf> {
        let mut reached = PathBuf::new();
        let mut rest = path.components();
        while let Some(step) = rest.next() {
            match step {
                Component::Normal(name) => reached.push(name),
                Component::ParentDir => {
                    reached.pop();
                    continue;
                }
                root => {
                    reached.push(root);
                    continue;
                }
            }
            if let Ok(target) = fs::read_link(&reached) {
                self.add_name(&reached);
                let onward = reached.parent()?.join(target).join(rest.as_path());
                return self.trace(dunce::simplified(&onward), links_left.checked_sub(1)?);
            }
            if !reached.exists() {
                self.add_name(&reached);
                return None;
            }
        }
        self.add_name(&reached);
        Some(reached)
    }

    fn add_name(&mut self, path: &Path) {
        self.names.insert(path.into());
        if let Some(folder) = path.parent() {
            self.add_folder(folder);
        }
    }

    fn add_folder(&mut self, folder: &Path) {
        if let Some(metadata) = fs::metadata(folder).ok().filter(fs::Metadata::is_dir) {
            self.folders.insert(folder.into(), Stamp::from(metadata).identity);
        }
    }
}
