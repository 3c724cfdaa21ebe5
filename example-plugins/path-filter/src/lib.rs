//! Refuses requests for some paths.

use aalis_sdk::prelude::*;
use example_api::{FrontPage, HttpRequest, Line};

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// Paths that start with one of these are refused.
    deny: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self { deny: vec!["/admin".into()] }
    }
}

#[plugin]
async fn apply(ctx: Context, Config { deny }: Config) -> Result<()> {
    let notice = format!("Closed: {}", deny.join(" "));
    ctx.contribute(
        FrontPage,
        "closed",
        Line { text: ctx.callback(async move |()| Ok(notice.clone())) },
    )?;

    ctx.middleware(HttpRequest, async move |exchange, next| {
        if deny.iter().any(|prefix| exchange.path.starts_with(prefix)) {
            (exchange.status, exchange.body) = (403, "Forbidden.\n".into());
            return Ok(());
        }
        next.run(exchange).await
    });
    Ok(())
}

#[cfg(test)]
#[tokio::test]
async fn stops_only_denied_paths() -> Result<()> {
    let host = aalis_testing::Harness::start(plugin()).await?;
    let request = |path: &str| example_api::Exchange { path: path.into(), ..Default::default() };
    assert!(host.pass(HttpRequest, request("/admin/users")).await?.is_none());
    assert!(host.pass(HttpRequest, request("/greet/Ada")).await?.is_some());
    Ok(())
}
