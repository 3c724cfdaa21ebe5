//! What is known of one library file.

use std::fs;
use std::mem::{Discriminant, discriminant};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::builds::{Build, Cause, Refusal, Stamp};

/// How long a file may be absent or half-written before that counts.
const GRACE: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub struct Entry {
    /// The last good build, which stays in force until the file is removed.
    pub build: Option<Arc<Build>>,
    /// What is wrong with the file as it is now.
    pub refusal: Option<Refusal>,
    /// Whether it had a build, and lost it by being removed.
    pub was_removed: bool,
    /// While the file has this stamp, reading it again would tell nothing new.
    stamp: Option<Stamp>,
    /// A fault that does not count yet, and when it will.
    grace: Option<(Discriminant<Cause>, Instant)>,
}

impl Entry {
    /// Calls `read` if the file may have changed. Unless `patient`, faults get no grace.
    pub fn refresh(
        &mut self,
        path: &Path,
        patient: bool,
        read: impl FnOnce() -> Result<Arc<Build>, Refusal>,
    ) {
        let stamp = fs::metadata(path).ok().map(Stamp::from);
        if stamp.is_some() && stamp == self.stamp {
            return;
        }
        let stamp = stamp.filter(|stamp| !stamp.is_fresh());
        match read() {
            Ok(build) => *self = Self { build: Some(build), stamp, ..Self::default() },
            Err(refusal) if patient && self.excuses(&refusal.cause) => self.stamp = None,
            Err(refusal) => {
                if matches!(refusal.cause, Cause::Missing) {
                    self.was_removed |= self.build.take().is_some();
                }
                self.stamp = stamp.filter(|_| !refusal.cause.is_circumstantial());
                self.grace = None;
                self.refusal = Some(refusal);
            }
        }
    }

    pub fn plugin_name(&self) -> Option<&str> {
        self.build.as_ref().map(|build| &*build.manifest.name)
    }

    pub fn grace_ends(&self) -> Option<Instant> {
        self.grace.map(|(_, end)| end)
    }

    /// Whether it is absent, but may yet come back.
    pub fn is_vanishing(&self) -> bool {
        self.grace.is_some_and(|(fault, _)| fault == discriminant(&Cause::Missing))
    }

    pub fn is_missing(&self) -> bool {
        matches!(self.refusal, Some(Refusal { cause: Cause::Missing, .. }))
    }

    /// Ends the grace with no verdict, for a file that cannot be looked at.
    pub fn suspend(&mut self) {
        self.grace = None;
    }

    fn excuses(&mut self, cause: &Cause) -> bool {
        let fault = discriminant(cause);
        let is_reported = self.refusal.as_ref().is_some_and(|r| discriminant(&r.cause) == fault);
        if is_reported || !cause.is_mid_write() {
            return false;
        }
        let now = Instant::now();
        self.grace.take_if(|(earlier, _)| *earlier != fault);
        now < self.grace.get_or_insert((fault, now + GRACE)).1
    }
}
