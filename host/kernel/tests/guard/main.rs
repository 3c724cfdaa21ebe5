//! Checks the guard between a call and an unload in every interleaving, with loom.
//!
//! The atomics and fences are the kernel's own file. Loom has no `membarrier`, so it checks the
//! portable protocol; that call puts the same fence into each caller, from the outside.

#[expect(dead_code, reason = "the model needs only the portable protocol")]
#[path = "../../src/guard/hazard.rs"]
mod hazard;
mod model;

use std::panic::catch_unwind;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use model::{Calls, Channel, FLAW, Flaw, Unload};

/// What `hazard` is built on here.
mod atomic {
    use std::sync::atomic::Ordering;

    pub use loom::sync::atomic::{AtomicPtr, AtomicU8, AtomicU64};

    pub fn fence(order: Ordering) {
        if !crate::Flaw::NoCallerFence.is_in() {
            loom::sync::atomic::fence(order);
        }
    }
}

/// Races one walk over two members with the unload of one of them.
fn check(calls: Calls, unload: Unload, victim: usize) {
    let outcomes = Arc::new(AtomicU8::new(0));
    let seen = outcomes.clone();
    loom::model(move || {
        let channel = Channel::with_two_members();
        let shared = channel.clone();
        let caller = loom::thread::spawn(move || shared.emit(calls));
        channel.close(victim, unload);
        let at_once = channel.release(victim, unload);
        let called = caller.join().expect("the caller ends");

        assert!(at_once || channel.release(victim, unload), "it is busy for ever");
        assert_eq!(called[1 - victim], 1, "a bystander is called once");
        let least = usize::from(unload == Unload::Replace);
        assert!((least..=1).contains(&called[victim]), "its seat was called {}x", called[victim]);
        seen.fetch_or(1 << u8::from(at_once), Relaxed);
    });
    assert_eq!(outcomes.load(Relaxed), 0b11, "the unloader must meet a call in some runs only");
}

fn check_every_unload(calls: Calls) {
    for unload in [Unload::Remove, Unload::Replace, Unload::Vacate, Unload::Hold] {
        (0..2).for_each(|victim| check(calls, unload, victim));
    }
}

#[test]
fn a_call_that_returns_at_once_never_meets_dropped_code() {
    check_every_unload(Calls::Return);
}

#[test]
fn a_call_that_waits_never_meets_dropped_code() {
    check_every_unload(Calls::Wait);
}

#[test]
fn nested_calls_never_meet_dropped_code() {
    check_every_unload(Calls::Nest);
}

#[test]
fn the_model_fails_without_any_one_fence_or_check() {
    let cases = [
        (Flaw::NoCallerFence, Calls::Return, Unload::Remove),
        (Flaw::NoUnloaderFence, Calls::Return, Unload::Remove),
        (Flaw::NoVersionCheck, Calls::Return, Unload::Remove),
        (Flaw::NoGateCheck, Calls::Return, Unload::Vacate),
        (Flaw::HazardClearedBeforeWaiting, Calls::Wait, Unload::Remove),
        (Flaw::WaitingReadBeforeHazards, Calls::Wait, Unload::Remove),
        (Flaw::OnlyOuterLevelRead, Calls::Nest, Unload::Remove),
    ];
    for (flaw, calls, unload) in cases {
        FLAW.set(Some(flaw));
        let failure = catch_unwind(|| check(calls, unload, 1));
        let failure = failure.err().unwrap_or_else(|| panic!("{flaw:?} goes unnoticed"));
        let literal = failure.downcast_ref::<&str>().copied();
        let why = failure.downcast_ref::<String>().map(String::as_str).or(literal).unwrap_or("");
        assert!(
            why.contains("Causality violation") || why.contains("after it was dropped"),
            "{why}"
        );
    }
}
