use aalis_fixtures::contract::Part::Listener;
use aalis_fixtures::contract::Step::*;

use super::*;

on_both_routes! {
    async fn e1_listeners_run_in_turn_whatever_the_others_do(stage) {
        let Stage { caller, a, b, journal, .. } = *stage;
        stage.add(b, "slow", Listener(vec![wait("go"), Append("!".into()), Say])).await?;
        stage.add(a, "clumsy", Listener(vec![Fail])).await?;
        stage.add(b, "wild", Listener(vec![Panic])).await?;
        stage.add(a, "last", Listener(vec![Say])).await?;
        let go = async { (linger().await, journal.note("go")) };
        tokio::join!(caller.emit("hi".into()), go).0?;
        assert_eq!(journal.take(), ["go", "slow hi!", "last hi"]);
        assert_logged(&stage.host, &["ERROR", a.id(), "note:posted", "clumsy gives up"]);
        assert_logged(&stage.host, &["ERROR", b.id(), "note:posted", "wild breaks"]);
    }

    async fn e2_each_registration_runs_unless_it_is_removed_before_its_turn(stage) {
        let Stage { caller, a, b, journal, .. } = *stage;
        stage.add(a, "twice", Listener(vec![Say])).await?;
        stage.add(a, "twice", Listener(vec![Say])).await?;
        stage.add(b, "remover", Listener(vec![Remove("victim".into())])).await?;
        stage.add(b, "victim", Listener(vec![Say])).await?;
        stage.add(a, "last", Listener(vec![Say])).await?;
        caller.emit("hi".into()).await?;
        assert_eq!(journal.take(), ["twice hi", "twice hi", "last hi"]);
    }

    async fn e2_a_listener_may_emit(stage) {
        let Stage { caller, a, journal, .. } = *stage;
        stage.add(caller, "echo", Listener(vec![Emit("inner".into())])).await?;
        stage.add(a, "heard", Listener(vec![Say])).await?;
        in_time(caller.emit("outer".into())).await?;
        assert_eq!(journal.take(), ["heard inner", "heard outer"]);
        // The first two were the caller's own listener, which shares its shape on either route.
        let routes = stage.routes.take();
        assert_eq!(routes[..2], ["Pointer"; 2]);
        routes[2..].iter().for_each(|route| stage.routes.note(route));
    }
}

#[tokio::test]
async fn c1_a_librarys_logs_name_its_instance_and_context() -> Result<()> {
    let stage = Stage::new(Route::Pointer, None).await?;
    stage.a.log_as("till".into()).await?;
    Ok(assert_logged(&stage.host, &["peer:a", "till", "a line from a fork"]))
}
