//! On whose behalf the current code runs. Waiting for something that waits for one of these calls
//! would be a deadlock.

use std::sync::{Arc, Weak};

use crate::entry::Entry;
use crate::guard;

/// One call of an entry. It lives as long as the call does.
pub struct Cause(pub Arc<Entry>);

/// The calls that led to a task. Those that have ended no longer count.
#[derive(Default)]
pub struct Lineage(Vec<Weak<Cause>>);

impl Lineage {
    pub fn current() -> Self {
        Self(all().map(|cause| Arc::downgrade(&cause)).collect())
    }
}

fn all() -> impl Iterator<Item = Arc<Cause>> {
    guard::causes().flat_map(|cause| {
        let mut causes: Vec<_> = cause.0.lineage.0.iter().filter_map(Weak::upgrade).collect();
        causes.push(cause);
        causes
    })
}

/// Whether the current code runs inside a call that passes `test`.
pub fn is_inside(test: impl Fn(&Entry) -> bool) -> bool {
    guard::causes().any(|cause| test(&cause.0))
}

/// Like [`is_inside`], but also counts the calls that spawned it, and may be awaiting it.
pub fn stems_from(test: impl Fn(&Entry) -> bool) -> bool {
    all().any(|cause| test(&cause.0))
}
