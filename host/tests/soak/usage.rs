//! What this process holds.

use std::collections::BTreeSet;
use std::fs;
use std::time::{Duration, Instant};

/// Tokio's pool for blocking work may keep a few more alive by using them in turn.
const SPARE_THREADS: usize = 4;

#[derive(Debug)]
pub struct Usage {
    pub threads: usize,
    pub descriptors: usize,
    pub mappings: usize,
    /// Mapped copies of the plugin.
    pub libraries: usize,
    /// Resident bytes that no file backs.
    pub memory: usize,
}

impl Usage {
    pub fn now() -> Self {
        let read = |file| fs::read_to_string(format!("/proc/self/{file}")).unwrap();
        let count = |folder| fs::read_dir(format!("/proc/self/{folder}")).unwrap().count();
        let (maps, status) = (read("maps"), read("status"));
        let paths = maps.lines().filter_map(|line| line.split_whitespace().nth(5));
        let libraries: BTreeSet<_> = paths.filter(|path| path.ends_with("-subject.so")).collect();
        let kibibytes = status.split_once("RssAnon:").unwrap().1.split_whitespace().next();
        Self {
            threads: count("task"),
            descriptors: count("fd"),
            mappings: maps.lines().count(),
            libraries: libraries.len(),
            memory: kibibytes.unwrap().parse::<usize>().unwrap() * 1024,
        }
    }

    /// Waits for threads and descriptors to be no more than `before`. Idle threads take a while.
    pub async fn falls_to(before: &Self) {
        let (start, threads) = (Instant::now(), before.threads + SPARE_THREADS);
        loop {
            let now = Self::now();
            if now.threads <= threads && now.descriptors <= before.descriptors {
                return;
            }
            assert!(start.elapsed() < Duration::from_secs(60), "{now:?} is more than {before:?}");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}
