//! Loaded libraries that panic, re-enter, register late, wait for each other and get stuck.

use std::time::Duration;

use aalis_fixtures::troubles::*;
use aalis_host::{Library, Options};
use aalis_sdk::management::State;
use aalis_sdk::prelude::*;
use futures_util::FutureExt;

use crate::stage::*;

const A: &str = "troublemaker:a";
const B: &str = "troublemaker:b";

fn library(name: &str) -> Library {
    Library::open(aalis_rig::fixture(name)).expect("it is a plugin")
}

/// A stage whose diary has the fixtures' notes.
async fn listening(options: Options) -> Stage {
    let stage = Stage::with_options(options).await;
    let diary = stage.diary.clone();
    stage.on(Note, async move |note| diary.write(note.replace("troublemaker:", "")).await);
    stage
}

async fn with_troublemakers(troubles: impl IntoIterator<Item = (&str, Trouble)>) -> Result<Stage> {
    let (stage, library) = (listening(patient()).await, library("troublemaker"));
    stage.provide(Permit, Plain);
    for (id, trouble) in troubles {
        stage.add(id, library.clone(), trouble).await?;
    }
    stage.diary.take();
    Ok(stage)
}

fn calm(id: &str) -> (&str, Trouble) {
    (id, Trouble::default())
}

fn at_start(fit: Fit) -> Trouble {
    Trouble { at_start: Some(fit), ..Trouble::default() }
}

fn in_cleanup(fit: Fit) -> Trouble {
    Trouble { in_cleanup: Some(fit), ..Trouble::default() }
}

#[tokio::test]
async fn a_panic_in_apply_or_in_a_cleanup_is_named_and_the_other_cleanups_run() -> Result<()> {
    let stage = with_troublemakers([calm(B)]).await?;
    let failure = stage.add(A, library("troublemaker"), at_start(Fit::Panic)).await.unwrap_err();
    assert!(failure.to_string().contains("trouble in apply"), "{failure}");
    assert!(stage.has_logged(&[A, "trouble in apply"]));
    assert_eq!(stage.story().await, ["a cleaned up"]);

    stage.add(A, library("troublemaker"), in_cleanup(Fit::Panic)).await?;
    stage.plugins().unload(A.into()).await?;
    assert!(stage.has_logged(&[A, "cleanup \"first\"", "trouble in a cleanup"]));
    stage.emit(Order, &Errand::Nothing).await;
    assert_eq!(stage.story().await, ["a started", "a cleaned up", "b heard"]);
    eventually(|| stage.app().status().resident.is_empty()).await;
    Ok(())
}

#[tokio::test]
async fn a_panic_in_a_listener_a_call_a_task_or_a_drop_is_named_and_stops_nobody() -> Result<()> {
    let stage = with_troublemakers([calm(A), calm(B)]).await?;
    for (errand, message) in [(Errand::Panic, "in a listener"), (Errand::PanicInTask, "in a task")]
    {
        soon(stage.emit(Order, &errand)).await;
        assert_eq!(stage.story().await, ["a heard", "b heard"]);
        assert!(stage.has_logged(&[A, message]) && stage.has_logged(&[B, message]));
    }

    let relay = stage.require(Relay)?;
    let failure = relay.panic().await.unwrap_err().to_string();
    assert!(failure.contains(A) && failure.contains("trouble in a call"), "{failure}");
    assert!(relay.panic_when_dropped().now_or_never().is_none());
    assert!(stage.has_logged(&[A, "trouble in a drop"]));

    assert_eq!(relay.relay(vec![B.into()]).await?, format!("{A} > {B}"));
    soon(stage.app().stop()).await;
    assert_eq!(stage.story().await, ["b cleaned up", "a cleaned up"]);
    eventually(|| stage.app().status().resident.is_empty()).await;
    Ok(())
}

#[tokio::test]
async fn libraries_may_call_each_other_back_and_emit_their_own_event() -> Result<()> {
    let stage = with_troublemakers([calm(A), calm(B)]).await?;
    let route = [B, A, A].map(String::from).to_vec();
    assert_eq!(soon(stage.require(Relay)?.relay(route)).await?, [A, B, A, A].join(" > "));

    stage.plugins().unload(B.into()).await?;
    soon(stage.emit(Order, &Errand::EmitAgain)).await;
    assert_eq!(stage.story().await, ["b cleaned up", "a heard", "a heard"]);
    Ok(())
}

#[tokio::test]
async fn a_listener_may_unload_its_own_library() -> Result<()> {
    let stage = with_troublemakers([calm(A)]).await?;
    soon(stage.emit(Order, &Errand::UnloadItself)).await;
    let story = stage.story().await;
    assert_eq!([&story[0], &story[2]], ["a heard", "a cleaned up"]);
    assert!(story[1].starts_with("a idle: the plugins cannot settle before this caller returns"));
    assert_eq!(stage.app().status().plugins, []);
    eventually(|| stage.app().status().resident.is_empty()).await;
    Ok(())
}

#[tokio::test]
async fn a_consumers_last_write_is_stored_before_its_provider_closes() -> Result<()> {
    let (ledger, clerk) = (library("ledger"), library("clerk"));
    for removed in [&["ledger"][..], &["ledger", "clerk"], &["clerk", "ledger"], &[]] {
        let stage = listening(patient()).await;
        stage.provide(Ink, Plain);
        stage.add("ledger", ledger.clone(), ()).await?;
        stage.add("clerk", clerk.clone(), ()).await?;
        if removed.is_empty() {
            soon(stage.app().stop()).await;
        } else {
            let unload = |id: &&str| ask(stage.plugins().unload(id.to_string()));
            stage.at_once(|| removed.iter().for_each(unload)).await;
        }
        assert_eq!(stage.story().await, ["stored the last line", "closed"], "{removed:?}");
    }
    Ok(())
}

#[tokio::test]
async fn what_a_task_registers_during_disposal_never_fires() -> Result<()> {
    let stage = with_troublemakers([(A, in_cleanup(Fit::Register))]).await?;
    stage.plugins().bounce(A.into()).await?;
    assert_eq!(stage.story().await, ["a registered late", "a cleaned up", "a started"]);
    stage.emit(Order, &Errand::Nothing).await;
    assert_eq!(stage.story().await, ["a heard"]);
    assert_eq!(stage.get_all_services(Relay).len(), 1);
    assert_eq!(stage.require(Relay)?.relay(vec![]).await?, A);

    stage.plugins().unload(A.into()).await?;
    stage.emit(Order, &Errand::Nothing).await;
    assert_eq!(stage.story().await, ["a registered late", "a cleaned up"]);
    assert!(stage.get_service(Relay).is_none());
    eventually(|| stage.app().status().resident.is_empty()).await;
    Ok(())
}

#[tokio::test]
async fn status_shows_a_cycle_and_a_missing_service_whose_provider_then_starts_one() -> Result<()> {
    let stage = listening(patient()).await;
    stage.app().add(library("ledger"))?;
    stage.app().add(library("clerk"))?;
    stage.app().register(A, library("troublemaker"), Trouble::default())?;
    assert_eq!(stage.story().await, NOTHING);
    let waits = |id| stage.status(id).waiting_for;
    assert_eq!(waits("ledger"), ["ink (dependency cycle: ledger -> clerk -> ledger)"]);
    assert_eq!(waits("clerk"), ["ledger (dependency cycle: clerk -> ledger -> clerk)"]);
    assert_eq!(waits(A), ["permit"]);

    stage.put(Plugin::new("office", async |ctx| _ = ctx.provide(Permit, Plain)).provides(Permit));
    assert_eq!(stage.story().await, ["a started"]);
    assert_eq!((stage.state(A), stage.status(A).generation), (State::Active, 1));
    assert_eq!([stage.state("ledger"), stage.state("clerk")], [State::Pending; 2]);
    Ok(())
}

#[tokio::test]
async fn stuck_libraries_hold_up_neither_the_others_nor_a_stop_and_stay_mapped() -> Result<()> {
    const STARTER: &str = "troublemaker:starter";
    const STOPPER: &str = "troublemaker:stopper";
    let (library, site) = (library("troublemaker"), tempfile::tempdir()?);
    let release = site.path().join("release");
    let block = || Fit::Block(release.clone());
    let stage = listening(patient()).await;
    stage.provide(Permit, Plain);
    stage.add(A, library.clone(), Trouble::default()).await?;
    stage.add(B, library.clone(), in_cleanup(Fit::Hang)).await?;
    stage.add(STOPPER, library.clone(), in_cleanup(block())).await?;
    let (start_timeout, dispose_timeout) = (Duration::from_secs(5), Duration::from_secs(1));
    let (start_timeout, dispose_timeout) = (Some(start_timeout), Some(dispose_timeout));
    stage.app().set_options(Options { start_timeout, dispose_timeout, ..patient() });

    stage.app().register(STARTER, library, at_start(block()))?;
    stage.diary.reaches("starter blocks").await;
    assert_eq!(soon(stage.require(Relay)?.relay(vec![B.into()])).await?, format!("{A} > {B}"));
    soon(stage.plugins().bounce(A.into())).await?;
    assert_eq!((stage.status(A).generation, stage.state(STARTER)), (2, State::Error));

    soon(stage.app().stop()).await;
    assert!(stage.has_logged(&[STARTER, "apply did not finish"]));
    for id in [B, STOPPER] {
        assert!(stage.has_logged(&[id, "cleanup \"first\" did not finish"]));
    }
    let residents = || stage.app().status().resident;
    eventually(|| residents().iter().map(|it| &it.id).eq([STOPPER, STARTER])).await;
    assert!(residents().iter().all(|resident| resident.reason.contains("is still running")));

    // Both threads now return through their libraries' code, which must still be there.
    std::fs::write(&release, "")?;
    eventually(|| residents().is_empty()).await;
    Ok(())
}
