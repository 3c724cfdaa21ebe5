//! Why a library file was refused, and what to do about it.

use std::io;
use std::path::PathBuf;

use aalis_abi::ABI_VERSION;

use super::StoreError;

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct Refusal {
    pub path: PathBuf,
    pub cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("no such file; put the library there, or correct the path or link that names it")]
    Missing,
    #[error("cannot be read: {0}; let the host's user read it")]
    Unreadable(io::Error),
    #[error("not a library: the file is empty; finish writing it, or remove it")]
    Empty,
    #[error(
        "not a library: it is {0}; \
         replace it with a plugin built with `crate-type = [\"cdylib\"]`, or remove it"
    )]
    NotALibrary(&'static str),
    #[error("incomplete: {0}; let the write finish, or copy the file again")]
    Incomplete(&'static str),
    #[error(
        "built for another operating system: it is {found}, and this host loads {host}; rebuild it for this system"
    )]
    OtherSystem { found: &'static str, host: &'static str },
    #[error(
        "built for another machine type: it is for {found}, and this host is {host}; rebuild it for this machine"
    )]
    OtherMachine { found: String, host: &'static str },
    #[error(
        "not a plugin: the library has no Aalis manifest; \
         mark its entry function with `#[plugin]`, or move it out of the plugin folder"
    )]
    NotAPlugin,
    #[error(
        "it links Rust's standard library dynamically, so it could not be unloaded safely; \
         build it without `-C prefer-dynamic` and without `dylib` dependencies"
    )]
    SharedStd,
    #[error("unreadable manifest: {0}; rebuild the plugin with the Aalis SDK")]
    BadManifest(String),
    #[error(
        "ABI mismatch: the plugin has ABI version {found}, and this host has {ABI_VERSION}; \
         rebuild the plugin with this host's SDK, or run a host that matches it"
    )]
    OtherAbi { found: u64 },
    #[error("any user may write to {0}, and so run code in the host; run `chmod o-w` on it")]
    WorldWritable(PathBuf),
    #[error("too large: {0} bytes, and the limit is 2 GiB; strip its debug information")]
    TooLarge(u64),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Cause {
    /// Whether an ordinary replacement of a file passes through this state.
    pub(crate) fn is_mid_write(&self) -> bool {
        matches!(self, Self::Missing | Self::Empty | Self::Incomplete(_))
    }

    /// Whether it can go away while the file itself stays as it is.
    pub(crate) fn is_circumstantial(&self) -> bool {
        matches!(self, Self::Unreadable(_) | Self::WorldWritable(_) | Self::Store(_))
    }
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::Missing,
            _ => Self::Unreadable(error),
        }
    }
}
