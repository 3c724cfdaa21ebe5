//! A new build that fails, and the state that passes from one activation to the next.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use aalis_sdk::management::State;
use aalis_sdk::prelude::*;
use serde_json::json;

use crate::script::Script;
use crate::stage::{Stage, Work, waiting};

async fn fail(_: Context, _: Script) -> Result<()> {
    bail!("it is broken")
}

#[tokio::test]
async fn r5_the_last_good_build_and_config_come_back_until_a_good_build_comes() -> Result<()> {
    let stage = Stage::empty().await;
    stage.add("worker", stage.worker(1), json!({"version": 7})).await?;
    let work = stage.require(Work)?;
    stage.swap_until(stage.build("worker", 2, fail), "apply 2").await;
    let (call, run) = (waiting(work.version()), waiting(stage.filtered()));
    stage.resume("apply 2").await;
    assert_eq!((call.await?, run.await?), (7, vec!["worker 7".into()]));
    let status = stage.status("worker");
    assert_eq!(status.state, State::Active);
    assert!(status.error.unwrap().contains("it is broken"));

    stage.run(stage.worker(3)).await;
    assert_eq!((work.version().await?, stage.status("worker").error), (3, None));
    Ok(())
}

#[tokio::test]
async fn r5_if_the_rollback_fails_too_so_do_those_who_waited() -> Result<()> {
    let (stage, has_run) = (Stage::empty().await, Arc::new(AtomicBool::new(false)));
    let only_once = stage.build("worker", 1, move |_, _| {
        let is_again = has_run.swap(true, SeqCst);
        async move { if is_again { bail!("it runs only once") } else { Ok(()) } }
    });
    stage.run(only_once).await;
    let work = stage.require(Work)?;
    stage.swap_until(stage.build("worker", 2, fail), "apply 2").await;
    let (call, run) = (waiting(work.version()), waiting(stage.filtered()));
    stage.resume("apply 2").await;
    assert!(call.await.unwrap_err().to_string().contains("worker failed to reload"));
    assert!(run.await.unwrap_err().to_string().contains("worker failed to reload"));
    let status = stage.status("worker");
    assert_eq!(status.state, State::Error);
    assert!(status.error.is_some_and(|e| e.contains("it is broken") && e.contains("only once")));

    stage.run(stage.worker(3)).await;
    assert_eq!(stage.filtered().await?, ["worker 3"]);
    Ok(())
}

/// Notes what it inherits, and hands over one more.
async fn count(ctx: Context, script: Script) -> Result<()> {
    let (count, leaving) = (ctx.inherited::<u32>()?, ctx.clone());
    script.note(format!("inherits {count:?}"));
    ctx.on_dispose("count", async move || leaving.hand_over(&(count.unwrap_or_default() + 1)));
    Ok(())
}

fn inherited(stage: &Stage) -> Vec<String> {
    let steps = stage.script.take();
    steps.iter().filter_map(|step| Some(step.strip_prefix("inherits ")?.into())).collect()
}

#[tokio::test]
async fn r8_state_passes_to_the_successor_also_on_a_bounce() -> Result<()> {
    let stage = Stage::empty().await;
    for version in 1..=2 {
        stage.add("worker", stage.build("worker", version, count), json!({})).await?;
    }
    stage.app().plugins().bounce("worker".into()).await?;
    assert_eq!(inherited(&stage), ["None", "Some(1)", "Some(2)"]);
    Ok(())
}

#[tokio::test]
async fn r8_a_rollback_gets_its_own_state_and_not_the_failed_builds() {
    let stage = Stage::empty().await;
    stage.run(stage.build("worker", 1, count)).await;
    stage.begin(stage.build("worker", 2, |ctx, script| async move {
        count(ctx.clone(), script.clone()).await?;
        fail(ctx, script).await
    }));
    stage.settle().await;
    assert_eq!(inherited(&stage), ["Some(1)", "Some(1)"]);
}

#[tokio::test]
async fn r8_state_that_no_longer_fits_is_reported() {
    let stage = Stage::empty().await;
    stage.run(stage.build("worker", 1, count)).await;
    stage.begin(stage.build(
        "worker",
        2,
        |ctx, _| async move { ctx.inherited::<String>().map(drop) },
    ));
    stage.settle().await;
    assert!(stage.status("worker").error.unwrap().contains("no longer fits"));
    assert_eq!(inherited(&stage), ["Some(1)"]);
}
