//! Waiting for the calls that are inside entries.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::warn;

use super::Limit;
use crate::duty::Duty;
use crate::entry::{self, Entry};
use crate::executor::{until, within};
use crate::scope::Scope;

/// How long cancelled calls get to be dropped by their callers.
const CANCEL_GRACE: Option<Duration> = Some(Duration::from_millis(100));

impl Scope {
    /// A call that is being drained may open a stream, which then gets what is left of the limit.
    pub(super) async fn drain_with_streams(&self, mut serving: Vec<Arc<Entry>>, limit: Limit) {
        let (start, mut left) = (Instant::now(), limit);
        loop {
            serving.extend(self.state.lock().entries.values().filter(is_open_stream).cloned());
            drain(&serving, left).await;
            if serving.is_empty() || left == Some(Duration::ZERO) {
                return;
            }
            serving.clear();
            left = limit.map(|limit| limit.saturating_sub(start.elapsed()));
        }
    }
}

fn is_open_stream(entry: &&Arc<Entry>) -> bool {
    matches!(entry.duty, Duty::Stream(_)) && !entry.gate.is_closed()
}

/// Waits for the calls inside `entries`, and cancels those that pass the limit. No new call may be
/// able to enter them unseen, so they must have been fenced.
pub async fn drain(entries: &[Arc<Entry>], limit: Limit) {
    let running = || entry::busy(entries).chain(entries.iter().filter(is_open_stream));
    let quiet = || until(|| running().next().is_none());
    if entries.is_empty() || within(limit, quiet()).await.is_some() {
        return;
    }
    let mut late: Vec<_> = running().cloned().collect();
    late.sort_by_key(|entry| entry.token);
    late.dedup_by_key(|entry| entry.token);
    for entry in &late {
        let ms = limit.unwrap_or_default().as_millis();
        warn!(instance = %entry.scope, "{entry} did not finish within {ms} ms; cancelling it");
        entry.scope.give_up(entry);
        entry.cancel();
    }
    late.retain(|entry| matches!(entry.duty, Duty::Stream(_)));
    late.iter().for_each(|stream| stream.remove());
    within(CANCEL_GRACE, quiet()).await;
}
