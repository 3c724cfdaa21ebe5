//! Events between plugins. Those that the kernel emits are in `lifecycle_events`.

use std::sync::Mutex;

use aalis_sdk::prelude::*;

use crate::cast::*;
use crate::journal::{in_time, linger};

#[tokio::test]
async fn e1_listeners_are_awaited_in_registration_order() -> Result<()> {
    let (host, journal) = host().await;
    let (older, newer) = (host.fork("older")?, host.fork("newer")?);
    newer.on(Ping, async move |text| {
        linger().await;
        journal.note(format!("first {text}"));
    });
    older.on(Ping, async move |text| journal.note(format!("second {text}")));
    host.emit(Ping, &"hi".into()).await;
    assert_eq!(journal.take(), ["first hi", "second hi"]);
    Ok(())
}

#[tokio::test]
async fn e1_a_failing_listener_is_logged_under_its_plugin_and_the_rest_run() -> Result<()> {
    let (host, journal) = host().await;
    let plugin = Plugin::new("clumsy", async |ctx: Context| {
        ctx.on(Ping, async |_| fail("early error"));
        ctx.on(Ping, async |_| explode("early panic"));
        ctx.on(Ping, async |_| fail((tokio::task::yield_now().await, "late error").1));
        ctx.on(Ping, async |_| explode((tokio::task::yield_now().await, "late panic").1));
    });
    host.add("clumsy", plugin, ()).await?;
    host.on(Ping, async move |_| journal.note("the rest"));
    host.emit(Ping, &String::new()).await;
    assert_eq!(journal.take(), ["the rest"]);
    for message in ["early error", "early panic", "late error", "late panic"] {
        assert_logged(&host, &["ERROR", "clumsy", "test:ping", message]);
    }
    Ok(())
}

#[tokio::test]
async fn e1_a_listener_cannot_change_the_payload_even_through_a_lock() {
    event!(Locked: Mutex<u32> = "test:locked");
    let (host, journal) = host().await;
    for _ in 0..2 {
        host.on(Locked, async move |number| {
            journal.note(std::mem::replace(&mut *number.lock().unwrap(), 9).to_string());
        });
    }
    let number = Mutex::new(1);
    host.emit(Locked, &number).await;
    assert_eq!(journal.take(), ["1", "1"]);
    assert_eq!(number.into_inner().unwrap(), 1);
}

#[tokio::test]
async fn e2_one_function_registered_twice_runs_twice() {
    let (host, journal) = host().await;
    let listener = async move |text: &String| journal.note(text);
    let first = host.on(Ping, listener);
    host.on(Ping, listener);
    host.emit(Ping, &"both".into()).await;
    first.remove();
    host.emit(Ping, &"one".into()).await;
    assert_eq!(journal.take(), ["both", "both", "one"]);
}

#[tokio::test]
async fn e2_an_emit_skips_listeners_removed_or_added_meanwhile() {
    let (host, journal) = host().await;
    let running = host.on(Ping, async move |_| journal.wait("go").await);
    let removed = host.on(Ping, async move |_| journal.note("removed"));
    host.on(Ping, async move |_| journal.note("kept"));
    let text = String::new();
    tokio::join!(biased; host.emit(Ping, &text), async {
        running.remove();
        removed.remove();
        host.on(Ping, async move |_| journal.note("added"));
        journal.note("go");
    });
    assert_eq!(journal.take(), ["go", "kept"]);
}

#[tokio::test]
async fn e2_listeners_may_emit() {
    event!(Countdown: u32 = "test:countdown");
    let (host, journal) = host().await;
    let root = Context::clone(&host);
    host.on(Countdown, async move |left| {
        if *left > 0 {
            root.emit(Countdown, &(left - 1)).await;
        }
        journal.note(left.to_string());
    });
    in_time(host.emit(Countdown, &2)).await;
    assert_eq!(journal.take(), ["0", "1", "2"]);
}

#[tokio::test]
async fn e2_a_listener_that_emits_without_end_is_cut_off() {
    let (host, _) = host().await;
    let root = Context::clone(&host);
    host.on(Ping, async move |text| root.emit(Ping, text).await);
    in_time(host.emit(Ping, &String::new())).await;
    assert_logged(&host, &["ERROR", "test:ping", "nested"]);
}

#[tokio::test]
async fn e7_each_member_of_a_family_is_its_own_event() {
    family!(Room: u32 = "test:room:");
    let (host, _) = host().await;
    let (hall, attic) = (Room.member("hall"), Room.member("attic"));
    let (in_hall, in_attic) = (host.record(&hall), host.record(&attic));
    host.emit(&Room.member("hall"), &1).await;
    host.emit(&Room.member("attic"), &2).await;
    host.emit(&Room.member("cellar"), &3).await;
    assert_eq!((in_hall(), in_attic()), (vec![1], vec![2]));
}

#[tokio::test]
async fn e7_a_name_declared_outright_wins_over_its_family() {
    family!(Room: u32 = "test:room:");
    event!(Lobby: String = "test:room:lobby"; Hall: u32 = "test:room:hall");
    let (host, _) = host().await;
    let (in_lobby, in_hall) = (host.record(Lobby), host.record(Hall));
    host.emit(Lobby, &"text".into()).await;
    host.emit(&Room.member("lobby"), &1).await;
    host.emit(&Room.member("hall"), &2).await;
    assert_eq!((in_lobby(), in_hall()), (vec!["text".to_owned()], vec![2]));
    assert_logged(&host, &["ERROR", "test:room:lobby", "does not fit `String`"]);
}
