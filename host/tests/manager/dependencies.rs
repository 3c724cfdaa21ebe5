//! Instances follow their services, and stop before their providers do.

use std::sync::Arc;

use aalis_host::App;
use aalis_sdk::management::State;
use aalis_sdk::prelude::*;
use parking_lot::Mutex;

use crate::stage::*;

/// `web` requires `cache`, which requires `db`. They are registered in that order.
async fn chain() -> Stage {
    let stage = Stage::new().await;
    stage.cast("web", &[CACHE], &[]);
    stage.cast("cache", &[DB], &[CACHE]);
    stage.cast("db", &[], &[DB]);
    assert_eq!(stage.story().await, ["+db", "+cache", "+web"]);
    stage
}

#[tokio::test]
async fn m3_a_plugin_runs_while_all_its_required_services_exist() {
    let stage = Stage::new().await;
    stage.cast("a", &[DB, CACHE], &[]);
    stage.provide(DB, Owner("root".into()));
    assert_eq!(stage.story().await, NOTHING);

    for generation in 1..=2 {
        let cache = stage.provide(CACHE, Owner("root".into()));
        stage.diary.reaches("+a").await;
        assert_eq!(stage.story().await, ["+a"]);
        cache.remove();
        assert_eq!(stage.story().await, ["-a", "a missed cache"]);
        assert_eq!((stage.state("a"), stage.status("a").generation), (State::Pending, generation));
    }
}

#[tokio::test]
async fn m3_a_consumer_runs_on_while_another_provider_is_left() -> Result<()> {
    let stage = Stage::new().await;
    stage.cast("one", &[], &[DB]);
    stage.cast("two", &[], &[DB]);
    stage.cast("a", &[DB], &[]);
    stage.story().await;
    stage.plugins().unload("one".into()).await?;
    assert_eq!(stage.story().await, ["-one"]);
    stage.plugins().unload("two".into()).await?;
    assert_eq!(stage.story().await, ["-a", "-two"]);
    Ok(())
}

#[tokio::test]
async fn m3_a_build_that_is_replaced_as_it_starts_still_follows_its_own_services() {
    let stage = Stage::new().await;
    stage.cast("db", &[], &[DB]);
    stage.diary.hold("+a");
    stage.cast("a", &[DB], &[]);
    stage.diary.reaches("+a").await;
    stage.cast("a", &[QUEUE], &[]);
    stage.diary.release();
    assert_eq!(stage.story().await, ["+db", "+a"]);

    ask(stage.plugins().disable("db".into()));
    assert_eq!(stage.story().await, ["-a", "-db"]);
}

#[tokio::test]
async fn m3_a_failed_reload_is_not_rolled_back_once_a_required_service_has_gone() {
    let stage = Stage::new().await;
    let db = stage.provide(DB, Owner("root".into()));
    stage.cast("cache", &[DB], &[CACHE]);
    stage.cast("web", &[CACHE], &[]);
    stage.story().await;
    stage.diary.hold("+cache fail");
    stage.configure("cache", "fail");
    stage.diary.reaches("+cache fail").await;
    stage.diary.take();
    db.remove();
    stage.diary.release();
    assert_eq!(stage.story().await, ["-cache", "cache missed db", "-web", "web missed cache"]);
    assert_eq!([stage.state("cache"), stage.state("web")], [State::Error, State::Pending]);
}

#[tokio::test]
async fn m3_a_chain_ten_thousand_deep_settles_and_stops() -> Result<()> {
    const DEPTH: usize = 10_000;
    let app = App::builder().options(patient()).build();
    let link = |index: usize| Echo.named(format!("link{index}").leak());
    let stopped = Arc::new(Mutex::new(Vec::new()));
    for index in (0..DEPTH).rev() {
        let (own, stopped) = (link(index), stopped.clone());
        let plugin = Plugin::new(&format!("p{index}"), async move |ctx| {
            let stopped = stopped.clone();
            ctx.provide(own, Owner(String::new()));
            ctx.on_dispose("", async move || stopped.lock().push(index));
        });
        let plugin = plugin.provides(own);
        app.add(index.checked_sub(1).into_iter().map(link).fold(plugin, Plugin::requires))?;
    }
    let count = |state| app.status().plugins.iter().filter(|it| it.state == state).count();
    let last_to_first = || std::mem::take(&mut *stopped.lock()).into_iter().eq((0..DEPTH).rev());

    soon(app.start()).await;
    assert_eq!(count(State::Active), DEPTH);
    soon(app.plugins().disable("p0".into())).await?;
    assert_eq!(count(State::Pending), DEPTH - 1);
    assert!(last_to_first());
    soon(app.plugins().enable("p0".into())).await?;
    soon(app.stop()).await;
    assert!(last_to_first());
    Ok(())
}

#[tokio::test]
async fn m3_an_optional_service_restarts_only_a_plugin_that_asked() -> Result<()> {
    let stage = Stage::new().await;
    stage.put(stage.diary.plugin("calm", &[], &[]).optional(DB));
    stage.put(stage.diary.plugin("keen", &[], &[]).optional(DB).bounce());
    assert_eq!(stage.story().await, ["+calm", "+keen"]);

    stage.cast("one", &[], &[DB]);
    assert_eq!(stage.story().await, ["+one", "-keen", "+keen"]);
    stage.cast("two", &[], &[DB]);
    assert_eq!(stage.story().await, ["+two"]);
    stage.prefer_service("db", "two");
    assert_eq!(stage.story().await, ["-keen", "+keen"]);
    stage.plugins().unload("one".into()).await?;
    assert_eq!(stage.story().await, ["-one"]);
    stage.plugins().unload("two".into()).await?;
    assert_eq!(stage.story().await, ["-keen", "-two", "+keen"]);
    Ok(())
}

#[tokio::test]
async fn m4_consumers_stop_first_on_unload_disable_and_shutdown() -> Result<()> {
    for way in ["unload", "disable", "stop"] {
        let stage = chain().await;
        match way {
            "unload" => stage.plugins().unload("db".into()).await?,
            "disable" => stage.plugins().disable("db".into()).await?,
            _ => stage.app().stop().await,
        }
        assert_eq!(stage.story().await, ["-web", "-cache", "-db"], "{way}");
    }
    Ok(())
}

#[tokio::test]
async fn m4_consumers_stop_first_when_all_are_removed_together() {
    let stage = chain().await;
    let unload = |id: &str| ask(stage.plugins().unload(id.into()));
    stage.at_once(|| ["cache", "db", "web"].into_iter().for_each(unload)).await;
    assert_eq!(stage.story().await, ["-web", "-cache", "-db"]);
}

#[tokio::test]
async fn m4_an_optional_provider_starts_first_and_stops_last() {
    let stage = Stage::new().await;
    let register = || {
        stage.put(stage.diary.plugin("a", &[], &[]).optional(DB));
        stage.cast("db", &[], &[DB]);
    };
    stage.at_once(register).await;
    assert_eq!(stage.story().await, ["+db", "+a"]);
    stage.put(stage.diary.plugin("b", &[], &[]).optional(CACHE));
    stage.story().await;
    stage.cast("cache", &[], &[CACHE]);
    stage.story().await;

    stage.app().stop().await;
    assert_eq!(stage.story().await, ["-b", "-cache", "-a", "-db"]);
}

#[tokio::test]
async fn m4_an_optional_provider_starts_first_though_its_own_providers_are_pending() {
    let stage = Stage::new().await;
    stage.put(stage.diary.plugin("a", &[DB], &[]).optional(QUEUE));
    stage.cast("queue", &[CACHE], &[QUEUE]);
    stage.cast("cache", &[DB], &[CACHE]);
    stage.story().await;
    stage.cast("db", &[], &[DB]);
    assert_eq!(stage.story().await, ["+db", "+cache", "+queue", "+a"]);
}

#[tokio::test]
async fn m4_a_cycle_of_a_required_and_an_optional_service_stops_at_the_optional_one() {
    let stage = Stage::new().await;
    stage.cast("cache", &[DB], &[CACHE]);
    stage.put(stage.diary.plugin("db", &[], &[DB]).optional(CACHE));
    assert_eq!(stage.story().await, ["+db", "+cache"]);
    stage.app().stop().await;
    assert_eq!(stage.story().await, ["-cache", "-db"]);
}

#[tokio::test]
async fn m4_a_consumer_stops_before_each_of_the_providers_that_leave_with_it() -> Result<()> {
    let stage = Stage::new().await;
    stage.cast("db", &[], &[DB]);
    stage.cast("one", &[DB], &[CACHE]);
    stage.cast("two", &[DB], &[CACHE]);
    stage.cast("web", &[CACHE], &[]);
    stage.story().await;
    stage.plugins().unload("db".into()).await?;
    assert_eq!(stage.story().await, ["-web", "-two", "-one", "-db"]);
    Ok(())
}

#[tokio::test]
async fn m4_a_reloaded_instance_keeps_its_place_in_the_shutdown_order() -> Result<()> {
    let stage = Stage::new().await;
    ["a", "b", "c"].into_iter().for_each(|name| stage.cast(name, &[], &[]));
    stage.story().await;
    stage.plugins().bounce("a".into()).await?;
    stage.app().stop().await;
    assert_eq!(stage.story().await, ["-a", "+a", "-c", "-b", "-a"]);
    Ok(())
}

#[tokio::test]
async fn m4_a_provider_that_is_disabled_in_the_middle_of_a_reload_still_stops_last() {
    let stage = chain().await;
    stage.diary.hold("-db");
    stage.configure("db", "next");
    stage.diary.reaches("-db").await;
    ask(stage.plugins().disable("db".into()));
    stage.diary.release();
    assert_eq!(stage.story().await, ["-db", "+db next", "-web", "-cache", "-db"]);
}

#[tokio::test]
async fn m4_consumers_stop_before_a_build_that_no_longer_provides_their_service() {
    let stage = chain().await;
    stage.cast("db", &[], &[QUEUE]);
    assert_eq!(stage.story().await, ["-web", "-cache", "-db", "+db"]);
}

#[tokio::test]
async fn m8_status_says_what_a_pending_plugin_waits_for() {
    let stage = Stage::new().await;
    stage.cast("a", &[DB, CACHE, QUEUE], &[]);
    stage.cast("cache", &[], &[CACHE]);
    stage.story().await;
    assert_eq!(stage.status("a").waiting_for, ["db", "queue"]);
    assert_eq!(stage.status("cache").waiting_for, NOTHING);

    stage.diary.hold("+slow");
    stage.cast("slow", &[], &[]);
    stage.cast("next", &[], &[]);
    stage.diary.reaches("+slow").await;
    assert_eq!(stage.status("next").waiting_for, ["its turn, after slow"]);
    stage.diary.release();
}

#[tokio::test]
async fn m8_status_names_a_cycle_only_for_those_in_it() {
    let stage = Stage::new().await;
    stage.cast("a", &[DB], &[CACHE]);
    stage.cast("b", &[CACHE], &[DB]);
    stage.cast("bystander", &[DB], &[]);
    stage.cast("selfish", &[QUEUE], &[QUEUE]);
    assert_eq!(stage.story().await, NOTHING);
    let waits = |id| stage.status(id).waiting_for;
    assert_eq!(waits("a"), ["db (dependency cycle: a -> b -> a)"]);
    assert_eq!(waits("b"), ["cache (dependency cycle: b -> a -> b)"]);
    assert_eq!(waits("bystander"), ["db"]);
    assert_eq!(waits("selfish"), ["queue (dependency cycle: selfish -> selfish)"]);
}

#[tokio::test]
async fn m8_status_names_a_cycle_of_any_length() {
    const LENGTH: usize = 3_000;
    let stage = Stage::new().await;
    let ring = |index: usize| Echo.named(format!("ring{}", index % LENGTH).leak());
    for index in 0..LENGTH {
        stage.cast(&format!("p{index}"), &[ring(index + 1)], &[ring(index)]);
    }
    stage.story().await;
    let way: Vec<_> = (0..=LENGTH).map(|index| format!("p{}", index % LENGTH)).collect();
    let cycle = format!("ring1 (dependency cycle: {})", way.join(" -> "));
    assert_eq!(stage.status("p0").waiting_for, [cycle]);
    assert_eq!(stage.status("p7").waiting_for, ["ring8 (dependency cycle: see p0)"]);
}
