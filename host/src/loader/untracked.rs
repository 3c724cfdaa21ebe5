//! Where the host cannot see a library's threads and thread-locals, it never closes a library.

use std::path::Path;

use super::mapping::Obstacle;
use super::tables::Offer;

pub fn table() -> Option<Offer> {
    None
}

pub struct Threads;

impl Threads {
    pub fn new(_library: &Path) -> Self {
        Self
    }

    pub fn check(&self) -> Result<(), Obstacle> {
        Err(Obstacle::ForGood(
            "on this system the host cannot tell when it is safe to close".into(),
        ))
    }

    pub unsafe fn drop_locals(&self) {}

    pub unsafe fn finish(&self) {}
}
