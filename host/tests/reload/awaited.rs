//! Work that the swap itself awaits cannot be held.

use aalis_sdk::prelude::*;

use crate::script::Script;
use crate::stage::{Filter, Note, Stage, Work, fault, waiting};

event! {
    /// The worker handles it, by way of [`Relay`].
    Job: () = "job";
    /// Another context handles it, by using the worker.
    Relay: String = "relay";
}

/// Calls, runs the hook and emits, and notes how that went.
async fn use_worker(ctx: &Context, script: &Script, how: &str) -> Result<()> {
    let call = ctx.require(Work)?.version().await;
    let mut passed = Vec::new();
    let run = ctx.run_hook(Filter, &mut passed).await;
    script.note(match (&call, &run) {
        (Ok(version), Ok(_)) => format!("{how}: {version}, {}", passed.join(" ")),
        _ => format!("{how}: {:?}, {:?}", fault(call), fault(run)),
    });
    Ok(ctx.emit(Note, &how.to_owned()).await)
}

/// Uses the worker in each way that the kernel can follow.
async fn use_worker_every_way(ctx: Context, script: Script) -> Result<()> {
    use_worker(&ctx, &script, "direct").await?;
    ctx.emit(Relay, &"relayed".to_owned()).await;
    ctx.emit(Relay, &"spawned".to_owned()).await;
    Ok(())
}

async fn stage_with_relay() -> Stage {
    let stage = Stage::empty().await;
    let (root, script) = (Context::clone(&stage), stage.script.clone());
    stage.on(Relay, async move |how| {
        let (ctx, script, is_spawned, how) =
            (root.clone(), script.clone(), how == "spawned", how.clone());
        let work = async move { use_worker(&ctx, &script, &how).await };
        if is_spawned { Ok(root.spawn(work).await) } else { work.await }
    });
    stage
}

const WAYS: [&str; 3] = ["direct", "relayed", "spawned"];

fn refused() -> Vec<String> {
    WAYS.map(|how| format!("{how}: Some(Reloading), Some(Reloading)")).into()
}

fn heard_by_successor() -> Vec<String> {
    WAYS.map(|how| format!("2 hears {how}")).into()
}

#[tokio::test]
async fn r3_while_draining_awaited_work_reaches_the_old_instance() {
    let stage = stage_with_relay().await;
    let old = stage.build("worker", 1, |ctx, script| async move {
        let own = ctx.clone();
        ctx.on(Job, async move |()| {
            script.step("job").await;
            use_worker_every_way(own.clone(), script.clone()).await
        });
        Ok(())
    });
    stage.run(old).await;
    stage.script.hold("job");
    let job = waiting(stage.emit(Job, &()));
    stage.begin(stage.worker(2));
    stage.draining().await;
    stage.script.take();
    stage.script.release("job");
    job.await;
    stage.settle().await;
    let served = WAYS.map(|how| [format!("{how}: 1, worker 1"), format!("1 hears {how}")]).concat();
    assert_eq!(stage.script.take(), [served, vec!["dispose 1".into(), "apply 2".into()]].concat());
}

#[tokio::test]
async fn r3_a_cleanups_calls_fail_as_reloading_and_its_emits_reach_the_successor() {
    let stage = stage_with_relay().await;
    let old = stage.build("worker", 1, |ctx, script| async move {
        let own = ctx.clone();
        Ok(drop(ctx.on_dispose("use the worker", || use_worker_every_way(own, script))))
    });
    stage.run(old).await;
    stage.begin(stage.worker(2));
    stage.settle().await;
    let swap = vec!["dispose 1".into(), "apply 2".into()];
    assert_eq!(stage.script.take(), [refused(), swap, heard_by_successor()].concat());
}

#[tokio::test]
async fn r3_the_new_applys_calls_fail_as_reloading_and_its_emits_are_queued() {
    let stage = stage_with_relay().await;
    stage.run(stage.worker(1)).await;
    stage.begin(stage.build("worker", 2, use_worker_every_way));
    stage.settle().await;
    let swap = vec!["dispose 1".into(), "apply 2".into()];
    assert_eq!(stage.script.take(), [swap, refused(), heard_by_successor()].concat());
}

#[tokio::test]
async fn r3_queued_emits_reach_the_build_that_is_rolled_back_to_once() {
    let stage = Stage::new().await;
    stage.begin(stage.build("worker", 2, |ctx, _| async move {
        ctx.emit(Note, &"this".to_owned()).await;
        bail!("broken")
    }));
    stage.settle().await;
    let steps = ["dispose 1", "apply 2", "dispose 2", "apply 1", "1 hears this"];
    assert_eq!(stage.script.take(), steps);
}

#[tokio::test]
async fn r3_an_emit_queued_for_a_listener_that_the_failed_build_added_is_harmless() {
    let stage = Stage::new().await;
    stage.begin(stage.build("worker", 2, |ctx, script| async move {
        ctx.on(Note, async move |note| script.note(format!("second listener hears {note}")));
        ctx.emit(Note, &"this".to_owned()).await;
        bail!("broken")
    }));
    stage.settle().await;
    let steps = ["dispose 1", "apply 2", "dispose 2", "apply 1", "1 hears this"];
    assert_eq!(stage.script.take(), steps);
}
