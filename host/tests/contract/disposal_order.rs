use aalis_sdk::prelude::*;
use aalis_testing::Harness;

use crate::cast::*;
use crate::journal::Journal;

#[service("ledger", version = "1.0.0")]
trait Ledger {
    async fn unregister_by_plugin(&self, id: String) -> Result<()>;
}

struct Sweeper(Journal, &'static str);

impl Ledger for Sweeper {
    async fn unregister_by_plugin(&self, id: String) -> Result<()> {
        self.0.note(format!("{} sweeps {id}", self.1));
        if self.1 == "slow" {
            self.0.wait("go").await;
        }
        Ok(())
    }
}

/// A context with one of everything that D1 orders, and the order.
async fn full_context(host: &Harness, journal: Journal) -> Result<(Context, [&'static str; 7])> {
    let (ctx, root) = (host.fork("ctx")?, Context::clone(host));
    host.provide(Ledger, Sweeper(journal, "winner"));
    host.provide(Ledger, Sweeper(journal, "loser"));
    register_all(&ctx, journal, "a");
    journal.on_dispose(&ctx, "older cleanup");
    for name in ["older watcher", "newer watcher"] {
        let root = root.clone();
        ctx.when_service(Ledger, async move |_| {
            let root = root.clone();
            Ok(async move {
                assert_reaches(&root, Journal::new(), &[]).await;
                journal.note(name);
            })
        });
    }
    journal.on_dispose(&ctx, "newer cleanup");
    // With its parent's id it is not swept, which keeps the expected order short.
    ctx.fork("ctx")?.on_dispose("child", async move || {
        assert!(root.get_service(Name).is_some(), "the parent is withdrawn after its children");
        journal.note("child");
    });
    host.settle().await;
    let order = [
        "child",
        "newer watcher",
        "older watcher",
        "newer cleanup",
        "older cleanup",
        "winner sweeps ctx",
        "loser sweeps ctx",
    ];
    Ok((ctx, order))
}

#[tokio::test]
async fn d1_the_order_of_a_disposal() -> Result<()> {
    let (host, journal) = host().await;
    let (ctx, order) = full_context(&host, journal).await?;
    ctx.dispose_async(None).await;
    assert_eq!(journal.take(), order);
    Ok(())
}

#[tokio::test]
async fn d1_the_sweep_is_skipped_while_another_context_has_the_id() -> Result<()> {
    let (host, journal) = host().await;
    host.provide(Ledger, Sweeper(journal, "ledger"));
    let (first, second) = (host.fork("twin")?, host.fork("twin")?);
    first.dispose_async(None).await;
    assert_eq!(journal.take(), [""; 0]);
    second.dispose_async(None).await;
    assert_eq!(journal.take(), ["ledger sweeps twin"]);
    Ok(())
}

#[tokio::test]
async fn d1_the_sweep_ends_when_a_new_context_takes_the_id() -> Result<()> {
    let (host, journal) = host().await;
    host.provide(Ledger, Sweeper(journal, "slow"));
    host.provide(Ledger, Sweeper(journal, "slow"));
    let old = host.fork("twin")?;
    let (_, successor) = tokio::join!(old.dispose_async(None), async {
        journal.wait("slow sweeps twin").await;
        let successor = host.fork("twin");
        journal.note("go");
        successor
    });
    assert!(!successor?.is_disposed());
    assert!(!journal.take()[1..].contains(&"slow sweeps twin".into()));
    Ok(journal.note("go"))
}

#[tokio::test]
async fn d5_dispose_keeps_the_order_and_is_done_when_it_returns() -> Result<()> {
    let (host, journal) = host().await;
    let (ctx, order) = full_context(&host, journal).await?;
    ctx.dispose();
    assert_eq!(journal.take(), order);
    Ok(())
}
