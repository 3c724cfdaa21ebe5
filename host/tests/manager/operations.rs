//! The operations, whenever they arrive and whoever asks.

use aalis_sdk::management::{Plugins, State};
use aalis_sdk::prelude::*;
use serde_json::json;

use crate::stage::*;

event!(pub Go: () = "go");

#[tokio::test]
async fn m6_each_operation_has_been_carried_out_when_it_returns() -> Result<()> {
    let stage = Stage::new().await;
    let (plugins, id) = (stage.plugins(), || "a".to_owned());
    stage.cast("a", &[], &[]);
    plugins.idle().await?;
    assert_eq!(stage.diary.take(), ["+a"]);
    plugins.bounce(id()).await?;
    assert_eq!(stage.diary.take(), ["-a", "+a"]);
    plugins.update_config(id(), json!("new")).await?;
    assert_eq!(stage.diary.take(), ["-a", "+a new"]);
    plugins.disable(id()).await?;
    assert_eq!(stage.diary.take(), ["-a"]);
    plugins.enable(id()).await?;
    assert_eq!(stage.diary.take(), ["+a new"]);
    assert_eq!(plugins.status().await?.plugins[0].generation, 4);
    plugins.unload(id()).await?;
    assert_eq!(stage.diary.take(), ["-a"]);
    assert_eq!(plugins.status().await?.plugins, []);
    plugins.register(id(), json!("back")).await?;
    assert_eq!(stage.diary.take(), ["+a back"]);
    Ok(())
}

#[tokio::test]
async fn m6_a_request_that_cannot_be_met_is_refused_with_its_reason() {
    let stage = Stage::new().await;
    let plugins = stage.plugins();
    stage.cast("a", &[], &[]);
    let refusals = [
        (plugins.unload("b".into()).await, "no plugin instance \"b\""),
        (plugins.enable("b".into()).await, "no plugin instance \"b\""),
        (plugins.bounce("b".into()).await, "no plugin instance \"b\""),
        (plugins.register("b".into(), json!({})).await, "no plugin named \"b\""),
        (plugins.register("a".into(), json!({})).await, "registered already"),
    ];
    for (refusal, reason) in refusals {
        assert!(refusal.is_err_and(|refusal| refusal.to_string().contains(reason)), "{reason}");
    }
    assert_eq!(stage.story().await, ["+a"]);
}

#[tokio::test]
async fn m6_what_changes_nothing_restarts_nothing_and_sends_no_notice() -> Result<()> {
    let stage = Stage::new().await;
    let changes = stage.record(PluginsChanged);
    stage.cast("waiting", &[DB, CACHE], &[]);
    stage.story().await;
    assert_eq!(changes().len(), 1);
    stage.add("a", stage.diary.plugin("a", &[], &[]), "same").await?;
    assert_eq!((stage.story().await.len(), changes().len()), (1, 1));

    stage.plugins().enable("a".into()).await?;
    stage.plugins().enable("waiting".into()).await?;
    stage.plugins().update_config("a".into(), json!("same")).await?;
    stage.plugins().rescan().await?;
    stage.provide(DB, Owner("root".into()));
    assert_eq!(stage.story().await, NOTHING);
    assert_eq!(changes(), []);
    Ok(())
}

/// Makes `requests` while `a` is held at `line`, and tells what follows.
async fn during(line: &str, requests: impl FnOnce(&Stage)) -> (Vec<String>, Option<State>) {
    let stage = Stage::new().await;
    stage.diary.hold(line);
    stage.cast("a", &[], &[]);
    if line == "-a" {
        stage.story().await;
        ask(stage.plugins().disable("a".into()));
    }
    stage.diary.reaches(line).await;
    stage.diary.take();
    requests(&stage);
    stage.diary.release();
    (stage.story().await, stage.app().status().plugin("a").map(|a| a.state))
}

#[tokio::test]
async fn m6_requests_during_an_activation_are_not_lost() {
    let (story, state) = during("+a", |stage| ask(stage.plugins().unload("a".into()))).await;
    assert_eq!((story, state), (vec!["-a".into()], None));
    let (story, state) = during("+a", |stage| ask(stage.plugins().disable("a".into()))).await;
    assert_eq!((story, state), (vec!["-a".into()], Some(State::Disabled)));
    let (story, _) = during("+a", |stage| ask(stage.plugins().bounce("a".into()))).await;
    assert_eq!(story, ["-a", "+a"]);
}

#[tokio::test]
async fn m6_requests_during_a_teardown_are_not_lost() {
    let (story, state) = during("-a", |stage| ask(stage.plugins().enable("a".into()))).await;
    assert_eq!((story, state), (vec!["+a".into()], Some(State::Active)));
    let (story, state) = during("-a", |stage| ask(stage.plugins().unload("a".into()))).await;
    assert_eq!((story, state), (vec![], None));
}

#[tokio::test]
async fn m6_the_last_request_wins() {
    let configure = |stage: &Stage| ["1", "2", "3"].map(|config| stage.configure("a", config));
    let (story, _) = during("+a", |stage| _ = configure(stage)).await;
    assert_eq!(story, ["-a", "+a 3"]);

    let (story, state) = during("-a", |stage| {
        ask(stage.plugins().enable("a".into()));
        configure(stage);
        ask(stage.plugins().disable("a".into()));
    })
    .await;
    assert_eq!((story, state), (vec![], Some(State::Disabled)));
}

#[tokio::test]
async fn m6_an_unload_is_not_lost_to_a_register_right_behind_it() {
    let stage = Stage::new().await;
    stage.cast("a", &[], &[]);
    stage.story().await;
    let requests = || {
        ask(stage.plugins().unload("a".into()));
        ask(stage.plugins().register("a".into(), json!("fail")));
    };
    stage.at_once(requests).await;
    assert_eq!(stage.story().await, ["-a", "+a fail", "-a"], "the unloaded one must not return");
    assert_eq!((stage.state("a"), stage.status("a").generation), (State::Error, 0));
}

#[tokio::test]
async fn m6_removals_are_carried_out_before_anything_starts() {
    let stage = Stage::new().await;
    ["a", "b", "c"].into_iter().for_each(|name| stage.cast(name, &[], &[]));
    stage.story().await;
    let requests = || {
        stage.configure("a", "new");
        ask(stage.plugins().unload("b".into()));
        ask(stage.plugins().disable("c".into()));
    };
    stage.at_once(requests).await;
    assert_eq!(stage.story().await, ["-c", "-b", "-a", "+a new"]);
}

#[tokio::test]
async fn m6_a_new_activation_waits_for_the_old_ones_cleanup() {
    let stage = Stage::new().await;
    stage.cast("a", &[], &[]);
    stage.story().await;
    stage.diary.hold("-a");
    ask(stage.plugins().unload("a".into()));
    stage.diary.reaches("-a").await;
    stage.cast("a", &[], &[]);
    // Time for an overlap to show. No length of it can fail a sound manager.
    tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    assert_eq!(stage.diary.take(), ["-a"]);
    stage.diary.release();
    assert_eq!(stage.story().await, ["+a"]);
}

#[tokio::test]
async fn m6_a_plugin_may_make_requests_from_its_apply_listener_and_cleanup() -> Result<()> {
    let stage = Stage::new().await;
    stage.cast("a", &[], &[]);
    stage.put(Plugin::new("boss", async |ctx| {
        let plugins = ctx.require(Plugins)?;
        plugins.update_config("a".into(), json!("from apply")).await?;
        ensure!(plugins.idle().await.is_err(), "idle would wait for this apply");
        ctx.on(Go, async move |()| plugins.update_config("a".into(), json!("on go")).await);
        ctx.on_dispose("", async move || plugins.disable("a".into()).await);
        Ok(())
    }));
    assert_eq!(stage.story().await, ["+a", "-a", "+a from apply"]);
    assert_eq!(stage.state("boss"), State::Active);

    soon(stage.emit(Go, &())).await;
    assert_eq!(stage.diary.take(), ["-a", "+a on go"]);
    soon(stage.plugins().unload("boss".into())).await?;
    assert_eq!(stage.diary.take(), ["-a"]);
    Ok(())
}

#[tokio::test]
async fn m6_what_a_linked_plugin_has_captured_may_use_the_app_and_panic_as_it_drops() {
    struct Lease(aalis_sdk::Registration);
    impl Drop for Lease {
        fn drop(&mut self) {
            self.0.remove();
            panic!("it was told to");
        }
    }
    let stage = Stage::new().await;
    let lease = Lease(stage.provide(DB, Owner("root".into())));
    stage.put(Plugin::new("tenant", async move |_| _ = std::hint::black_box(&lease)));
    stage.story().await;
    stage.put(Plugin::new("tenant", async |_| ()));
    eventually(|| stage.get_service(DB).is_none()).await;
    stage.cast("a", &[], &[]);
    assert_eq!(stage.story().await, ["+a"]);
}

#[tokio::test]
async fn m6_rescan_from_a_plugins_apply_returns_and_finds_a_new_library() -> Result<()> {
    let stage = Stage::new().await;
    let site = tempfile::tempdir()?;
    let (file, folder) = (site.path().join("plugins.toml"), site.path().join("plugins"));
    std::fs::create_dir(&folder)?;
    std::fs::write(&file, "[host]\nplugin_dirs = [\"plugins\"]\n")?;
    stage.app().watch(aalis_host::config::Config::load(&file)?).await?;

    let library = aalis_rig::fixture("ledger");
    std::fs::copy(&library, folder.join(library.file_name().context("it is a file")?))?;
    let scout = Plugin::new("scout", async |ctx| ctx.require(Plugins)?.rescan().await);
    soon(stage.add("scout", scout, ())).await?;
    assert_eq!(stage.status("ledger").waiting_for, ["ink"]);
    Ok(())
}
