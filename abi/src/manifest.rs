//! What a plugin says about itself. A library keeps it as JSON in a section of its own, so a
//! host reads it without running any of the library's code.

use std::fmt;

use semver::Version;
use serde::{Deserialize, Serialize};

/// The names of the manifest's section: in ELF and PE files, and in Mach-O files.
pub const MANIFEST_SECTIONS: [&str; 2] = [".aalis", "__aalis"];

/// A plugin's declaration. Readers ignore keys that they do not know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// The [`ABI_VERSION`](crate::ABI_VERSION) that the plugin was built for.
    pub abi: u32,
    pub name: String,
    pub version: Version,
    /// Services without which the plugin does not run.
    #[serde(default)]
    pub requires: Vec<Contract>,
    /// Services that the plugin uses if they exist.
    #[serde(default)]
    pub optional: Vec<Contract>,
    #[serde(default)]
    pub provides: Vec<Contract>,
    /// Whether it may run as several instances.
    #[serde(default)]
    pub reusable: bool,
    /// Whether it refuses to be disabled.
    #[serde(default)]
    pub core: bool,
    /// Whether it restarts when one of its services gets another winner.
    #[serde(default)]
    pub bounce: bool,
}

/// A service's name, and the version of its contract that one side was built with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contract {
    pub name: String,
    pub version: Version,
}

impl fmt::Display for Contract {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.version)
    }
}
