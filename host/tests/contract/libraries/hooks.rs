use aalis_fixtures::contract::Part::Middleware;
use aalis_fixtures::contract::Step::*;

use super::*;

/// Appends `name` on the way in, and in capitals on the way out.
fn layer(name: &str) -> Part {
    Middleware(vec![Append(name.into()), Next, Append(name.to_uppercase())])
}

on_both_routes! {
    async fn h1_changes_are_seen_inside_on_the_way_out_and_by_the_caller(stage) {
        let Stage { a, b, journal, .. } = *stage;
        stage.add(b, "outer", Middleware(vec![Append("b".into()), Next, Say])).await?;
        stage.add(a, "inner", layer("a")).await?;
        assert_eq!(stage.edit("").await?, (true, "ba*A".into()));
        assert_eq!(journal.take(), ["action ba", "outer ba*A"]);
    }

    async fn h2_not_calling_next_stops_the_run(stage) {
        let Stage { a, b, journal, .. } = *stage;
        stage.add(a, "outer", layer("a")).await?;
        stage.add(b, "censor", Middleware(vec![Append("|".into())])).await?;
        stage.add(a, "inner", Middleware(vec![Say, Next])).await?;
        assert_eq!(stage.edit("").await?, (false, "a|A".into()));
        assert_eq!(journal.take(), [""; 0]);
    }

    async fn h3_an_error_or_a_panic_travels_out_to_the_caller(stage) {
        let Stage { a, b, journal, .. } = *stage;
        stage.add(a, "outer", layer("a")).await?;
        for (step, message) in [(Fail, &["inner gives up"][..]), (Panic, &[b.id(), "inner breaks"])] {
            stage.add(b, "inner", Middleware(vec![step, Next])).await?;
            assert_fails(stage.edit("").await, message);
            assert_eq!(journal.take(), ["outer sees an error"]);
            b.remove("inner".into()).await?;
        }
        assert_eq!(stage.edit("").await?, (true, "a*A".into()));
    }

    async fn h4_a_run_keeps_its_chain_less_what_is_removed(stage) {
        let Stage { a, b, journal, .. } = *stage;
        stage.add(a, "gate", Middleware(vec![Say, wait("go"), Next])).await?;
        stage.add(b, "removed", layer("r")).await?;
        stage.add(a, "kept", layer("k")).await?;
        let change = async {
            journal.wait("gate >").await;
            b.remove("removed".into()).await?;
            b.add("added".into(), layer("n")).await.map(|()| journal.note("go"))
        };
        assert_eq!(tokio::try_join!(stage.edit(">"), change)?.0, (true, ">k*K".into()));
        assert_eq!(stage.edit(">").await?, (true, ">kn*NK".into()));
    }
}

/// Passes a note with every newer field set through a middleware that knows none of them.
async fn through_older(script: Vec<Step>) -> Result<Value> {
    let stage = Stage::new(Route::Json, None).await?;
    stage.add(stage.a, "older", Middleware(script)).await?;
    let note = json!({
        "mood": "calm",
        "author": { "name": "Ada", "email": "ada@example.org" },
        "lines": [{ "text": "one", "bold": true }, { "text": "two", "bold": true }],
    });
    let (_, note) = stage.caller.run_hook(note).await?;
    stage.assert_route();
    Ok(note)
}

#[tokio::test]
async fn h1_keys_that_an_older_middleware_does_not_know_survive() -> Result<()> {
    let script = vec![Append("in".into()), Next, RenameAuthor("Grace".into())];
    let note = through_older(script).await?;
    assert_eq!((&note["text"], &note["mood"]), (&json!("in*"), &json!("calm")));
    assert_eq!(note["author"], json!({ "name": "Grace", "email": "ada@example.org" }));
    assert_eq!(note["lines"][1], json!({ "text": "two", "bold": true }));
    Ok(())
}

#[tokio::test]
async fn h1_a_list_that_an_older_middleware_changes_is_replaced_whole() -> Result<()> {
    let note = through_older(vec![DropLastLine, Next]).await?;
    assert_eq!(note["lines"], json!([{ "text": "one", "bold": false }]));
    assert_eq!(note["mood"], "calm");
    Ok(())
}

#[tokio::test]
async fn h1_one_run_may_mix_both_routes() -> Result<()> {
    let stage = Stage::new(Route::Json, None).await?;
    for (peer, name) in [(stage.caller, "x"), (stage.a, "a"), (stage.caller, "y")] {
        stage.add(peer, name, layer(name)).await?;
    }
    assert_eq!(stage.edit("").await?, (true, "xay*YAX".into()));
    Ok(assert_eq!(stage.routes.take()[..2], ["Pointer", "Json"]))
}
