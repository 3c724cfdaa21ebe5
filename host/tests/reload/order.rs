//! The steps of a swap, and their order.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::SeqCst;

use aalis_sdk::prelude::*;
use serde_json::json;

use crate::stage::{Config, Stage, Work, waiting};

#[tokio::test]
async fn r1_a_config_that_does_not_fit_leaves_the_running_build_untouched() -> Result<()> {
    let stage = Stage::new().await;
    let refusal = stage.add("worker", stage.worker(2), json!({"fails": 7})).await.unwrap_err();
    assert!(refusal.to_string().contains("fails"), "{refusal}");
    assert_eq!(stage.script.take(), [""; 0]);
    assert_eq!(stage.require(Work)?.version().await?, 1);
    Ok(())
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[tokio::test]
async fn r1_a_library_is_copied_checked_and_loaded_before_the_running_one_is_touched() -> Result<()>
{
    use aalis_fixtures::subject::Subject;
    use aalis_host::Library;
    use aalis_rig::Variant;

    let (stage, folder) = (Stage::empty().await, tempfile::tempdir()?);
    let file = folder.path().join("subject.so");
    let open = |bytes: &[u8]| std::fs::write(&file, bytes).map(|()| Library::open(&file)).unwrap();
    let first = open(&Variant::new("subject", "1.0.0"))?;
    let mut second = Variant::new("subject", "2.0.0").to_vec();
    assert!(open(&second[..4096]).is_err());
    stage.add("subject", first, json!({})).await?;
    assert_eq!(stage.require(Subject)?.count().await?, 1);

    assert!(stage.add("subject", open(&second)?, json!({"panics": 7})).await.is_err());
    // A dependency that is not there shows only when the library is loaded.
    let name = second.windows(8).position(|window| window == b"libgcc_s").unwrap();
    second[name..][..8].copy_from_slice(b"libnone_");
    let refusal = stage.add("subject", open(&second)?, json!({})).await.unwrap_err();
    assert!(refusal.to_string().contains("libnone_"), "{refusal}");
    assert_eq!(stage.require(Subject)?.count().await?, 2, "the first activation goes on");
    stage.app().stop().await;
    Ok(())
}

#[tokio::test]
async fn r2_swaps_run_one_at_a_time() -> Result<()> {
    let stage = Stage::new().await;
    let other = |version| stage.build("other", version, |_, _| async { Ok(()) });
    stage.run(other(11)).await;
    stage.swap_until(stage.worker(2), "apply 2").await;
    stage.begin(other(12));
    assert_eq!(stage.get_all_services(Work)[1].version().await?, 11);
    stage.script.note("resumed");
    stage.resume("apply 2").await;
    assert_eq!(stage.script.take(), ["dispose 1", "apply 2", "resumed", "dispose 11", "apply 12"]);
    Ok(())
}

#[tokio::test]
async fn r2_the_old_instance_is_drained_and_disposed_before_the_new_is_applied() -> Result<()> {
    let stage = Stage::new().await;
    let work = stage.require(Work)?;
    stage.script.hold("work 1");
    let running = waiting(work.work());
    stage.begin(stage.worker(2));
    stage.draining().await;
    stage.script.note("work ends");
    stage.script.release("work 1");
    assert_eq!(running.await?, 1);
    stage.settle().await;
    assert_eq!(stage.script.take(), ["work 1", "work ends", "dispose 1", "apply 2"]);
    Ok(())
}

#[tokio::test]
async fn r2_a_port_that_a_task_holds_is_free_for_the_successor() {
    let (stage, port) = (Stage::empty().await, Arc::new(AtomicU16::new(0)));
    for version in 1..=3 {
        let port = port.clone();
        let listen = move |ctx: Context, _| {
            let port = port.clone();
            async move {
                let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.load(SeqCst)))?;
                port.store(listener.local_addr()?.port(), SeqCst);
                ctx.spawn(async move {
                    std::future::pending::<()>().await;
                    drop(listener);
                });
                Ok(())
            }
        };
        stage.run(stage.build("worker", version, listen)).await;
    }
    assert_eq!(stage.status("worker").generation, 3);
}

#[tokio::test]
async fn r2_a_swap_ends_after_sticky_replays_and_when_service_callbacks() -> Result<()> {
    for step in ["replay", "own callback", "consumer attaches to 2"] {
        let stage = Stage::new().await;
        let (script, work) = (stage.script.clone(), stage.require(Work)?);
        stage.when_service(Work, async move |work| {
            Ok(script.step(format!("consumer attaches to {}", work.version().await?)).await)
        });
        stage.settle().await;
        let successor = stage.build("worker", 2, |ctx, script| async move {
            let replay = script.clone();
            ctx.on(AppReady, async move |()| replay.step("replay").await);
            let service = aalis_sdk::management::Plugins;
            ctx.when_service(service, async move |_| Ok(script.step("own callback").await));
            Ok(())
        });
        stage.swap_until(successor, step).await;
        let call = waiting(work.version());
        assert_eq!(stage.status("worker").generation, 1);
        stage.resume(step).await;
        assert_eq!(call.await?, 2);
    }
    Ok(())
}

#[tokio::test]
async fn r9_a_config_change_and_a_bounce_hold_calls_too() -> Result<()> {
    let stage = Stage::new().await;
    let (work, plugins) = (stage.require(Work)?, stage.app().plugins());
    stage.script.hold("apply 2");
    let update = waiting(plugins.update_config("worker".into(), json!({"version": 2})));
    stage.script.reached("apply 2").await;
    let (call, run) = (waiting(work.version()), waiting(stage.filtered()));
    stage.script.release("apply 2");
    update.await?;
    assert_eq!((call.await?, run.await?), (2, vec!["worker 2".into()]));
    assert_eq!(stage.script.take(), ["dispose 1", "apply 2"]);

    stage.script.hold("apply 2");
    let bounce = waiting(plugins.bounce("worker".into()));
    stage.script.reached("apply 2").await;
    let (call, run) = (waiting(work.version()), waiting(stage.filtered()));
    stage.script.release("apply 2");
    bounce.await?;
    assert_eq!((call.await?, run.await?), (2, vec!["worker 2".into()]));
    assert_eq!(stage.script.take(), ["dispose 2", "apply 2"]);
    Ok(())
}

#[tokio::test]
async fn r9_a_config_that_fails_is_rolled_back() -> Result<()> {
    let stage = Stage::new().await;
    let config = serde_json::to_value(Config { version: Some(2), fails: true })?;
    stage.app().plugins().update_config("worker".into(), config).await?;
    assert_eq!(stage.script.take(), ["dispose 1", "apply 2", "dispose 2", "apply 1"]);
    assert!(stage.status("worker").error.unwrap().contains("its config makes it fail"));
    Ok(())
}
