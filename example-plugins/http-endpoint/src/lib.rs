//! A small HTTP server, in plain axum, that runs each request through the hook `http:request`.

use std::net::{Ipv4Addr, SocketAddr};

use aalis_sdk::prelude::*;
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use example_api::{Exchange, FrontPage, Greeter, HttpAnswered, HttpRequest};
use tokio::net::TcpListener;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// 0 takes any free port.
    port: u16,
}

impl Default for Config {
    fn default() -> Self {
        Self { port: 8787 }
    }
}

#[plugin(requires(Greeter))]
async fn apply(ctx: Context, config: Config) -> Result<()> {
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, config.port));
    let listener = TcpListener::bind(address).await;
    let listener =
        listener.with_context(|| format!("cannot listen on {address}; set another `port`"))?;
    info!("listening on http://{}", listener.local_addr()?);

    let (router, closing) = (Router::new().fallback(serve).with_state(ctx.clone()), ctx.clone());
    let server = axum::serve(listener, router)
        .with_graceful_shutdown(async move { closing.disposing().await });
    let server = ctx.spawn(async { Ok(server.await?) });
    ctx.on_dispose("finish open requests", || server);
    Ok(())
}

async fn serve(State(ctx): State<Context>, uri: Uri) -> (StatusCode, String) {
    let mut exchange = Exchange { path: uri.path().into(), status: 200, body: String::new() };
    let route = async |exchange: &mut Exchange| route(&ctx, exchange).await;
    if let Err(error) = ctx.run_hook_with(HttpRequest, &mut exchange, route).await {
        error!(path = exchange.path, "{error:#}");
        (exchange.status, exchange.body) = (500, "Something went wrong.\n".into());
    }
    ctx.emit(HttpAnswered, &exchange).await;
    (exchange.status.try_into().unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), exchange.body)
}

async fn route(ctx: &Context, exchange: &mut Exchange) -> Result<()> {
    if let Some(name) = exchange.path.strip_prefix("/greet/") {
        let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy();
        exchange.body = ctx.require(Greeter)?.greet(name.into()).await? + "\n";
    } else if exchange.path == "/" {
        exchange.body = "Try /greet/Ada\n".into();
        for line in ctx.collect(FrontPage).await {
            match line.spec.text.call(()).await {
                Ok(text) => exchange.body += &(text + "\n"),
                Err(error) => warn!("the line {} is left out: {error:#}", line.key),
            }
        }
    } else {
        (exchange.status, exchange.body) = (404, "Not found.\n".into());
    }
    Ok(())
}
