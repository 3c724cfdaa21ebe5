use std::sync::Arc;
use std::time::Duration;

use aalis_host::Options;
use aalis_sdk::prelude::*;
use aalis_testing::Harness;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::cast::*;
use crate::journal::{Journal, in_time, linger};

#[tokio::test]
async fn c1_a_context_has_an_id_a_config_and_the_apps_dev_mode() -> Result<()> {
    for dev in [false, true] {
        let host = Harness::with_options(Options { dev, ..Options::default() }).await;
        let journal = Journal::new();
        let plugin = Plugin::new("shop", async move |ctx: Context| -> Result<()> {
            for ctx in [ctx.clone(), ctx.fork("till")?] {
                journal.note(format!("{} {} {}", ctx.id(), ctx.config::<Value>()?, ctx.is_dev()));
            }
            Ok(())
        });
        host.add("shop:east", plugin.reusable(), json!([7])).await?;
        assert_eq!((host.id(), host.is_dev()), ("root", dev));
        assert_eq!(journal.take(), [format!("shop:east [7] {dev}"), format!("till [7] {dev}")]);
    }
    Ok(())
}

#[tokio::test]
async fn c1_logs_name_their_context() -> Result<()> {
    let plugin = Plugin::new("shop", async |ctx: Context| -> Result<()> {
        info!("opening");
        Ok(ctx.fork("till")?.span().in_scope(|| info!("counting")))
    });
    let host = Harness::start(plugin).await?;
    assert_logged(&host, &["shop", "opening"]);
    assert_logged(&host, &["shop", "till", "counting"]);
    Ok(())
}

#[tokio::test]
async fn c2_a_fork_shares_the_registries_and_has_its_own_cleanups() -> Result<()> {
    let (host, journal) = host().await;
    let (left, right) = (host.fork("left")?, host.fork("right")?);
    register_all(&left, journal, "a");
    assert_reaches(&right, journal, &["a"]).await;

    journal.on_dispose(&host, "root");
    journal.on_dispose(&left, "left");
    journal.on_dispose(&right, "right");
    left.dispose_async(None).await;
    assert_eq!(journal.take(), ["left"]);
    assert_eq!([&left, &right, &host].map(Context::is_disposed), [true, false, false]);
    Ok(())
}

#[tokio::test]
async fn c2_children_are_disposed_first() -> Result<()> {
    let (host, journal) = host().await;
    let parent = host.fork("parent")?;
    let (first, second) = (parent.fork("first")?, parent.fork("second")?);
    journal.on_dispose(&first.fork("grandchild")?, "grandchild");
    journal.on_dispose(&first, "first");
    journal.on_dispose(&second, "second");
    journal.on_dispose(&parent, "parent");
    parent.dispose_async(None).await;
    assert_eq!(journal.take(), ["second", "grandchild", "first", "parent"]);
    Ok(())
}

#[tokio::test]
async fn c2_forks_nest_64_deep() -> Result<()> {
    let (host, _) = host().await;
    let deepest = (0..64).try_fold(Context::clone(&host), |parent, _| parent.fork("child"))?;
    Ok(assert_fails(deepest.fork("child"), &["64 deep"]))
}

#[tokio::test]
async fn c3_contexts_with_one_id_keep_their_own_registrations() -> Result<()> {
    let (host, journal) = host().await;
    let (first, second) = (host.fork("twin")?, host.fork("twin")?);
    register_all(&first, journal, "a");
    register_all(&second, journal, "b");
    first.dispose_async(None).await;
    assert_reaches(&host, journal, &["b"]).await;
    Ok(())
}

#[tokio::test]
async fn c3_a_late_cleanup_spares_the_successor() -> Result<()> {
    let (host, journal) = host().await;
    let (old, gate) = (host.fork("twin")?, Journal::new());
    let registrations = register_all(&old, journal, "a");
    old.on_dispose("late", async move || {
        gate.wait("go").await;
        registrations.iter().for_each(|registration| registration.remove());
    });
    old.dispose();
    register_all(&host.fork("twin")?, journal, "a");
    gate.note("go");
    old.dispose_async(None).await;
    assert_reaches(&host, journal, &["a"]).await;
    Ok(())
}

#[tokio::test]
async fn c4_a_handle_removes_its_own_registration_and_only_once() -> Result<()> {
    let (host, journal) = host().await;
    let removed = register_all(&host, journal, "a");
    drop(register_all(&host, journal, "b"));
    assert_reaches(&host, journal, &["a", "b"]).await;
    removed.iter().for_each(|registration| registration.remove());
    register_all(&host, journal, "c");
    removed.iter().for_each(|registration| registration.remove());
    assert_reaches(&host, journal, &["b", "c"]).await;

    let ctx = host.fork("ctx")?;
    journal.on_dispose(&ctx, "kept");
    journal.on_dispose(&ctx, "removed").remove();
    ctx.dispose_async(None).await;
    assert_eq!(journal.take(), ["kept"]);
    Ok(())
}

#[tokio::test]
async fn c4_a_removed_handler_is_dropped() {
    let (host, journal) = host().await;
    let trace = journal.on_drop("dropped");
    let registration = host.on(Ping, async move |_| _ = &trace);
    registration.remove();
    journal.wait("dropped").await;
}

/// Measures in a process of its own, where no other test allocates.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn c4_registering_and_removing_does_not_grow_memory() -> Result<()> {
    const ALONE: &str = "AALIS_TEST_ALONE";
    const ROUNDS: usize = 4_000;
    family!(Room: () = "test:room:");

    if std::env::var_os(ALONE).is_none() {
        let mut test = std::process::Command::new(std::env::current_exe()?);
        let output = test.arg("c4_registering_and_removing").env(ALONE, "1").output()?;
        let report = String::from_utf8_lossy(&output.stdout);
        return Ok(assert!(report.contains("1 passed"), "{report}"));
    }
    let (host, journal) = host().await;
    let mut growth = Vec::new();
    // New threads and allocator arenas grow memory now and then; a leak does so in every batch.
    for batch in 0..6 {
        let before = resident_kib()?;
        for round in batch * ROUNDS..(batch + 1) * ROUNDS {
            let name = round.to_string();
            let others = [
                journal.on_dispose(&host, "never"),
                host.on(&Room.member(&name), async |_| ()),
                host.contribute(Shelf, &name, String::new())?,
                host.when_service(Work, async |_| Ok(())),
            ];
            register_all(&host, journal, "a").iter().chain(&others).for_each(|r| r.remove());
            drop(host.callback(async |(): ()| Ok(())));
            host.fork(&name)?.dispose();
            host.spawn(async {}).await;
            if round % 100 == 0 {
                host.settle().await;
            }
        }
        growth.push(resident_kib()?.saturating_sub(before));
        if growth[batch] * 1024 < ROUNDS * 8 {
            return Ok(());
        }
    }
    bail!("each batch grew memory, by these KiB: {growth:?}")
}

#[cfg(target_os = "linux")]
fn resident_kib() -> Result<usize> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
    Ok(line.context("no RssAnon")?.trim_end_matches("kB").trim().parse()?)
}

#[tokio::test]
async fn c6_a_disposed_context_takes_nothing_new() -> Result<()> {
    let (host, journal) = host().await;
    let ctx = host.fork("gone")?;
    ctx.dispose_async(None).await;

    host.provide(Work, Worker(host.fork("worker")?, journal));
    ctx.when_service(Work, async move |_| Ok(journal.note("attached"))).remove();
    register_all(&ctx, journal, "a");
    host.settle().await;
    assert_reaches(&host, journal, &[]).await;
    for kind in ["listener", "middleware", "service `name`", "contribution", "when_service"] {
        assert_logged(&host, &["WARN", "gone", "disposed", kind]);
    }

    assert_fails(ctx.fork("child"), &["gone", "disposed"]);
    let module = Plugin::new("part", async move |_| journal.note("applied"));
    assert_fails(ctx.use_module(module, ()).await, &["gone", "disposed"]);
    journal.on_dispose(&ctx, "at once");
    assert_eq!(journal.take(), ["at once"]);
    Ok(())
}

#[tokio::test]
async fn c7_a_task_hears_of_disposal_and_is_cancelled_after_the_last_cleanup() -> Result<()> {
    let (host, journal) = host().await;
    let ctx = host.fork("ctx")?;
    let (own, trace) = (ctx.clone(), journal.on_drop("cancelled"));
    ctx.spawn(async move {
        let _trace = trace;
        own.disposing().await;
        journal.note("heard");
        std::future::pending::<()>().await;
    });
    ctx.on_dispose("last", async move || {
        journal.wait("heard").await;
        linger().await;
        journal.note("last cleanup");
    });
    linger().await;
    journal.note("disposing");
    ctx.dispose_async(None).await;
    assert_eq!(journal.take(), ["disposing", "heard", "last cleanup", "cancelled"]);

    in_time(ctx.spawn(async move { journal.note("too late") })).await;
    assert_eq!(journal.take(), [""; 0]);
    Ok(())
}

#[tokio::test]
async fn c7_timers_and_sockets_end_with_their_context() -> Result<()> {
    let (host, journal) = host().await;
    let ctx = host.fork("ctx")?;
    let listener = Arc::new(TcpListener::bind("127.0.0.1:0").await?);
    let socket = Arc::downgrade(&listener);
    ctx.spawn(async move { while listener.accept().await.is_ok() {} });
    ctx.every(Duration::from_millis(1), async move |_| journal.note("tick"));
    ctx.after(Duration::from_millis(1), async move { journal.note("soon") });
    let trace = journal.on_drop("far timer dropped");
    ctx.after(Duration::from_secs(3600), async move { journal.note(("far", trace).0) });
    journal.wait("tick").await;
    journal.wait("soon").await;

    ctx.dispose_async(None).await;
    assert!(journal.has("far timer dropped") && !journal.has("far"));
    assert!(socket.upgrade().is_none());
    journal.take();
    linger().await;
    assert_eq!(journal.take(), [""; 0]);
    Ok(())
}

#[tokio::test]
async fn c7_a_tasks_failure_is_logged_and_a_timer_outlives_a_failed_tick() -> Result<()> {
    let (host, journal) = host().await;
    let ctx = host.fork("owner")?;
    ctx.spawn(async { fail("task error") }).await;
    ctx.spawn(async { explode("task panic") }).await;
    assert_logged(&host, &["owner", "task error"]);
    assert_logged(&host, &["owner", "task panic"]);

    ctx.every(Duration::from_millis(1), async move |_| {
        journal.note(if journal.has("first") { "second" } else { "first" });
        fail("tick error")
    });
    journal.wait("second").await;
    assert_logged(&host, &["tick error"]);
    Ok(())
}
