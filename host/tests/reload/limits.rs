//! Every wait of a swap has a bound.

use std::time::Duration;

use aalis_sdk::FaultKind;
use aalis_sdk::prelude::*;

use crate::stage::{Filter, Stage, Work, fault, waiting};

const SHORT: Option<Duration> = Some(Duration::from_millis(200));

#[test]
fn r4_running_calls_get_thirty_seconds_by_default() {
    assert_eq!(aalis_host::Options::default().drain_timeout, Some(Duration::from_secs(30)));
}

#[tokio::test]
async fn r4_a_call_that_passes_the_drain_timeout_is_cancelled() -> Result<()> {
    let stage = Stage::limited(|limits| limits.drain_timeout = SHORT).await;
    stage.run(stage.worker(1)).await;
    let work = stage.require(Work)?;
    stage.script.hold("work 1");
    let running = waiting(work.work());
    stage.begin(stage.worker(2));
    assert_eq!(fault(running.await), Some(FaultKind::Cancelled));
    assert_eq!(work.version().await?, 2);
    Ok(())
}

#[tokio::test]
async fn r4_a_call_gets_the_drain_timeout_and_not_the_item_timeout() -> Result<()> {
    let stage = Stage::limited(|limits| limits.dispose_timeout = SHORT).await;
    stage.run(stage.worker(1)).await;
    let work = stage.require(Work)?;
    stage.script.hold("work 1");
    let mut running = waiting(work.work());
    stage.begin(stage.worker(2));
    stage.draining().await;
    assert!(tokio::time::timeout(SHORT.unwrap() * 3, &mut running).await.is_err());
    stage.script.release("work 1");
    assert_eq!(running.await?, 1);
    Ok(())
}

#[tokio::test]
async fn r4_so_does_a_stream_that_a_draining_call_opens() -> Result<()> {
    let stage = Stage::limited(|limits| limits.dispose_timeout = SHORT).await;
    stage.run(stage.worker(1)).await;
    let work = stage.require(Work)?;
    stage.script.hold("open 1");
    let opening = waiting(work.twice());
    stage.begin(stage.worker(2));
    stage.draining().await;
    stage.script.release("open 1");
    let open = opening.await?;
    tokio::time::sleep(SHORT.unwrap() * 3).await;
    assert_eq!(open.collect().await?, [1, 1]);
    Ok(())
}

#[tokio::test]
async fn r4_a_stream_that_is_left_open_is_cut_off() -> Result<()> {
    let stage = Stage::limited(|limits| limits.drain_timeout = SHORT).await;
    stage.run(stage.worker(1)).await;
    let open = stage.require(Work)?.twice().await?;
    stage.run(stage.worker(2)).await;
    assert!(open.collect().await.is_err());
    Ok(())
}

#[tokio::test]
async fn r4_a_run_that_waits_too_long_fails_and_does_not_skip_the_middleware() -> Result<()> {
    let stage = Stage::limited(|limits| {
        (limits.drain_timeout, limits.dispose_timeout) = (SHORT, SHORT);
        limits.start_timeout = Some(Duration::from_secs(2));
    })
    .await;
    // Together, its cleanups take longer than any caller waits.
    let slow = stage.build("worker", 1, |ctx, script| async move {
        for script in vec![script; 500] {
            ctx.on_dispose("slow", async move || script.step("slow").await);
        }
        Ok(())
    });
    stage.run(slow).await;
    stage.swap_until(stage.worker(2), "slow").await;
    let (script, mut passed) = (stage.script.clone(), Vec::new());
    let run = stage.run_hook_with(Filter, &mut passed, async |_| script.note("action")).await;
    assert_eq!(fault(run), Some(FaultKind::Reloading));
    stage.resume("slow").await;
    assert!(!stage.script.take().contains(&"action".into()));
    Ok(())
}

#[tokio::test]
async fn r4_an_apply_that_never_ends_is_rolled_back_and_the_waiting_run_goes_on() -> Result<()> {
    let stage = Stage::limited(|limits| {
        (limits.start_timeout, limits.dispose_timeout) = (Some(Duration::from_secs(3)), SHORT);
    })
    .await;
    stage.run(stage.worker(1)).await;
    stage.swap_until(stage.worker(2), "apply 2").await;
    assert_eq!(stage.filtered().await?, ["worker 1"]);
    Ok(())
}
