//! Disposal of work that does not end by itself.

use std::future::pending;
use std::time::Duration;

use aalis_host::Options;
use aalis_sdk::prelude::*;
use aalis_sdk::{Fault, FaultKind};
use futures_util::FutureExt;

use crate::cast::*;
use crate::journal::{Journal, in_time, linger, until};

#[tokio::test]
async fn d3_a_call_past_the_item_timeout_is_cancelled() -> Result<()> {
    let (host, journal) = host().await;
    let ctx = host.fork("ctx")?;
    ctx.middleware(Pass, async move |_, _| {
        let _trace = journal.on_drop("call dropped");
        journal.note("working");
        pending::<()>().await;
    });
    journal.on_dispose(&ctx, "cleanup");
    let dispose = journal.wait("working").then(|()| ctx.dispose_async(Some(SHORT)));
    let (result, ()) = in_time(async { tokio::join!(host.pass(Pass, "".into()), dispose) }).await;
    let kind = result.as_ref().unwrap_err().downcast_ref().map(Fault::kind);
    assert_eq!(kind, Some(FaultKind::Cancelled));
    assert_fails(result, &["ctx", "cancelled"]);
    assert!(journal.has("call dropped"));
    journal.wait("cleanup").await;
    assert_logged(&host, &["WARN", "middleware on `test:pass`", "cancelling"]);
    Ok(())
}

#[tokio::test]
async fn d3_a_stream_past_the_item_timeout_gives_its_reader_an_error() -> Result<()> {
    for patient in [true, false] {
        let (host, journal) = (host_with(Some(SHORT)).await, Journal::new());
        let ctx = host.fork("ctx")?;
        ctx.provide(Work, Worker(ctx.clone(), journal));
        let worker = host.require(Work)?;
        let (mut read, mut unread) = (worker.silence().await?, worker.silence().await?);
        let dispose = async {
            journal.wait("reading").await;
            if patient { ctx.dispose_async(None).await } else { ctx.dispose() }
        };
        let (item, ()) = in_time(async { tokio::join!(read.next(), dispose) }).await;
        assert_fails(item.context("it ended quietly")?, &["stream", "cancelled"]);
        ctx.dispose_async(NO_LIMIT).await;
        assert_fails(in_time(unread.next()).await.context("it ended quietly")?, &["gone"]);
    }
    Ok(())
}

#[tokio::test]
async fn d4_cleanups_are_awaited_in_turn_and_zero_is_no_limit() -> Result<()> {
    assert_eq!(Options::default().dispose_timeout, Some(Duration::from_secs(5)));
    let (host, journal) = (host_with(Some(Duration::from_millis(1))).await, Journal::new());
    let ctx = host.fork("ctx")?;
    for name in ["second", "first"] {
        ctx.on_dispose(name, async move || {
            journal.note(format!("{name} begins"));
            linger().await;
            journal.note(format!("{name} ends"));
        });
    }
    ctx.dispose_async(NO_LIMIT).await;
    assert_eq!(journal.take(), ["first begins", "first ends", "second begins", "second ends"]);
    Ok(())
}

#[tokio::test]
async fn d4_a_slow_cleanup_is_given_up_by_label_or_index_and_runs_on() -> Result<()> {
    let (host, journal) = (host_with(Some(SHORT)).await, Journal::new());
    let ctx = host.fork("ctx")?;
    journal.on_dispose(&ctx, "the rest");
    ctx.on_dispose("", pending::<()>);
    ctx.on_dispose("flush", async move || {
        journal.wait("go").await;
        journal.note("flushed");
    });
    in_time(ctx.dispose_async(None)).await;
    assert_logged(&host, &["WARN", "ctx", "cleanup \"flush\"", "50 ms"]);
    assert_logged(&host, &["WARN", "ctx", "cleanup #2", "50 ms"]);
    journal.wait("the rest").await;
    journal.note("go");
    journal.wait("flushed").await;
    Ok(())
}

#[tokio::test]
async fn d4_a_cleanup_that_fails_or_panics_does_not_stop_the_rest() -> Result<()> {
    for patient in [true, false] {
        let (host, journal) = host().await;
        let ctx = host.fork("ctx")?;
        journal.on_dispose(&ctx, "the rest");
        ctx.on_dispose("fails", async || fail("disk full"));
        ctx.on_dispose("panics", async || explode("bad index"));
        if patient {
            ctx.dispose_async(None).await
        } else {
            ctx.dispose()
        }
        assert_eq!(journal.take(), ["the rest"]);
        assert_logged(&host, &["WARN", "\"fails\"", "disk full"]);
        assert_logged(&host, &["WARN", "\"panics\"", "bad index"]);
    }
    Ok(())
}

#[tokio::test]
async fn d4_a_cleanup_that_blocks_is_given_up() -> Result<()> {
    let (host, journal) = host().await;
    let ctx = host.fork("ctx")?;
    journal.on_dispose(&ctx, "the rest");
    ctx.on_dispose("stuck", async move || {
        journal.block("go");
        journal.note("unstuck");
    });
    ctx.dispose_async(Some(SHORT)).await;
    journal.wait("the rest").await;
    journal.note("go");
    journal.wait("unstuck").await;
    assert_eq!(journal.take(), ["the rest", "go", "unstuck"]);
    assert_logged(&host, &["WARN", "\"stuck\"", "50 ms"]);
    Ok(())
}

#[tokio::test]
async fn d4_a_cleanup_that_was_given_up_ends_with_its_runtime() -> Result<()> {
    let (host, journal) = host().await;
    let ctx = host.fork("ctx")?;
    ctx.on_dispose("endless", async move || {
        let _trace = journal.on_drop("ended");
        journal.note("begun");
        pending::<()>().await;
    });
    ctx.dispose_async(Some(SHORT)).await;
    journal.wait("begun").await;
    linger().await;
    assert!(!journal.has("ended"));
    host.app().stop().await;
    journal.wait("ended").await;
    Ok(())
}

#[tokio::test]
async fn d7_a_late_cleanup_gets_the_disposals_own_item_timeout() -> Result<()> {
    let (host, _) = host().await;
    let ctx = host.fork("ctx")?;
    let (own, disposal) = (ctx.clone(), Some(Duration::from_secs(1)));
    ctx.on_dispose("outer", async move || _ = own.on_dispose("late", pending::<()>));
    in_time(ctx.dispose_async(disposal)).await;
    until("the warning", || is_logged(&host, &["WARN", "\"late\"", "1000 ms"])).await;
    Ok(())
}

#[tokio::test]
async fn d7_a_cleanup_that_comes_after_its_runtime_has_stopped_is_polled_once() {
    let (host, journal) = host().await;
    host.app().stop().await;
    let trace = journal.on_drop("dropped");
    host.on_dispose("late", async move || {
        let _trace = trace;
        journal.note("begun");
        pending::<()>().await;
    });
    assert_eq!(journal.take(), ["begun", "dropped"]);
    assert_logged(&host, &["WARN", "\"late\"", "runtime has stopped"]);
}

#[tokio::test]
async fn d7_an_apply_past_the_item_timeout_is_given_up() -> Result<()> {
    let (host, journal) = (host_with(Some(SHORT)).await, Journal::new());
    host.app().add(Plugin::new("stuck", async move |ctx: Context| {
        let _trace = journal.on_drop("apply dropped");
        journal.on_dispose(&ctx, "cleanup");
        journal.note("applying");
        pending::<()>().await;
    }))?;
    journal.wait("applying").await;
    in_time(host.app().plugins().unload("stuck".into())).await?;
    assert_logged(&host, &["WARN", "stuck", "apply did not finish within 50 ms"]);
    until("the end", || journal.has("cleanup") && journal.has("apply dropped")).await;
    Ok(())
}
