use aalis_fixtures::contract::Part::{BlockingCleanup, Cleanup, Listener, Middleware, Pin};
use aalis_fixtures::contract::Step::*;
use tokio::net::{TcpListener, TcpStream};

use super::*;
use crate::threads::Crowd;

on_both_routes! {
    async fn d2_a_withdrawn_library_is_not_reached_while_it_cleans_up(stage) {
        let Stage { caller, a, journal, .. } = *stage;
        stage.add(a, "listener", Listener(vec![Say])).await?;
        stage.add(a, "middleware", Middleware(vec![Say])).await?;
        stage.add(a, "desk", desk(0, &[Say])).await?;
        stage.add(a, "pin", Pin("id".into())).await?;
        stage.add(a, "a", Cleanup(vec![Say, wait("go")])).await?;
        let reach = async || -> Result<_> {
            caller.emit("x".into()).await?;
            stage.edit("x").await?;
            Ok((caller.ask("x".into()).await.is_ok(), caller.collect().await?.len()))
        };
        caller.hold().await?;
        assert_eq!(reach().await?, (true, 1));
        assert_eq!(journal.take(), ["listener x", "middleware x", "desk x"]);

        let meanwhile = async {
            journal.wait("a cleans up").await;
            reach().await.inspect(|_| journal.note("go"))
        };
        assert_eq!(tokio::try_join!(stage.unload(a), meanwhile)?.1, (false, 0));
        assert_eq!(journal.take(), ["a cleans up", "action x", "go"]);
    }

    async fn d3_a_running_call_finishes_before_the_cleanups(stage) {
        let Stage { a, journal, .. } = *stage;
        stage.add(a, "desk", desk(0, &[Say, wait("go"), Append("!".into()), Say])).await?;
        stage.add(a, "a", Cleanup(vec![Say])).await?;
        let unload = async {
            journal.wait("desk q").await;
            let go = async { (linger().await, journal.note("go")) };
            tokio::join!(stage.unload(a), go).0
        };
        assert_eq!(tokio::try_join!(stage.ask("q"), unload)?.0, "desk answers q!");
        assert_eq!(journal.take(), ["desk q", "go", "desk q!", "a cleans up"]);
    }

    async fn d3_calls_from_several_threads_end_before_the_cleanups(stage) {
        let Stage { caller, a, journal, .. } = *stage;
        stage.add(a, "listener", Listener(vec![Say])).await?;
        stage.add(a, "middleware", Middleware(vec![Next, Say])).await?;
        stage.add(a, "desk", desk(0, &[Say])).await?;
        stage.add(a, "a", Cleanup(vec![Say])).await?;
        caller.hold().await?;
        let crowd = Crowd::new(async move || {
            caller.emit("x".into()).await.unwrap();
            caller.run_hook(json!({})).await.unwrap();
            if let Err(error) = caller.ask("x".into()).await {
                assert!(error.to_string().contains("gone"), "{error}");
            }
        });
        crowd.advance().await;
        stage.unload(a).await?;
        stage.closed().await;
        crowd.advance().await;
        crowd.stop();
        let mut lines = journal.take();
        lines.retain(|line| !line.starts_with("action"));
        assert_eq!(lines.last().map(String::as_str), Some("a cleans up"));
    }

    async fn d3_a_call_past_the_item_timeout_is_cancelled(stage, SECOND) {
        let Stage { a, journal, .. } = *stage;
        stage.add(a, "desk", desk(0, &[Say, wait("never")])).await?;
        let unload = async { (journal.wait("desk q").await, stage.unload(a).await).1 };
        let (answer, unloaded) = tokio::join!(in_time(stage.ask("q")), unload);
        unloaded?;
        assert_fails(answer, &[a.id(), "cancelled"]);
        stage.closed().await;
    }

    async fn d3_an_open_stream_is_a_running_call(stage) {
        let Stage { caller, a, journal, ref host, .. } = *stage;
        stage.add(a, "desk", desk(0, &[])).await?;
        stage.add(a, "a", Cleanup(vec![Say])).await?;
        caller.hold().await?;
        caller.open("one two".into()).await?;
        let read = async {
            until("withdrawal", || host.get_providers("desk").is_empty()).await;
            linger().await;
            journal.note(caller.read().await?.unwrap_or_default());
            caller.close().await
        };
        tokio::try_join!(stage.unload(a), read)?;
        assert_eq!(journal.take(), ["one", "a cleans up"]);
    }
}

#[tokio::test]
async fn c7_a_librarys_sockets_are_closed_when_it_is_unloaded() -> Result<()> {
    use tokio::io::AsyncReadExt;

    let stage = Stage::new(Route::Pointer, None).await?;
    let mut clients = Vec::new();
    for bare in [false, true] {
        clients.push(TcpStream::connect(("127.0.0.1", stage.a.listen(bare).await?)).await?);
    }
    stage.unload(stage.a).await?;
    for mut client in clients {
        // The end of the stream, or a reset if it had not been accepted yet.
        assert!(matches!(in_time(client.read(&mut [0])).await, Ok(0) | Err(_)));
    }
    Ok(())
}

#[tokio::test]
async fn d4_a_cleanup_that_blocks_keeps_its_library_resident() -> Result<()> {
    let stage = Stage::new(Route::Pointer, Some(SECOND)).await?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    stage.add(stage.a, "stuck", BlockingCleanup(listener.local_addr()?.port())).await?;
    stage.unload(stage.a).await?;
    let (connection, _) = in_time(listener.accept()).await?;
    until("its reason", || {
        let resident = stage.host.app().status().resident;
        resident.iter().any(|r| r.id == "peer:a" && r.reason.contains("cleanup \"stuck\""))
    })
    .await;
    drop(connection);
    Ok(stage.closed().await)
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[tokio::test]
async fn d9_a_library_is_closed_after_its_disposal_and_not_before() -> Result<()> {
    let stage = Stage::new(Route::Pointer, None).await?;
    let Stage { a, journal, .. } = stage;
    let address = a.address().await?;
    // With the file's name and inode, so that another library at this address does not count.
    let mapping = || {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let covers = |line: &&str| {
            let mut bounds = line.split(['-', ' ']).map(|hex| usize::from_str_radix(hex, 16));
            (bounds.next().unwrap().unwrap()..bounds.next().unwrap().unwrap()).contains(&address)
        };
        maps.lines().find(covers).map(str::to_owned)
    };
    let loaded = mapping();
    stage.add(a, "a", Cleanup(vec![Say, wait("go")])).await?;
    let meanwhile = async {
        journal.wait("a cleans up").await;
        linger().await;
        assert!(loaded.is_some() && mapping() == loaded);
        journal.note("go");
    };
    tokio::join!(stage.unload(a), meanwhile).0?;
    Ok(until("the unmapping", || mapping() != loaded).await)
}
