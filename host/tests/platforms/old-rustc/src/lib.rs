//! Stands between the example plugins: `http-endpoint` calls it, and it calls `greeter`.

use std::cell::RefCell;
use std::time::Duration;

use aalis_sdk::prelude::*;
use example_api::{Exchange, FrontPage, Greeter, HttpAnswered, HttpRequest, Line};

/// Tells one build from the next.
const EDITION: &str = env!("ELDER_EDITION");

thread_local!(static LAST_NAME: RefCell<String> = RefCell::default());

struct Relay(Context);

impl Greeter for Relay {
    async fn greet(&self, name: String) -> Result<String> {
        // Either would keep a library mapped, or crash the host later, but for the SDK's hooks.
        LAST_NAME.set(name.clone());
        debug!(thread = ?std::thread::current().id());

        tokio::spawn(tokio::time::sleep(Duration::from_millis(1))).await?;
        let greeters = self.0.get_all_services(Greeter);
        let other = greeters.get(1).context("there is no other greeter")?;
        Ok(format!("{EDITION} elder: {}", other.greet(name).await?))
    }
}

#[plugin(provides(Greeter))]
async fn apply(ctx: Context) -> Result<()> {
    let first = aalis_sdk::ProviderOptions { priority: 1, ..Default::default() };
    ctx.provide_with(Greeter, Relay(ctx.clone()), first);

    let text = ctx.callback(async |()| Ok(format!("A line from the {EDITION} elder")));
    ctx.contribute(FrontPage, "line", Line { text })?;
    ctx.on(HttpAnswered, async |exchange| info!("heard of {}", exchange.path));

    let inner = ctx.clone();
    ctx.middleware(HttpRequest, async move |exchange, next| {
        match exchange.path.as_str() {
            "/panic" => panic!("as asked"),
            "/reverse" => exchange.body = use_the_others(&inner).await?,
            _ => {
                next.run(exchange).await?;
                exchange.body += "(passed the elder)";
            }
        }
        Ok(())
    });
    Ok(())
}

/// Runs the hook, emits the event and collects the point from this side.
async fn use_the_others(ctx: &Context) -> Result<String> {
    let mut exchange = Exchange { path: "/admin".into(), ..Exchange::default() };
    ctx.run_hook(HttpRequest, &mut exchange).await?;
    let before = counts(ctx).await?;
    ctx.emit(HttpAnswered, &exchange).await;
    Ok(format!("{}; {before}; {}", exchange.status, counts(ctx).await?))
}

async fn counts(ctx: &Context) -> Result<String> {
    let lines = ctx.collect(FrontPage).await;
    let line = lines.iter().find(|line| line.key == "hit-counter/counts");
    line.context("hit-counter has no line")?.spec.text.call(()).await
}
