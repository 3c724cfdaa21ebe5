//! The events that the kernel emits.

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use aalis_host::App;
use aalis_sdk::Event;
use aalis_sdk::management::{Application, Plugins};
use aalis_sdk::prelude::*;
use serde_json::Value;

use crate::cast::*;
use crate::journal::{Journal, in_time, linger};

const BARRIERS: [&str; 5] =
    ["app:starting", "app:ready", "app:started", "app:restarting", "app:stopping"];
const NOTICES: [&str; 6] = [
    "service:registered",
    "service:unregistered",
    "service:preference-changed",
    "plugin:loaded",
    "plugin:unloaded",
    "plugins:changed",
];

family!(ByName: Value = "");

/// Notes each of these events, with its payload if it has one.
fn note_events(ctx: &Context, journal: Journal, names: &[&'static str]) {
    for &name in names {
        ctx.on(&ByName.member(name), async move |payload| {
            journal.note(payload.as_str().map_or(name.into(), |text| format!("{name} {text}")));
        });
    }
}

fn note_slowly(ctx: &Context, event: Event<()>, journal: Journal, line: &'static str) {
    ctx.on(event, async move |_| {
        linger().await;
        journal.note(line);
    });
}

#[tokio::test]
async fn e3_a_late_listener_is_called_once_after_the_applies_around_it() -> Result<()> {
    let (host, journal) = host().await;
    let module = Plugin::new("part", async move |ctx: Context| {
        ctx.on(AppStarted, async move |_| journal.note("started"));
        note_slowly(&ctx, AppReady, journal, "ready");
        ctx.on(AppStarting, async move |_| journal.note("not sticky"));
        ctx.on(AppReady, async move |_| journal.note("removed")).remove();
    });
    let plugin = Plugin::new("late", async move |ctx: Context| -> Result<()> {
        ctx.use_module(module.clone(), ()).await?;
        linger().await;
        linger().await;
        Ok(journal.note("applied"))
    });
    host.add("late", plugin, ()).await?;
    host.app().start().await;
    host.settle().await;
    assert_eq!(journal.take(), ["applied", "ready", "started"]);
    Ok(())
}

#[tokio::test]
async fn e3_a_replay_does_not_run_inside_on() {
    let (host, journal) = host().await;
    host.on(AppReady, async move |_| {
        journal.block("registered");
        journal.note("ready");
    });
    journal.note("registered");
    host.settle().await;
    assert_eq!(journal.take(), ["registered", "ready"]);
}

#[tokio::test]
async fn e3_a_plugin_whose_apply_fails_gets_no_replay() {
    let (host, journal) = host().await;
    let plugin = Plugin::new("broken", async move |ctx: Context| {
        ctx.on(AppReady, async move |_| journal.note("ready"));
        let slow_child = ctx.fork("child")?;
        slow_child.on_dispose("slow", linger);
        fail("no luck")
    });
    assert_fails(host.add("broken", plugin, ()).await, &["no luck"]);
    assert_eq!(journal.take(), [""; 0]);
}

#[tokio::test]
async fn e3_a_listener_that_races_the_start_is_called_exactly_once() -> Result<()> {
    for _ in 0..40 {
        let app = App::new();
        let root = app.root().clone();
        let racer = tokio::task::spawn_blocking(move || {
            let listen = |index: usize| {
                let calls = Arc::new(AtomicUsize::new(0));
                let (count, event) = (calls.clone(), [AppReady, AppStarted][index % 2]);
                root.on(event, async move |_| _ = count.fetch_add(1, SeqCst));
                std::thread::yield_now();
                calls
            };
            (0..40).map(listen).collect::<Vec<_>>()
        });
        app.start().await;
        let calls = racer.await?;
        app.idle().await?;
        assert_eq!(calls.iter().map(|calls| calls.load(SeqCst)).collect::<Vec<_>>(), [1; 40]);
    }
    Ok(())
}

#[tokio::test]
async fn e3_restart_and_stop_forget_the_sticky_events() -> Result<()> {
    let (app, journal) = (App::builder().on_restart(|| ()).build(), Journal::new());
    app.start().await;
    app.root().require(Application)?.restart().await?;
    note_events(app.root(), journal, &["app:ready", "app:started"]);
    app.idle().await?;

    let (host, _) = host().await;
    let root = Context::clone(&host);
    host.on(AppStopping, async move |_| {
        note_events(&root, journal, &["app:ready", "app:started"]);
        linger().await;
    });
    host.app().stop().await;
    assert_eq!(journal.take(), [""; 0]);
    Ok(())
}

#[tokio::test]
async fn e4_the_app_waits_at_each_barrier() -> Result<()> {
    let journal = Journal::new();
    let app = App::builder().on_restart(move || journal.note("strategy")).build();
    app.add(Plugin::new("plugin", async move |ctx: Context| {
        ctx.on(AppStarted, async move |_| journal.note("started"));
        note_slowly(&ctx, AppStarted, journal, "started, slowly");
        note_slowly(&ctx, AppReady, journal, "ready");
        note_slowly(&ctx, AppReady, journal, "ready too");
        note_slowly(&ctx, AppStarting, journal, "starting");
        note_slowly(&ctx, AppRestarting, journal, "restarting");
        note_slowly(&ctx, AppStopping, journal, "stopping");
        journal.on_dispose(&ctx, "cleanup");
    }))?;
    app.start().await;
    assert_eq!(journal.take(), ["starting", "ready", "ready too", "started", "started, slowly"]);
    app.root().require(Application)?.restart().await?;
    assert_eq!(journal.take(), ["restarting", "strategy"]);
    app.stop().await;
    assert_eq!(journal.take(), ["stopping", "cleanup"]);
    Ok(())
}

#[tokio::test]
async fn e4_started_follows_a_ready_listener_that_came_during_the_barrier() {
    let (app, journal) = (App::new(), Journal::new());
    let root = app.root().clone();
    app.root().on(AppStarted, async move |_| journal.note("started"));
    app.root().on(AppReady, async move |_| note_slowly(&root, AppReady, journal, "ready"));
    app.start().await;
    assert_eq!(journal.take(), ["ready", "started"]);
}

#[tokio::test]
async fn e4_a_stuck_stopping_listener_gets_the_item_timeout() {
    let (host, journal) = (host_with(Some(SHORT)).await, Journal::new());
    host.on(AppStopping, async |_| pending::<()>().await);
    journal.on_dispose(&host, "cleanup");
    in_time(host.app().stop()).await;
    assert_logged(&host, &["WARN", "app:stopping", "50 ms", "going on"]);
    journal.wait("cleanup").await;
}

#[tokio::test]
async fn e5_notices_come_in_order_and_their_sender_does_not_wait() -> Result<()> {
    let (host, journal) = host().await;
    host.on(ServiceRegistered, async move |_| journal.wait("go").await);
    note_events(&host, journal, &NOTICES);
    let plugin = Plugin::new("plugin", async |ctx: Context| _ = ctx.provide(Name, Named("a")));
    host.app().add(plugin.provides(Name))?;
    in_time(host.app().idle()).await?;
    host.prefer_service("name", "other");
    host.prefer_service("name", "other");
    host.unprefer_service("name");
    in_time(host.app().plugins().unload("plugin".into())).await?;
    journal.note("go");
    host.settle().await;
    let expected = [
        "go",
        "service:registered name",
        "plugin:loaded plugin",
        "plugins:changed",
        "service:preference-changed name",
        "service:preference-changed name",
        "service:unregistered name",
        "plugin:unloaded plugin",
        "plugins:changed",
    ];
    assert_eq!(journal.take(), expected);
    Ok(())
}

#[tokio::test]
async fn e5_plugins_changed_comes_once_the_states_have_settled() -> Result<()> {
    let (host, journal) = host().await;
    host.app().add(Plugin::new("consumer", async |_| linger().await).requires(Name))?;
    host.settle().await;
    note_events(&host, journal, &["plugin:loaded", "plugins:changed"]);
    let plugin = Plugin::new("provider", async |ctx: Context| _ = ctx.provide(Name, Named("a")));
    host.add("provider", plugin.provides(Name), ()).await?;
    let expected = ["plugin:loaded provider", "plugin:loaded consumer", "plugins:changed"];
    assert_eq!(journal.take(), expected);
    Ok(())
}

#[tokio::test]
async fn e5_a_failed_activation_and_a_shutdown_send_no_unloaded() -> Result<()> {
    let (host, journal) = host().await;
    host.add("good", Plugin::new("good", async |_| ()), ()).await?;
    note_events(&host, journal, &["plugin:loaded", "plugin:unloaded", "plugins:changed"]);
    assert!(host.add("bad", Plugin::new("bad", async |_| fail("no luck")), ()).await.is_err());
    assert_eq!(journal.take(), ["plugins:changed"]);

    // A child is disposed before the root's listeners go, so a wrong notice would be heard.
    host.fork("last")?.on_dispose("stay", linger);
    host.app().stop().await;
    assert_eq!(journal.take(), [""; 0]);
    Ok(())
}

#[tokio::test]
async fn e5_a_notices_listener_may_await_idle() -> Result<()> {
    let (host, journal) = host().await;
    let plugins = host.require(Plugins)?;
    host.on(ServiceRegistered, async move |_| -> Result<()> {
        journal.note("heard");
        plugins.idle().await?;
        Ok(journal.note("idle"))
    });
    let plugin = Plugin::new("plugin", async move |ctx: Context| {
        ctx.provide(Name, Named("a"));
        journal.wait("heard").await;
        linger().await;
        journal.note("applied");
    });
    in_time(host.add("plugin", plugin.provides(Name), ())).await?;
    assert_eq!(journal.take(), ["heard", "applied", "idle"]);
    Ok(())
}

#[tokio::test]
async fn e6_a_whole_life_emits_the_eleven_and_no_dispose_event() -> Result<()> {
    let (app, journal) = (App::builder().on_restart(|| ()).build(), Journal::new());
    let absent = ["dispose", "app:dispose", "app:stopped", "plugin:disposed", "context:dispose"];
    note_events(app.root(), journal, &[&BARRIERS[..], &NOTICES, &absent].concat());
    app.start().await;
    app.add(Plugin::new("plugin", async |ctx: Context| _ = ctx.provide(Name, Named("a"))))?;
    app.idle().await?;
    app.root().prefer_service("name", "plugin");
    app.plugins().unload("plugin".into()).await?;
    app.notices_delivered().await;
    app.root().require(Application)?.restart().await?;
    app.stop().await;
    let lines = journal.take();
    let heard: BTreeSet<_> = lines.iter().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(heard, BARRIERS.into_iter().chain(NOTICES).collect());
    Ok(())
}

#[test]
fn e6_only_the_eleven_are_declared() {
    let (_, names) = include_str!("../../../abi/src/name.rs").split_once("mod builtin").unwrap();
    let names = names.lines().filter_map(|line| line.split('"').nth(1));
    assert_eq!(names.collect::<Vec<_>>(), [&BARRIERS[..], &NOTICES].concat());

    let declarations = include_str!("../../../sdk/src/builtin.rs");
    assert_eq!(declarations.matches("    pub ").count(), 11);
    assert!(["hook!", "point!", "family!"].iter().all(|other| !declarations.contains(other)));
}
