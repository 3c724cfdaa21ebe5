//! The order of activations, and the limit on each.

use std::future::pending;
use std::time::Duration;

use aalis_host::{App, Options};
use aalis_sdk::management::State;
use aalis_sdk::prelude::*;

use crate::stage::*;

#[tokio::test]
async fn m7_providers_start_first_and_the_rest_in_the_given_order() {
    let stage = Stage::new().await;
    let register = || {
        stage.cast("z", &[], &[]);
        stage.cast("web", &[CACHE, DB], &[]);
        stage.cast("a", &[], &[]);
        stage.cast("cache", &[DB], &[CACHE]);
        stage.cast("db", &[], &[DB]);
    };
    stage.at_once(register).await;
    assert_eq!(stage.story().await, ["+z", "+db", "+cache", "+web", "+a"]);
}

#[tokio::test]
async fn m7_libraries_start_in_the_config_files_order_and_then_by_id() -> Result<()> {
    let stage = Stage::new().await;
    let loaded = stage.record(PluginLoaded);
    stage.provide(aalis_fixtures::troubles::Permit, aalis_fixtures::troubles::Plain);
    stage.provide(aalis_fixtures::troubles::Ink, aalis_fixtures::troubles::Plain);
    let site = tempfile::tempdir()?;
    let (file, folder) = (site.path().join("plugins.toml"), site.path().join("plugins"));
    std::fs::create_dir(&folder)?;
    for (name, fixture) in [("a", "troublemaker"), ("b", "ledger")] {
        let library = aalis_rig::fixture(fixture);
        std::fs::copy(library, folder.join(name).with_extension(std::env::consts::DLL_EXTENSION))?;
    }
    let instances = "[plugins.\"troublemaker:z\"]\n[plugins.\"troublemaker:a\"]\n";
    std::fs::write(&file, format!("[host]\nplugin_dirs = [\"plugins\"]\n{instances}"))?;

    stage.app().watch(aalis_host::config::Config::load(&file)?).await?;
    stage.story().await;
    assert_eq!(loaded(), ["troublemaker:z", "troublemaker:a", "ledger", "troublemaker"]);
    Ok(())
}

#[tokio::test]
async fn m7_status_running_plugins_and_stop_answer_while_an_apply_is_waiting() -> Result<()> {
    let stage = Stage::new().await;
    stage.cast("db", &[], &[DB]);
    stage.put(Plugin::new("slow", async |ctx| ctx.disposing().await));
    stage.cast("later", &[], &[]);
    eventually(|| stage.state("slow") == State::Activating).await;

    let status = soon(stage.plugins().status()).await?;
    let states: Vec<_> = status.plugins.iter().map(|plugin| plugin.state).collect();
    assert_eq!(states, [State::Active, State::Activating, State::Pending]);
    assert_eq!(soon(stage.require(DB)?.owner()).await?, "db");
    soon(stage.app().stop()).await;
    assert_eq!(stage.story().await, ["+db", "-db"]);
    Ok(())
}

#[tokio::test]
async fn m7_an_apply_fails_after_the_start_timeout_and_the_next_one_starts() {
    assert_eq!(Options::default().start_timeout, Some(Duration::from_secs(30)));
    let start_timeout = Some(Duration::from_secs(2));
    let stage = Stage::with_options(Options { start_timeout, ..patient() }).await;
    stage.put(Plugin::new("stuck", async |_| pending::<()>().await));
    stage.cast("later", &[], &[]);
    assert_eq!(stage.story().await, ["+later"]);
    assert_eq!(stage.state("stuck"), State::Error);
    assert!(stage.status("stuck").error.is_some_and(|error| error.contains("start_timeout_ms")));
}

#[tokio::test]
async fn m7_ready_follows_the_last_activation() -> Result<()> {
    let (app, diary) = (App::builder().options(patient()).build(), Diary::default());
    let own = diary.clone();
    app.root().on(AppReady, async move |()| own.write("ready".into()).await);
    diary.hold("+db");
    app.add(diary.plugin("web", &[DB], &[]))?;
    app.add(diary.plugin("db", &[], &[DB]))?;
    let release = async {
        diary.reaches("+db").await;
        diary.release();
    };
    soon(async { tokio::join!(app.start(), release) }).await;
    assert_eq!(diary.take(), ["+db", "+web", "ready"]);
    Ok(())
}
