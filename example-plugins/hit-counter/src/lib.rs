//! Counts requests, and keeps the count through its own reloads.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use aalis_sdk::prelude::*;
use example_api::{FrontPage, HttpAnswered, HttpRequest, Line};

#[derive(Default)]
struct Counts {
    /// Of the requests that reached this plugin's middleware.
    let_in: AtomicU64,
    answered: AtomicU64,
}

#[plugin]
async fn apply(ctx: Context) -> Result<()> {
    let (let_in, answered): (u64, u64) = ctx.inherited()?.unwrap_or_default();
    let shared = Arc::new(Counts { let_in: let_in.into(), answered: answered.into() });

    let counts = shared.clone();
    ctx.middleware(HttpRequest, async move |exchange, next| {
        counts.let_in.fetch_add(1, Relaxed);
        next.run(exchange).await
    });

    let counts = shared.clone();
    ctx.on(HttpAnswered, async move |exchange| {
        counts.answered.fetch_add(1, Relaxed);
        debug!(exchange.path, exchange.status, "answered");
    });

    let counts = shared.clone();
    let text = ctx.callback(async move |()| {
        let (let_in, answered) = counts.read();
        Ok(format!("Requests: {let_in} let in, {answered} answered"))
    });
    ctx.contribute(FrontPage, "counts", Line { text })?;

    let leaving = ctx.clone();
    ctx.on_dispose("hand over the counts", async move || leaving.hand_over(&shared.read()));
    Ok(())
}

impl Counts {
    fn read(&self) -> (u64, u64) {
        (self.let_in.load(Relaxed), self.answered.load(Relaxed))
    }
}

#[cfg(test)]
#[tokio::test]
async fn keeps_its_count_through_a_reload() -> Result<()> {
    let host = aalis_testing::Harness::start(plugin()).await?;
    host.emit(HttpAnswered, &Default::default()).await;
    host.app().plugins().bounce("hit-counter".into()).await?;
    let text = host.collect(FrontPage).await[0].spec.text.call(()).await?;
    assert_eq!(text, "Requests: 0 let in, 1 answered");
    Ok(())
}
