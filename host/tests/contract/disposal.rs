//! Disposal where everything ends by itself. Work that is given up is in `timeouts`.

use std::thread;

use aalis_sdk::management::Plugins;
use aalis_sdk::prelude::*;
use futures_util::FutureExt;
use serde_json::json;

use crate::cast::*;
use crate::journal::{Journal, in_time, linger, until};

#[tokio::test]
async fn d2_a_withdrawn_context_is_not_reached_while_it_cleans_up() -> Result<()> {
    let (host, journal) = host().await;
    let (ctx, gate) = (host.fork("ctx")?, Journal::new());
    register_all(&ctx, journal, "a");
    let (held, callback) = (host.require(Name)?, ctx.callback(async |(): ()| Ok(())));
    ctx.on_dispose("slow", async move || {
        gate.note("cleaning");
        gate.wait("go").await;
    });
    tokio::join!(ctx.dispose_async(None), async {
        gate.wait("cleaning").await;
        assert_reaches(&host, journal, &[]).await;
        assert_fails(held.name().await, &["ctx", "gone"]);
        assert_fails(callback.call(()).await, &["gone"]);
        gate.note("go");
    });
    Ok(())
}

#[tokio::test]
async fn d3_running_calls_of_each_kind_finish_before_the_cleanups() -> Result<()> {
    for kind in ["event", "hook", "service", "callback", "removed listener"] {
        let (host, journal) = host().await;
        let ctx = host.fork("ctx")?;
        ctx.provide(Work, Worker(ctx.clone(), journal));
        let (worker, root) = (host.require(Work)?, Context::clone(&host));
        let work = move || {
            let worker = Worker(root.clone(), journal);
            async move { worker.work().await }
        };
        let (a, b) = (work.clone(), work.clone());
        let listener = ctx.on(Ping, async move |_| a().await);
        ctx.middleware(Pass, async move |_, _| b().await);
        let callback = ctx.callback(async move |(): ()| work().await);
        journal.on_dispose(&ctx, "cleanup");

        let call = async {
            match kind {
                "hook" => host.run_hook(Pass, &mut String::new()).await.map(drop),
                "service" => worker.work().await,
                "callback" => callback.call(()).await,
                _ => Ok(host.emit(Ping, &String::new()).await),
            }
        };
        let dispose = async {
            journal.wait("working").await;
            if kind == "removed listener" {
                listener.remove();
            }
            tokio::join!(ctx.dispose_async(None), linger().map(|()| journal.note("go")));
        };
        tokio::join!(call, dispose).0?;
        assert_eq!(journal.take(), ["working", "go", "worked", "cleanup"], "{kind}");
    }
    Ok(())
}

#[tokio::test]
async fn d3_a_stream_that_a_draining_call_opens_is_awaited_too() -> Result<()> {
    let (host, journal) = host().await;
    let ctx = host.fork("ctx")?;
    ctx.provide(Work, Worker(ctx.clone(), journal));
    journal.on_dispose(&ctx, "cleanup");
    let worker = host.require(Work)?;
    let read = async {
        let mut numbers = worker.count().await?;
        linger().await;
        assert_eq!(numbers.next().await.transpose()?, Some(0));
        aalis_sdk::anyhow::Ok(journal.note("closing"))
    };
    let dispose = async {
        journal.wait("working").await;
        tokio::join!(biased; ctx.dispose_async(None), async { journal.note("go") });
    };
    tokio::join!(read, dispose).0?;
    assert_eq!(journal.take(), ["working", "go", "worked", "closing", "cleanup"]);
    Ok(())
}

#[tokio::test]
async fn d5_dispose_polls_once_on_this_thread_and_dispose_async_joins_the_rest() -> Result<()> {
    let (host, journal) = host().await;
    let (ctx, here) = (host.fork("ctx")?, thread::current().id());
    journal.on_dispose(&ctx, "quick");
    ctx.on_dispose("slow", async move || {
        journal.note(format!("slow begins here: {}", thread::current().id() == here));
        journal.wait("go").await;
        journal.note("slow ends");
    });
    ctx.dispose();
    assert_eq!(journal.take(), ["slow begins here: true", "quick"]);
    tokio::join!(
        ctx.dispose_async(None).map(|()| journal.note("joined")),
        linger().map(|()| journal.note("go")),
    );
    assert_eq!(journal.take(), ["go", "slow ends", "joined"]);
    Ok(())
}

#[tokio::test]
async fn d5_dispose_withdraws_and_does_not_drain() -> Result<()> {
    let (host, journal) = host().await;
    let ctx = host.fork("ctx")?;
    ctx.provide(Work, Worker(ctx.clone(), journal));
    journal.on_dispose(&ctx, "cleanup");
    let worker = host.require(Work)?;
    let dispose = async {
        journal.wait("working").await;
        ctx.dispose();
        assert!(host.get_service(Work).is_none());
        journal.note("go");
    };
    tokio::join!(worker.work(), dispose).0?;
    assert_eq!(journal.take(), ["working", "cleanup", "go", "worked"]);
    Ok(())
}

#[tokio::test]
async fn d6_disposals_join_and_outlive_their_callers() -> Result<()> {
    let (host, journal) = host().await;
    let ctx = host.fork("ctx")?;
    journal.on_dispose(&ctx, "last");
    ctx.on_dispose("slow", async move || {
        journal.note("slow");
        journal.wait("go").await;
    });
    assert!(ctx.dispose_async(None).now_or_never().is_none());
    journal.wait("slow").await;
    ctx.dispose();
    in_time(ctx.dispose_async(Some(SHORT))).await;
    assert_logged(&host, &["WARN", "still under way"]);
    tokio::join!(
        ctx.dispose_async(None).map(|()| journal.note("joined")),
        linger().map(|()| journal.note("go")),
    );
    ctx.dispose_async(None).await;
    assert_eq!(journal.take(), ["slow", "go", "last", "joined"]);
    Ok(())
}

#[tokio::test]
async fn d6_a_handler_and_a_cleanup_may_dispose_their_own_context() -> Result<()> {
    let (host, journal) = host().await;
    let parent = host.fork("parent")?;
    let (child, a, b) = (parent.fork("child")?, parent.clone(), parent.clone());
    child.on(Ping, async move |_| {
        a.dispose_async(None).await;
        linger().await;
        journal.note("handler ends");
    });
    child.on_dispose("again", async move || {
        b.dispose_async(None).await;
        journal.note("cleanup ends");
    });
    in_time(host.emit(Ping, &String::new())).await;
    in_time(parent.dispose_async(None)).await;
    assert_eq!(journal.take(), ["handler ends", "cleanup ends"]);
    Ok(())
}

#[tokio::test]
async fn d6_a_handler_that_unloads_its_own_plugin_is_queued_and_cannot_idle() -> Result<()> {
    let (host, journal) = host().await;
    let plugin = Plugin::new("quitter", async move |ctx: Context| -> Result<()> {
        let plugins = ctx.require(Plugins)?;
        journal.on_dispose(&ctx, "cleanup");
        ctx.on(Ping, async move |_| -> Result<()> {
            plugins.unload("quitter".into()).await?;
            Ok(journal.note(format!("idle fails: {}", plugins.idle().await.is_err())))
        });
        Ok(())
    });
    host.add("quitter", plugin, ()).await?;
    in_time(host.emit(Ping, &String::new())).await;
    host.settle().await;
    assert_eq!(journal.take(), ["idle fails: true", "cleanup"]);
    assert_eq!(host.app().status().plugins, []);
    Ok(())
}

#[tokio::test]
async fn d7_a_cleanup_that_comes_late_runs_at_once_and_is_awaited() -> Result<()> {
    let (host, journal) = host().await;
    let ctx = host.fork("ctx")?;
    let own = ctx.clone();
    ctx.on_dispose("outer", async move || {
        own.on_dispose("late", async move || {
            journal.note("late begins");
            journal.wait("outer ends").await;
            linger().await;
            journal.note("late ends");
        });
        journal.note("outer ends");
    });
    ctx.dispose_async(None).await;
    assert_eq!(journal.take(), ["late begins", "outer ends", "late ends"]);
    Ok(())
}

#[tokio::test]
async fn d7_disposal_waits_for_apply_and_runs_its_cleanups() -> Result<()> {
    let (host, journal) = host().await;
    host.app().add(Plugin::new("slow", async move |ctx: Context| {
        journal.on_dispose(&ctx, "early cleanup");
        journal.note("applying");
        ctx.disposing().await;
        linger().await;
        journal.on_dispose(&ctx, "late cleanup");
        journal.note("applied");
    }))?;
    journal.wait("applying").await;
    in_time(host.app().plugins().unload("slow".into())).await?;
    assert_eq!(journal.take(), ["applying", "applied", "late cleanup", "early cleanup"]);
    Ok(())
}

#[tokio::test]
async fn d8_cleanups_run_on_every_path() -> Result<()> {
    let paths =
        ["stop", "unload", "disable", "bounce", "config", "reload", "lost dependency", "failure"];
    for path in paths {
        let (host, journal) = host().await;
        let (plugins, id) = (host.app().plugins(), || "plugin".to_owned());
        let dependency = host.provide(Name, Named("a"));
        let plugin = Plugin::new("plugin", async move |ctx: Context| {
            journal.on_dispose(&ctx, "cleanup");
            if path == "failure" { fail("no luck") } else { Ok(()) }
        });
        let plugin = plugin.requires(Name);
        assert_eq!(host.add("plugin", plugin.clone(), ()).await.is_err(), path == "failure");
        match path {
            "stop" => host.app().stop().await,
            "unload" => plugins.unload(id()).await?,
            "disable" => plugins.disable(id()).await?,
            "bounce" => plugins.bounce(id()).await?,
            "config" => plugins.update_config(id(), json!(1)).await?,
            "reload" => host.add("plugin", plugin, ()).await?,
            "lost dependency" => dependency.remove(),
            _ => {}
        }
        until(path, || journal.has("cleanup")).await;
        host.settle().await;
        assert_eq!(journal.take(), ["cleanup"], "{path}");
    }
    Ok(())
}
