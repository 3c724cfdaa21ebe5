//! Sorts the system's file events into finished writes, writes under way, and noise.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Event, EventKind};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::targets::Targets;

/// Only inotify tells when a writer closes a file. Elsewhere a write ends by falling quiet.
const REPORTS_CLOSE: bool = cfg!(target_os = "linux");
const QUIET: Duration = Duration::from_millis(50);

/// Shared between the watcher and the thread on which events arrive.
#[derive(Default)]
pub struct Inbox {
    pub targets: Mutex<Targets>,
    /// A watched folder has gone or moved. Its successor may have the same inode number.
    pub stale: AtomicBool,
    due: Mutex<Option<Due>>,
    posted: Notify,
}

#[derive(Clone, Copy)]
enum Due {
    Now,
    At(Instant),
}

impl Inbox {
    pub fn receive(&self, event: notify::Result<Event>) {
        let due = match event {
            Ok(event) if !event.need_rescan() => self.judge(&event),
            // Events were lost, and any of them may have mattered.
            _ => {
                self.stale.store(true, Ordering::Relaxed);
                Some(Due::Now)
            }
        };
        let mut pending = self.due.lock();
        if due.is_some() && !matches!(*pending, Some(Due::Now)) {
            *pending = due;
            self.posted.notify_one();
        }
    }

    pub async fn write_finished(&self) {
        loop {
            let due = *self.due.lock();
            match due {
                None => self.posted.notified().await,
                Some(Due::Now) => break,
                Some(Due::At(quiet)) => tokio::select! {
                    biased;
                    () = self.posted.notified() => {}
                    () = sleep_until(quiet) => break,
                },
            }
        }
        *self.due.lock() = None;
    }

    fn judge(&self, event: &Event) -> Option<Due> {
        let targets = self.targets.lock();
        if !event.paths.iter().any(|path| targets.concern(path)) {
            return None;
        }
        match event.kind {
            EventKind::Access(AccessKind::Close(AccessMode::Write)) => Some(Due::Now),
            // The host's own reads, among others.
            EventKind::Access(_) => None,
            // A link arrives whole, but a new empty file is about to be written and closed.
            EventKind::Create(_) if REPORTS_CLOSE && event.paths.iter().all(is_empty_file) => None,
            EventKind::Create(_)
            | EventKind::Remove(_)
            | EventKind::Modify(ModifyKind::Name(_)) => {
                if event.paths.iter().any(|path| targets.folders.contains_key(path)) {
                    self.stale.store(true, Ordering::Relaxed);
                }
                Some(Due::Now)
            }
            EventKind::Modify(ModifyKind::Metadata(_)) => Some(Due::Now),
            _ if REPORTS_CLOSE => None,
            _ => Some(Due::At(Instant::now() + QUIET)),
        }
    }
}

fn is_empty_file(path: &PathBuf) -> bool {
    fs::symlink_metadata(path).is_ok_and(|metadata| metadata.is_file() && metadata.len() == 0)
}
