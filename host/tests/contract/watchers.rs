use aalis_sdk::Registration;
use aalis_sdk::prelude::*;
use futures_util::FutureExt;

use crate::cast::*;
use crate::journal::{Journal, linger};

fn follow(ctx: &Context, journal: Journal) -> Registration {
    ctx.when_service(Name, async move |winner: NameClient| {
        journal.note(format!("attach {}", winner.id()));
        Ok(async move { journal.note(format!("detach {}", winner.id())) })
    })
}

#[tokio::test]
async fn s4_when_service_follows_the_winner() -> Result<()> {
    let (host, journal) = host().await;
    let ctx = host.fork("ctx")?;
    let expect = async |lines: &[&str]| {
        host.settle().await;
        assert_eq!(journal.take(), lines);
    };
    follow(&ctx, journal);
    expect(&[]).await;
    let a = offer(&host, "a", 0);
    expect(&["attach a"]).await;
    offer(&host, "loser", -1).remove();
    host.prefer_service("name", "a");
    expect(&[]).await;
    let b = offer(&host, "b", 1);
    expect(&[]).await;
    host.unprefer_service("name");
    expect(&["detach a", "attach b"]).await;
    a.remove();
    b.remove();
    expect(&["detach b"]).await;
    offer(&host, "c", 0);
    expect(&["attach c"]).await;
    ctx.dispose_async(None).await;
    offer(&host, "d", 1);
    expect(&["detach c"]).await;

    let subscription = follow(&host, journal);
    expect(&["attach d"]).await;
    subscription.remove();
    offer(&host, "e", 2);
    expect(&["detach d"]).await;
    Ok(())
}

#[tokio::test]
async fn s4_a_slow_cleanup_holds_up_disposal_but_not_the_new_winner() -> Result<()> {
    for unsubscribe in [false, true] {
        let (host, journal) = host().await;
        let ctx = host.fork("ctx")?;
        journal.on_dispose(&ctx, "on_dispose");
        offer(&host, "a", 0);
        let subscription = ctx.when_service(Name, async move |winner: NameClient| {
            journal.note(format!("attach {}", winner.id()));
            Ok(async move {
                if winner.id() == "a" {
                    journal.wait("go").await;
                    journal.note("detach a");
                }
            })
        });
        journal.wait("attach a").await;
        offer(&host, "b", 1);
        journal.wait("attach b").await;
        if unsubscribe {
            subscription.remove();
        }
        tokio::join!(ctx.dispose_async(None), linger().map(|()| journal.note("go")));
        assert_eq!(journal.take(), ["attach a", "attach b", "go", "detach a", "on_dispose"]);
    }
    Ok(())
}

#[tokio::test]
async fn s4_the_old_cleanup_begins_before_the_new_winner_is_attached() {
    let (host, journal) = host().await;
    offer(&host, "a", 0);
    host.when_service(Name, async move |winner: NameClient| {
        journal.note(format!("attach {}", winner.id()));
        Ok(async move {
            journal.block("go");
            journal.note(format!("detach {}", winner.id()));
        })
    });
    host.settle().await;
    offer(&host, "b", 1);
    linger().await;
    journal.note("go");
    host.settle().await;
    assert_eq!(journal.take(), ["attach a", "go", "detach a", "attach b"]);
    journal.note("go");
}

#[tokio::test]
async fn s4_a_callback_that_is_overtaken_still_has_its_cleanup_run() -> Result<()> {
    let (host, journal) = host().await;
    let (ctx, a) = (host.fork("ctx")?, offer(&host, "a", 0));
    ctx.when_service(Name, async move |winner: NameClient| {
        journal.note(format!("attach {}", winner.id()));
        journal.wait(&format!("go {}", winner.id())).await;
        Ok(async move { journal.note(format!("detach {}", winner.id())) })
    });
    journal.wait("attach a").await;
    offer(&host, "b", 0);
    a.remove();
    journal.note("go a");
    journal.wait("attach b").await;
    tokio::join!(ctx.dispose_async(None), linger().map(|()| journal.note("go b")));
    assert_eq!(journal.take(), ["attach a", "go a", "detach a", "attach b", "go b", "detach b"]);
    Ok(())
}

#[tokio::test]
async fn s4_failures_warn_and_the_subscription_goes_on() -> Result<()> {
    let (host, journal) = host().await;
    host.fork("follower")?.when_service(Name, async move |winner: NameClient| {
        match winner.id() {
            "a" => fail("attach error")?,
            "b" => explode("attach panic"),
            id => journal.note(id),
        }
        Ok(async move {
            if winner.id() == "c" { fail("detach error") } else { Ok(explode("detach panic")) }
        })
    });
    for (priority, id) in (0..).zip(["a", "b", "c", "d", "e"]) {
        offer(&host, id, priority);
        host.settle().await;
    }
    assert_eq!(journal.take(), ["c", "d", "e"]);
    for message in ["attach error", "attach panic", "detach error", "detach panic"] {
        assert_logged(&host, &["WARN", "follower", message]);
    }
    Ok(())
}
