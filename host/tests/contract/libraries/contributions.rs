use aalis_fixtures::contract::Part::{Action, Pin};

use super::*;

async fn board(stage: &Stage) -> Result<Vec<String>> {
    Ok(stage.caller.collect().await?.iter().map(|(key, text)| format!("{key} {text}")).collect())
}

on_both_routes! {
    async fn n1_the_key_is_the_instance_id_and_a_local_id(stage) {
        let a = stage.a;
        stage.add(a, "text", Pin("id".into())).await?;
        assert_fails(stage.add(a, "empty", Pin("".into())).await, &["not empty"]);
        assert_fails(stage.add(a, "nested", Pin("x/y".into())).await, &["no `/`"]);
        assert_eq!(board(stage).await?, [format!("{}/id text", a.id())]);
    }

    async fn n2_the_same_key_replaces_and_the_old_handle_does_nothing(stage) {
        let a = stage.a;
        stage.add(a, "old", Pin("id".into())).await?;
        stage.add(a, "new", Pin("id".into())).await?;
        a.remove("old".into()).await?;
        assert_eq!(board(stage).await?, [format!("{}/id new", a.id())]);
        a.remove("new".into()).await?;
        assert_eq!(board(stage).await?, [""; 0]);
    }

    async fn n3_pieces_are_sorted_and_only_the_collector_runs_them(stage) {
        let Stage { caller, a, b, journal, .. } = *stage;
        for (peer, id) in [(b, "1"), (a, "2"), (a, "1")] {
            stage.add(peer, "x", Pin(id.into())).await?;
        }
        let sorted = [(a, 1), (a, 2), (b, 1)].map(|(peer, id)| format!("{}/{id} x", peer.id()));
        assert_eq!(board(stage).await?, sorted);

        stage.add(b, "second", Action).await?;
        stage.add(a, "first", Action).await?;
        assert_eq!(caller.run_actions().await?, ["first runs", "second runs"]);
        assert_eq!(journal.take(), ["collected", "first runs", "second runs"]);
    }
}
