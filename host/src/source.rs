//! Where an instance's code comes from: the program itself, or a library file.

use std::path::Path;
use std::sync::{Arc, Weak};

use aalis_abi::Manifest;
use aalis_kernel::{Image, Loaded, Source, executor};
use aalis_sdk::{Plugin, Result};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::app::Shared;
use crate::builds::{Build, Store};
use crate::loader::Loader;

/// A checked snapshot of a library file. Later changes to the file do not touch it.
#[derive(Clone, Debug)]
pub struct Library {
    build: Arc<Build>,
    /// The folder that the snapshot lies in, unless a catalog keeps it.
    _store: Option<Arc<Store>>,
}

impl Library {
    /// Copies and checks the file, without running any of its code.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        static STORE: Mutex<Weak<Store>> = Mutex::new(Weak::new());
        let store = {
            let mut shared = STORE.lock();
            let store =
                shared.upgrade().map_or_else(|| Store::open(None, &[]).map(Arc::new), Ok)?;
            *shared = Arc::downgrade(&store);
            store
        };
        Ok(Self { build: Arc::new(Build::snapshot(&store, path.as_ref())?), _store: Some(store) })
    }

    pub(crate) fn in_catalog(build: Arc<Build>) -> Self {
        Self { build, _store: None }
    }
}

/// A plugin's code: a [`Plugin`] or a [`Library`].
pub enum Code {
    Linked(Plugin),
    Library(Library),
}

impl From<Plugin> for Code {
    fn from(plugin: Plugin) -> Self {
        Self::Linked(plugin)
    }
}

impl From<Library> for Code {
    fn from(library: Library) -> Self {
        Self::Library(library)
    }
}

impl Code {
    pub(crate) fn into_source(self, app: &Shared) -> Arc<dyn Source> {
        match self {
            Self::Linked(plugin) => Arc::new(Linked {
                plugin: Some(plugin),
                runtime: app.runtime.clone(),
                image: app.kernel.program(),
            }),
            Self::Library(library) => Arc::new(Loadable { library, loader: app.loader.clone() }),
        }
    }
}

struct Linked {
    /// Taken only by `drop`.
    plugin: Option<Plugin>,
    runtime: Handle,
    image: Arc<Image>,
}

impl Linked {
    fn plugin(&self) -> &Plugin {
        self.plugin.as_ref().expect("only `drop` takes it")
    }
}

/// The manager lets go of a source with its lock held, and what the plugin's closure has captured
/// may panic or call the manager as it drops.
impl Drop for Linked {
    fn drop(&mut self) {
        let plugin = self.plugin.take();
        executor::spawn(async move { drop(plugin) });
    }
}

impl Source for Linked {
    fn manifest(&self) -> &Manifest {
        self.plugin().manifest()
    }

    fn load(&self, instance: &str) -> Result<Loaded, String> {
        let plugin = self.plugin().link(self.runtime.clone(), instance);
        Ok(Loaded { plugin, image: self.image.clone(), close: None })
    }
}

struct Loadable {
    library: Library,
    loader: Arc<Loader>,
}

impl Source for Loadable {
    fn manifest(&self) -> &Manifest {
        &self.library.build.manifest
    }

    fn load(&self, instance: &str) -> Result<Loaded, String> {
        self.loader.load(&self.library.build, instance)
    }
}
