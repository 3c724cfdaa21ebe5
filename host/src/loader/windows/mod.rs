//! Tells when a library may be closed on Windows, from what it has asked of the system.
//!
//! Thread-local destructors need no help here. The system's loader runs them when a thread exits,
//! under the same lock that closing takes, so a thread that exits during an unload runs all of them
//! before it or none. Values on threads that outlive the library are leaked.

mod hooks;
mod imports;
mod ledger;

use std::path::Path;

use self::ledger::Account;
use super::mapping::Obstacle;
use super::tables::Offer;

/// The host redirects a library's imports itself, so the library needs no table.
pub fn table() -> Option<Offer> {
    None
}

/// One library's share in the process's threads, or why that is unknown.
pub struct Threads(Result<Account, String>);

impl Threads {
    /// The library must be loaded, and not yet attached.
    pub fn new(library: &Path) -> Self {
        let addresses = imports::redirect(library, hooks::find);
        Self(addresses.map(Account::open).map_err(|error| format!("{error:#}")))
    }

    pub fn check(&self) -> Result<(), Obstacle> {
        let untracked = |why| Obstacle::ForGood(format!("its threads cannot be tracked: {why}"));
        self.0.as_ref().map_err(untracked)?.check()
    }

    /// The system drops thread-locals as it closes the library, too late to wait for a thread that
    /// one of them starts. So from here on, unless a check fails, such a thread does nothing.
    pub unsafe fn drop_locals(&self) {
        self.0.iter().for_each(Account::begin_closing);
    }

    pub unsafe fn finish(&self) {}
}
