//! Start, stop and restart, by the program and by plugins.

use aalis_host::App;
use aalis_sdk::management::Application;
use aalis_sdk::prelude::*;
use futures_util::FutureExt;

use crate::operations::Go;
use crate::stage::*;

fn note_barriers(app: &App, diary: &Diary) {
    let barriers = [
        (AppStarting, "starting"),
        (AppReady, "ready"),
        (AppStarted, "started"),
        (AppRestarting, "restarting"),
        (AppStopping, "stopping"),
    ];
    for (barrier, name) in barriers {
        let diary = diary.clone();
        app.root().on(barrier, async move |()| diary.write(name.into()).await);
    }
}

#[tokio::test]
async fn m9_the_app_starts_once_and_stops_once() -> Result<()> {
    let (app, diary) = (App::builder().options(patient()).build(), Diary::default());
    note_barriers(&app, &diary);
    app.add(diary.plugin("a", &[], &[]))?;
    for _ in 0..2 {
        soon(app.start()).await;
    }
    assert_eq!(diary.take(), ["+a", "starting", "ready", "started"]);

    soon(async { tokio::join!(app.stop(), app.stop()) }).await;
    assert_eq!(diary.take(), ["stopping", "-a"]);
    assert!(app.root().is_disposed());
    let refusal = app.add(diary.plugin("b", &[], &[])).unwrap_err();
    assert_eq!(refusal.to_string(), "the app has stopped");
    Ok(())
}

#[tokio::test]
async fn m9_dropping_the_app_stops_it() {
    let stage = Stage::new().await;
    stage.cast("a", &[], &[]);
    stage.story().await;
    let (diary, root) = (stage.diary.clone(), stage.app().root().clone());
    drop(stage);
    soon(root.disposing()).await;
    assert_eq!(diary.take(), ["-a"]);
}

#[tokio::test]
async fn m9_a_plugin_can_stop_the_app_from_a_listener_or_from_its_apply() {
    for from_apply in [false, true] {
        let stage = Stage::new().await;
        stage.cast("a", &[], &[]);
        stage.put(Plugin::new("quitter", async move |ctx| {
            let app = ctx.require(Application)?;
            ctx.on(Go, async move |()| app.stop().await);
            if from_apply { app.stop().await } else { Ok(()) }
        }));
        if !from_apply {
            soon(stage.settle()).await;
            soon(stage.emit(Go, &())).await;
        }
        soon(stage.app().stopped()).await;
        assert_eq!(stage.diary.take(), ["+a", "-a"]);
    }
}

#[tokio::test]
async fn m9_a_plugin_restarts_the_app_through_the_hosts_strategy() -> Result<()> {
    let diary = Diary::default();
    let own = diary.clone();
    let strategy = move || _ = own.write("strategy".into()).now_or_never();
    let app = App::builder().options(patient()).on_restart(strategy).build();
    app.add(Plugin::new("updater", async |ctx| {
        let app = ctx.require(Application)?;
        ctx.on(Go, async move |()| app.restart().await);
        Ok(())
    }))?;
    note_barriers(&app, &diary);
    soon(app.start()).await;
    diary.take();

    soon(app.root().emit(Go, &())).await;
    assert_eq!(diary.take(), ["restarting", "strategy"]);
    soon(app.restart()).await?;
    assert_eq!(diary.take(), ["restarting", "strategy"]);
    Ok(())
}

#[tokio::test]
async fn m9_without_a_strategy_a_restart_is_refused() {
    let stage = Stage::new().await;
    let restarting = stage.record(AppRestarting);
    let refusal = stage.app().restart().await.unwrap_err();
    assert_eq!(refusal.to_string(), "this host has no way to restart");
    assert_eq!(restarting(), []);
}
