//! One private copy of a library, from `dlopen` to `dlclose`.

use std::ffi::c_void;
use std::fmt;
use std::mem::ManuallyDrop;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use aalis_abi::{EXPORT_SYMBOL, Export, Handler, Host};
use aalis_kernel::Image;
use libloading::Library;
use tracing::Dispatch;

use super::tables;
use super::threads::Threads;
use crate::builds::{Build, PrivateCopy};

/// What the host's tables know of a library. Its address is the library's token.
pub struct Guest {
    pub instance: String,
    pub image: Arc<Image>,
    pub logs: Option<Dispatch>,
    pub threads: Threads,
}

impl Guest {
    /// # Safety
    /// `token` must be that of a library whose code is running.
    pub unsafe fn from_token<'a>(token: *const c_void) -> &'a Self {
        // SAFETY: a guest is freed only after its library is gone.
        unsafe { &*token.cast() }
    }
}

/// Why a library cannot be closed.
pub enum Obstacle {
    ForNow(String),
    ForGood(String),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::ForNow(reason) | Self::ForGood(reason)) = self;
        f.write_str(reason)
    }
}

/// Dropped without a successful `try_close`, it leaves the library mapped.
pub struct Mapping {
    serial: u64,
    library: Option<ManuallyDrop<Library>>,
    guest: Option<ManuallyDrop<Arc<Guest>>>,
    copy: PrivateCopy,
}

impl Mapping {
    pub fn open(build: &Build, instance: &str, logs: Option<Dispatch>) -> Result<Self, String> {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        let copy = build.private_copy().map_err(|error| error.to_string())?;
        let library = open(copy.path()).map_err(|error| {
            let (file, why) = (build.source.display(), format!("{:#}", anyhow::Error::from(error)));
            let why = why.replace(&format!("{}: ", copy.path().display()), "");
            format!(
                "{file}: the system's loader refuses it: {why}; link what is missing into the \
                 plugin, or install it where the loader looks (a plugin runs from a private copy, \
                 so not beside the plugin)"
            )
        })?;
        let guest = Guest {
            instance: instance.into(),
            image: Image::new(),
            logs,
            threads: Threads::new(copy.path()),
        };
        Ok(Self {
            serial: SERIALS.fetch_add(1, Relaxed),
            library: Some(ManuallyDrop::new(library)),
            guest: Some(ManuallyDrop::new(Arc::new(guest))),
            copy,
        })
    }

    pub fn serial(&self) -> u64 {
        self.serial
    }

    fn parts(&self) -> (&Library, &Arc<Guest>) {
        let parts = self.library.as_deref().zip(self.guest.as_deref());
        parts.expect("a mapping is not used once it is closed")
    }

    pub fn image(&self) -> Arc<Image> {
        self.parts().1.image.clone()
    }

    /// Makes the handshake. The handler must be held by the image, or dropped, before any close.
    pub fn attach(&self) -> Result<Handler, String> {
        let (library, guest) = self.parts();
        let host = Host { library: Arc::as_ptr(guest).cast(), table: tables::find };
        // SAFETY: in a library with a manifest, this symbol is an `Export`. The token lasts as long
        // as the library is mapped.
        unsafe {
            let export = library.get::<*const Export>(EXPORT_SYMBOL.as_bytes()).map_err(|_| {
                format!("it has a manifest, but no symbol {EXPORT_SYMBOL}; build it with #[plugin]")
            })?;
            (**export).attach(&host).map_err(|reason| {
                format!(
                    "{reason}; rebuild it with this host's version of the SDK, or upgrade the host"
                )
            })
        }
    }

    /// Closes the library if nothing can run its code again. Not to be tried after `ForGood`.
    pub fn try_close(&mut self) -> Result<(), Obstacle> {
        let guest = self.parts().1;
        let is_unused = || {
            match (guest.image.held_because(), guest.threads.check()) {
                (None, threads) => threads,
                (Some(held), Ok(())) => Err(Obstacle::ForNow(held)),
                (Some(held), Err(threads)) => Err(Obstacle::ForNow(format!("{held}; {threads}"))),
            }?;
            // A thread may have registered something just before it ended.
            guest.image.held_because().map_or(Ok(()), |reason| Err(Obstacle::ForNow(reason)))
        };
        // Each step runs the library's destructors, which could start something new.
        is_unused()?;
        guest.image.cut_off_wakers();
        is_unused()?;
        // SAFETY: none of the library's code is running, and nothing is left that could start it.
        unsafe { guest.threads.drop_locals() };
        is_unused()?;
        // SAFETY: as above.
        unsafe { guest.threads.finish() };

        drop(self.library.take().map(ManuallyDrop::into_inner));
        if is_mapped(self.copy.path()) {
            let reason = "the system's loader keeps it, as it does one linked with `-z nodelete`";
            return Err(Obstacle::ForGood(reason.into()));
        }
        drop(self.guest.take().map(ManuallyDrop::into_inner));
        Ok(())
    }
}

#[cfg(unix)]
fn open_with(path: &Path, flags: std::ffi::c_int) -> Result<Library, libloading::Error> {
    // SAFETY: this runs the library's constructors. An operator who installs a plugin trusts it.
    unsafe { libloading::os::unix::Library::open(Some(path), flags) }.map(Library::from)
}

#[cfg(unix)]
fn open(path: &Path) -> Result<Library, libloading::Error> {
    open_with(path, libc::RTLD_NOW | libc::RTLD_LOCAL)
}

#[cfg(unix)]
fn is_mapped(path: &Path) -> bool {
    open_with(path, libc::RTLD_LAZY | libc::RTLD_NOLOAD).is_ok()
}

#[cfg(windows)]
fn open(path: &Path) -> Result<Library, libloading::Error> {
    // SAFETY: this runs the library's constructors. An operator who installs a plugin trusts it.
    unsafe { Library::new(path) }
}

#[cfg(windows)]
fn is_mapped(path: &Path) -> bool {
    libloading::os::windows::Library::open_already_loaded(path).is_ok()
}
