//! A program that embeds the host: its own context, a linked plugin and a loaded one.
//!
//! ```sh
//! cargo build -p greeter
//! cargo run --example embed -- target/debug/libgreeter.so
//! ```

use aalis_host::{App, Library};
use aalis_sdk::prelude::*;
use aalis_sdk::serde_json::json;
use example_api::Greeter;

// Payloads may then cross to the library by pointer, and not as JSON.
aalis_sdk::share_heap!();

event!(Arrived: String = "door:arrived");

#[plugin(embedded, name = "doorman", requires(Greeter))]
async fn doorman(ctx: Context) -> Result<()> {
    let greeter = ctx.require(Greeter)?;
    ctx.on(Arrived, async move |name| Ok(println!("{}", greeter.greet(name.clone()).await?)));
    ctx.on_dispose("leave", async move || Ok(println!("{}", greeter.greet("all".into()).await?)));
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let library = std::env::args_os().nth(1).context("give the path of the greeter library")?;
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();

    let app = App::new();
    app.add(Library::open(library)?)?;
    app.add(plugin())?;
    app.start().await;
    app.root().emit(Arrived, &"Ada".into()).await;

    // This reloads the library. The doorman runs on, and its handle reaches the new copy.
    app.plugins().update_config("greeter".into(), json!({ "greeting": "Goodbye" })).await?;
    app.root().emit(Arrived, &"Grace".into()).await;

    // The doorman stops first, so its cleanup can still call the greeter.
    app.stop().await;
    Ok(())
}
