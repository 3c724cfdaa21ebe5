//! What comes to an instance during its swap waits for the successor.

use aalis_sdk::prelude::*;

use crate::stage::{Filter, Note, Piece, Stage, Work, waiting};

#[tokio::test]
async fn r3_emits_runs_calls_and_collects_wait_and_reach_the_successor() -> Result<()> {
    for step in ["dispose 1", "apply 2", "registered"] {
        let stage = Stage::new().await;
        let successor = stage
            .build("worker", 2, |_, script| async move { Ok(script.step("registered").await) });
        stage.swap_until(successor, step).await;
        let (note, work) = ("this".to_owned(), stage.require(Work)?);
        let (emit, run) = (waiting(stage.emit(Note, &note)), waiting(stage.filtered()));
        let (call, collect) = (waiting(work.version()), waiting(stage.collect(Piece)));
        stage.resume(step).await;
        stage.script.take();

        emit.await;
        assert_eq!(stage.script.take(), ["2 hears this"]);
        assert_eq!(run.await?, ["worker 2"]);
        assert_eq!(call.await?, 2);
        assert_eq!(Vec::from_iter(collect.await.iter().map(|piece| piece.spec)), [2]);
    }
    Ok(())
}

#[tokio::test]
async fn r3_a_run_that_began_before_the_swap_meets_the_successor() -> Result<()> {
    let stage = Stage::empty().await;
    let script = stage.script.clone();
    stage.middleware(Filter, async move |passed, next| {
        script.step("outer").await;
        next.run(passed).await
    });
    stage.run(stage.worker(1)).await;
    stage.script.hold("outer");
    let run = waiting(stage.filtered());
    stage.run(stage.worker(2)).await;
    stage.script.release("outer");
    assert_eq!(run.await?, ["worker 2"]);
    Ok(())
}

#[tokio::test]
async fn r3_those_before_the_instances_turn_are_not_held() {
    let stage = Stage::empty().await;
    let before = stage.record(Note);
    stage.run(stage.worker(1)).await;
    let after = stage.record(Note);
    stage.swap_until(stage.worker(2), "apply 2").await;
    let note = "this".to_owned();
    let emit = waiting(stage.emit(Note, &note));
    assert_eq!((before().len(), after().len()), (1, 0));
    stage.resume("apply 2").await;
    emit.await;
    assert_eq!((before().len(), after().len()), (0, 1));
}

#[tokio::test]
async fn r3_what_the_successor_does_not_register_is_gone() -> Result<()> {
    let stage = Stage::new().await;
    let (script, work) = (stage.script.clone(), stage.require(Work)?);
    let bare = Plugin::new("worker", async move |_| script.step("bare").await);
    stage.swap_until(bare, "bare").await;
    let (run, call) = (waiting(stage.filtered()), waiting(work.version()));
    stage.resume("bare").await;
    assert_eq!(run.await?, [""; 0]);
    assert!(call.await.unwrap_err().to_string().contains("of worker is gone"));
    Ok(())
}

#[tokio::test]
async fn r3_an_open_stream_is_read_to_its_end_before_the_swap_goes_on() -> Result<()> {
    let stage = Stage::new().await;
    let work = stage.require(Work)?;
    let mut open = work.twice().await?;
    assert_eq!(open.next().await.transpose()?, Some(1));
    stage.begin(stage.worker(2));
    stage.draining().await;
    let next = waiting(work.twice());
    assert_eq!(stage.script.take(), ["open 1"]);
    assert_eq!(open.collect().await?, [1]);
    assert_eq!(next.await?.collect().await?, [2, 2]);
    Ok(())
}
