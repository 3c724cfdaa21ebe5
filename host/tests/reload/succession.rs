//! To the other plugins, a successor is the same instance.

use aalis_sdk::management::State;
use aalis_sdk::prelude::*;

use crate::stage::{Filter, Note, Stage, Work};

fn named(stage: &Stage, name: &str, version: u32) -> Plugin {
    stage.build(name, version, |_, _| async { Ok(()) })
}

fn consumer(stage: &Stage) -> Plugin {
    let script = stage.script.clone();
    let consumer = Plugin::new("consumer", async move |ctx| {
        let script = script.clone();
        ctx.when_service(Work, async move |work| {
            let (version, script) = (work.version().await?, script.clone());
            script.note(format!("attach {version}"));
            Ok(async move { script.note(format!("detach {version}")) })
        });
    });
    consumer.requires(Work)
}

#[tokio::test]
async fn r6_it_keeps_its_place_among_listeners_middleware_and_providers() -> Result<()> {
    let stage = Stage::empty().await;
    for (name, version) in [("a", 1), ("b", 2), ("c", 3), ("b", 20), ("a", 10)] {
        stage.run(named(&stage, name, version)).await;
    }
    stage.begin(stage.build("b", 21, |_, _| async { bail!("it is rolled back") }));
    stage.settle().await;
    stage.script.take();

    stage.emit(Note, &"it".to_owned()).await;
    assert_eq!(stage.script.take(), ["10 hears it", "20 hears it", "3 hears it"]);
    assert_eq!(stage.filtered().await?, ["a 10", "b 20", "c 3"]);
    for (provider, version) in stage.get_all_services(Work).iter().zip([10, 20, 3]) {
        assert_eq!(provider.version().await?, version);
    }
    Ok(())
}

#[tokio::test]
async fn r6_further_middleware_of_the_successor_joins_its_place() -> Result<()> {
    let stage = Stage::new().await;
    stage.run(named(&stage, "later", 9)).await;
    for version in 2..=3 {
        let with_more = stage.build("worker", version, |ctx, _| async move {
            ctx.middleware(Filter, async |passed, next| {
                passed.push("more".into());
                next.run(passed).await
            });
            Ok(())
        });
        stage.run(with_more).await;
        assert_eq!(stage.filtered().await?, [&format!("worker {version}"), "more", "later 9"]);
    }
    Ok(())
}

#[tokio::test]
async fn r7_consumers_go_on_with_their_handles_and_attach_again() -> Result<()> {
    let stage = Stage::new().await;
    stage.run(consumer(&stage)).await;
    let handle = stage.require(Work)?;
    let notices = [stage.record(ServiceRegistered), stage.record(ServiceUnregistered)];
    stage.swap_until(stage.worker(2), "apply 2").await;
    assert_eq!(stage.status("consumer").state, State::Active);
    stage.resume("apply 2").await;

    let mut steps = stage.script.take();
    steps.sort();
    assert_eq!(steps, ["apply 2", "attach 2", "detach 1", "dispose 1"]);
    assert_eq!(handle.version().await?, 2);
    assert_eq!(stage.status("consumer").generation, 1);
    assert!(notices.iter().all(|seen| seen().is_empty()));
    Ok(())
}

#[tokio::test]
async fn r7_a_service_that_is_dropped_or_added_is_the_net_change() {
    let stage = Stage::new().await;
    stage.run(consumer(&stage)).await;
    let (added, dropped) = (stage.record(ServiceRegistered), stage.record(ServiceUnregistered));
    stage.run(Plugin::new("worker", async |_| ())).await;
    assert_eq!((added(), dropped()), (vec![], vec!["work".into()]));
    assert_eq!(stage.status("consumer").state, State::Pending);

    stage.run(stage.worker(3)).await;
    assert_eq!((added(), dropped()), (vec!["work".into()], vec![]));
    assert_eq!(stage.status("consumer").state, State::Active);
}
