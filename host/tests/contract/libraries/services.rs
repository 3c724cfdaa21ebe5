use aalis_fixtures::contract::Part::{Hub, Tool, Watcher};
use aalis_fixtures::contract::Step::*;
use aalis_fixtures::contract::future;
use aalis_sdk::management::State;

use super::*;

on_both_routes! {
    async fn s1_the_winner_is_the_preferred_then_the_highest_then_the_earliest(stage) {
        let Stage { a, b, .. } = *stage;
        stage.add(b, "early", desk(0, &[])).await?;
        stage.add(a, "late", desk(0, &[])).await?;
        assert_eq!(stage.ask("q").await?, "early answers q");
        let high = Part::Desk { priority: 1, entry_id: "sub".into(), script: vec![] };
        stage.add(a, "high", high).await?;
        assert_eq!(stage.ask("q").await?, "high answers q");
        assert_eq!(stage.caller.hold().await?, Some(format!("{}/sub", a.id())));
        stage.host.prefer_service("desk", b.id());
        assert_eq!(stage.ask("q").await?, "early answers q");
    }

    async fn s2_lookups_answer_for_this_moment(stage) {
        let Stage { caller, a, b, .. } = *stage;
        assert_eq!(caller.hold().await?, None);
        stage.add(a, "weak", desk(0, &[])).await?;
        assert_eq!(stage.ask("q").await?, "weak answers q");
        stage.add(b, "strong", desk(1, &[])).await?;
        assert_eq!(caller.ask("q".into()).await?, "weak answers q");
        let listed = [(b, "strong"), (a, "weak")];
        assert_eq!(caller.desks().await?, listed.map(|(p, label)| (p.id().into(), Some(label.into()))));
        assert!(stage.host.get_service_names().contains(&"desk".into()));
    }

    async fn s2_a_methods_error_or_panic_reaches_the_caller(stage) {
        let a = stage.a;
        stage.add(a, "clumsy", desk(0, &[Fail])).await?;
        assert_fails(stage.ask("q").await, &["clumsy gives up"]);
        stage.add(a, "wild", desk(1, &[Panic])).await?;
        assert_fails(stage.ask("q").await, &[a.id(), "wild breaks"]);
    }

    async fn s4_when_service_follows_the_winner(stage) {
        let Stage { caller, a, b, journal, .. } = *stage;
        stage.add(caller, "watcher", Watcher).await?;
        stage.add(a, "first", desk(1, &[Say])).await?;
        stage.add(b, "second", desk(0, &[Say])).await?;
        assert_eq!(journal.take(), ["first attach"]);
        stage.unload(a).await?;
        assert_eq!(journal.take(), [format!("detach {}", a.id()), "second attach".into()]);
        stage.unload(caller).await?;
        assert_eq!(journal.take(), [format!("detach {}", b.id())]);
    }

    async fn s5_a_stream_gives_its_items_and_ends_at_an_error(stage) {
        let caller = stage.caller;
        stage.add(stage.a, "desk", desk(0, &[])).await?;
        caller.hold().await?;
        caller.open("one two".into()).await?;
        for item in [Some("one"), Some("two"), None, None] {
            assert_eq!(caller.read().await?.as_deref(), item);
        }
        caller.open("one ! two".into()).await?;
        assert_eq!(caller.read().await?.as_deref(), Some("one"));
        assert_fails(caller.read().await, &["a bad word"]);
        assert_eq!(caller.read().await?, None);
        let words = stage.host.call_json("desk", "words", json!({ "note": { "text": "a b" } }));
        stage.assert_route();
        assert_eq!(words.await?, json!(["a", "b"]));
        stage.routes.take();
        stage.ask("q").await?;
        // None of them counts as a running call any more, or this would wait for ever.
        stage.unload(stage.a).await?;
    }

    async fn s5_handles_are_revoked_and_keep_no_library_mapped(stage, SECOND) {
        let Stage { caller, a, .. } = *stage;
        stage.add(a, "desk", desk(0, &[])).await?;
        caller.hold().await?;
        caller.open("one two".into()).await?;
        caller.trade().await?;
        assert_eq!(caller.call_back("hi".into()).await?, "desk hi");
        assert_eq!(a.call_back("hi".into()).await?, "peer:caller hi");

        stage.unload(a).await?;
        stage.closed().await;
        assert_fails(caller.ask("q".into()).await, &[a.id(), "gone"]);
        assert_fails(caller.call_back("hi".into()).await, &[a.id(), "gone"]);
        assert_fails(caller.read().await, &[a.id(), "gone"]);
    }

    async fn s5_a_callback_given_as_an_argument_goes_with_its_owner(stage) {
        let Stage { caller, a, .. } = *stage;
        stage.add(a, "desk", desk(0, &[])).await?;
        stage.ask("q").await?;
        caller.trade().await?;
        stage.unload(caller).await?;
        stage.closed().await;
        assert_fails(a.call_back("hi".into()).await, &["peer:caller", "gone"]);
    }

    async fn s6_an_older_provider_serves_the_methods_that_it_has(stage) {
        let Stage { caller, a, route, .. } = *stage;
        stage.add(a, "desk", desk(0, &[])).await?;
        assert_eq!(stage.ask("q").await?, "desk answers q");
        let shouted = caller.shout("hi".into()).await;
        match route {
            Route::Pointer => assert_eq!(shouted?, "HI"),
            Route::Json => assert_fails(shouted, &[a.id(), "does not support", "`shout`"]),
        }
    }

    async fn s6_an_incompatible_provider_is_not_offered_and_status_says_so(stage) {
        struct Doubler;
        impl future::Desk for Doubler {
            async fn ask(&self, question: u32) -> Result<u32> {
                Ok(question * 2)
            }
        }

        let Stage { caller, a, ref host, .. } = *stage;
        stage.add(a, "desk", desk(0, &[])).await?;
        assert!(!caller.sees_future_desk().await?);
        let added = host.add("future-peer", library("future_peer"), ()).await;
        assert_fails(added, &["waiting for desk", "2.0.0", a.id(), "incompatible 1."]);

        host.provide_with(future::Desk, Doubler, ProviderOptions { priority: 9, ..Default::default() });
        host.settle().await;
        assert_eq!(host.app().status().plugin("future-peer").map(|p| p.state), Some(State::Active));
        assert_logged(host, &["the desk says 2"]);
        assert_eq!(stage.ask("q").await?, "desk answers q");
    }

    async fn s7_entries_wait_for_the_hub_follow_it_and_go_with_their_plugin(stage) {
        let Stage { caller, a, b, .. } = *stage;
        let run = async |tool: &str| caller.run_tool(tool.into()).await;
        stage.add(caller, "old", Tool("saw".into())).await?;
        stage.add(a, "own", Tool("drill".into())).await?;
        stage.add(a, "hub", Hub { priority: 0 }).await?;
        assert_eq!(run("saw").await?, format!("old via {}", a.id()));
        stage.add(b, "hub", Hub { priority: 1 }).await?;
        assert_eq!(run("drill").await?, format!("own via {}", b.id()));

        stage.add(caller, "new", Tool("saw".into())).await?;
        caller.remove("old".into()).await?;
        stage.unload(a).await?;
        assert_eq!(run("saw").await?, format!("new via {}", b.id()));
        assert_fails(run("drill").await, &["no tool is named drill"]);
    }
}
