//! Tells whether a file has changed without reading it.

use std::fs::Metadata;
use std::time::{Duration, SystemTime};

/// File times come from a clock that ticks as slowly as every 16 ms.
const CLOCK_TICK: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    size: u64,
    modified: Option<SystemTime>,
    changed: Option<SystemTime>,
    /// Differs when another file has taken the name.
    pub identity: (u64, Option<SystemTime>),
}

impl Stamp {
    /// Whether a further write could still leave the stamp as it is.
    pub fn is_fresh(&self) -> bool {
        let age = self.changed.or(self.modified).and_then(|time| time.elapsed().ok());
        age.is_some_and(|age| age < CLOCK_TICK)
    }

    /// Whether the content is the same, although links or permissions may have changed.
    pub fn has_content_of(&self, other: &Self) -> bool {
        (self.size, self.modified) == (other.size, other.modified)
    }
}

impl From<Metadata> for Stamp {
    fn from(metadata: Metadata) -> Self {
        let (inode, changed) = inode_and_change_time(&metadata);
        let identity = (inode, metadata.created().ok());
        Self { size: metadata.len(), modified: metadata.modified().ok(), changed, identity }
    }
}

#[cfg(unix)]
fn inode_and_change_time(metadata: &Metadata) -> (u64, Option<SystemTime>) {
    use std::os::unix::fs::MetadataExt;
    let since_epoch = Duration::new(metadata.ctime() as u64, metadata.ctime_nsec() as u32);
    (metadata.ino(), SystemTime::UNIX_EPOCH.checked_add(since_epoch))
}

#[cfg(windows)]
fn inode_and_change_time(_: &Metadata) -> (u64, Option<SystemTime>) {
    (0, None)
}
