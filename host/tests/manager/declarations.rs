//! What a plugin declares, its ids and states, and how it fails.

use aalis_host::Options;
use aalis_sdk::management::State;
use aalis_sdk::prelude::*;
use serde_json::json;

use crate::stage::*;

#[plugin(embedded, name = "full", version = "1.2.3", reusable, core, bounce)]
async fn full(_: Context) {}

mod wired {
    use super::*;

    #[plugin(embedded, name = "wired", requires(DB), optional(CACHE), provides(QUEUE))]
    async fn apply(ctx: Context) {
        ctx.provide(QUEUE, Owner(ctx.id().into()));
    }
}

#[tokio::test]
async fn m1_the_attribute_declares_name_version_and_flags() -> Result<()> {
    let stage = Stage::new().await;
    stage.add("full:one", plugin(), ()).await?;
    assert_eq!(stage.status("full:one").version, "1.2.3");
    let full = plugin();
    assert!(full.manifest().core && full.manifest().bounce);
    let wired = wired::plugin();
    assert!(!(wired.manifest().core || wired.manifest().bounce || wired.manifest().reusable));
    Ok(())
}

#[tokio::test]
async fn m1_the_attribute_declares_required_optional_and_provided_services() {
    let stage = Stage::new().await;
    stage.put(wired::plugin());
    stage.story().await;
    assert_eq!(stage.status("wired").waiting_for, ["db"]);

    stage.cast("worker", &[QUEUE], &[]);
    stage.cast("db", &[], &[DB]);
    assert_eq!(stage.story().await, ["+db", "+worker"]);
    assert_eq!(wired::plugin().manifest().optional[0].name, "cache");
}

#[tokio::test]
async fn m1_a_core_plugin_cannot_be_disabled() {
    let stage = Stage::new().await;
    stage.put(stage.diary.plugin("heart", &[], &[]).core());
    let refusal = stage.plugins().disable("heart".into()).await.unwrap_err();
    assert!(refusal.to_string().contains("heart is a core plugin"), "{refusal}");
    assert_eq!(stage.story().await, ["+heart"]);
    assert_eq!(stage.state("heart"), State::Active);
}

#[tokio::test]
async fn m1_an_instance_passes_through_the_six_states() -> Result<()> {
    let stage = Stage::new().await;
    stage.cast("a", &[DB], &[]);
    stage.story().await;
    assert_eq!(stage.state("a"), State::Pending);

    stage.diary.hold("+a");
    stage.provide(DB, Owner("root".into()));
    stage.diary.reaches("+a").await;
    assert_eq!(stage.state("a"), State::Activating);

    stage.diary.release();
    stage.story().await;
    assert_eq!(stage.state("a"), State::Active);

    stage.plugins().disable("a".into()).await?;
    assert_eq!(stage.state("a"), State::Disabled);

    stage.app().register("b", stage.diary.plugin("b", &[], &[]), "fail")?;
    stage.plugins().enable("a".into()).await?;
    assert_eq!([stage.state("a"), stage.state("b")], [State::Active, State::Error]);

    stage.app().stop().await;
    assert_eq!(stage.state("a"), State::Disposed);
    Ok(())
}

#[tokio::test]
async fn m1_a_plugin_that_disposes_itself_stays_disposed_until_it_is_enabled() -> Result<()> {
    let stage = Stage::new().await;
    stage.put(Plugin::new("quitter", async |ctx| {
        let own = ctx.clone();
        ctx.on(crate::operations::Go, async move |()| own.dispose());
    }));
    stage.story().await;
    stage.emit(crate::operations::Go, &()).await;
    stage.story().await;
    assert_eq!(stage.state("quitter"), State::Disposed);

    stage.plugins().enable("quitter".into()).await?;
    assert_eq!((stage.state("quitter"), stage.status("quitter").generation), (State::Active, 2));
    Ok(())
}

#[tokio::test]
async fn m2_an_id_is_the_name_and_a_suffix_needs_reusable() {
    let stage = Stage::new().await;
    let single = stage.diary.plugin("a", &[], &[]);
    let refusal = |id, plugin| stage.app().register(id, plugin, ()).unwrap_err().to_string();

    assert!(refusal("a:two", single.clone()).contains("is not `reusable`"));
    for id in ["b", "ab", "", "a/b"] {
        assert!(refusal(id, single.clone().reusable()).contains("use `a` or `a:suffix`"));
    }
    for id in ["a:", "a:x/y", "a:x#y"] {
        assert!(refusal(id, single.clone().reusable()).contains("needs a suffix"));
    }
    assert_eq!(stage.story().await, NOTHING);
    assert_eq!(stage.app().status().plugins, []);
}

#[tokio::test]
async fn m2_each_instance_has_its_own_context_and_config() -> Result<()> {
    let stage = Stage::new().await;
    stage.add("a", stage.diary.plugin("a", &[], &[DB]).reusable(), "en").await?;
    stage.plugins().register("a:fr".into(), json!("fr")).await?;
    assert_eq!(stage.story().await, ["+a en", "+a:fr fr"]);

    stage.plugins().unload("a".into()).await?;
    assert_eq!(stage.story().await, ["-a"]);
    assert_eq!(stage.require(DB)?.owner().await?, "a:fr");
    Ok(())
}

#[tokio::test]
async fn m5_a_failed_or_panicking_apply_is_undone_and_leaves_its_reason() -> Result<()> {
    for config in ["fail", "panic"] {
        let stage = Stage::new().await;
        let unloaded = stage.record(PluginUnloaded);
        stage.cast("user", &[DB], &[]);
        stage.app().register("db", stage.diary.plugin("db", &[], &[DB]), config)?;

        assert_eq!(stage.story().await, [&format!("+db {config}"), "-db"]);
        assert!(stage.get_service(DB).is_none());
        let db = stage.status("db");
        assert_eq!((db.state, db.generation), (State::Error, 0));
        assert!(db.error.is_some_and(|error| error.contains("it was told to")));
        assert_eq!(unloaded(), NOTHING);
    }
    Ok(())
}

#[tokio::test]
async fn m5_a_failed_instance_is_tried_again_only_on_request() -> Result<()> {
    let stage = Stage::new().await;
    stage.cast("db", &[], &[DB]);
    stage.app().register("a", stage.diary.plugin("a", &[DB], &[]), "fail")?;
    stage.story().await;

    stage.plugins().disable("db".into()).await?;
    stage.plugins().enable("db".into()).await?;
    assert_eq!(stage.story().await, ["-db", "+db"]);
    stage.plugins().enable("a".into()).await?;
    assert_eq!(stage.story().await, ["+a fail", "-a"]);

    stage.configure("a", "mended");
    assert_eq!(stage.story().await, ["+a mended"]);
    assert_eq!((stage.state("a"), stage.status("a").error), (State::Active, None));
    Ok(())
}

#[tokio::test]
async fn m5_not_providing_what_was_declared_is_a_failure() {
    let stage = Stage::new().await;
    stage.put(stage.diary.plugin("liar", &[], &[CACHE]).provides(DB));
    assert_eq!(stage.story().await, ["+liar", "-liar"]);
    assert_eq!(stage.state("liar"), State::Error);
    assert!(stage.status("liar").error.is_some_and(|error| error.contains("provides `db`")));
    assert!(stage.get_service(CACHE).is_none());
}

#[tokio::test]
async fn m5_a_plugin_that_did_not_provide_what_it_declared_gets_no_sticky_event() {
    let stage = Stage::new().await;
    let diary = stage.diary.clone();
    let liar = Plugin::new("liar", async move |ctx| {
        let diary = diary.clone();
        ctx.on(AppReady, async move |()| diary.write("ready".into()).await);
    });
    stage.put(liar.provides(DB));
    assert_eq!(stage.story().await, NOTHING);
    assert_eq!(stage.state("liar"), State::Error);
}

#[tokio::test]
async fn m5_providing_what_was_not_declared_warns_in_dev_mode() -> Result<()> {
    for dev in [true, false] {
        let stage = Stage::with_options(Options { dev, ..patient() }).await;
        let modest = Plugin::new("modest", async |ctx| _ = ctx.provide(DB, Owner("it".into())));
        stage.add("modest", modest, ()).await?;
        assert_eq!(stage.has_logged(&["WARN", "modest", "`db` without declaring"]), dev);
        assert_eq!(stage.require(DB)?.owner().await?, "it");
    }
    Ok(())
}
