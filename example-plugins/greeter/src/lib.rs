//! Provides the service `greeter`.

use aalis_sdk::prelude::*;
use example_api::Greeter;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    greeting: String,
}

impl Default for Config {
    fn default() -> Self {
        Self { greeting: "Hello".into() }
    }
}

struct Polite(Config);

impl Greeter for Polite {
    async fn greet(&self, name: String) -> Result<String> {
        Ok(format!("{}, {name}!", self.0.greeting))
    }
}

#[plugin(provides(Greeter), reusable)]
async fn apply(ctx: Context, config: Config) -> Result<()> {
    ctx.provide(Greeter, Polite(config));
    Ok(())
}

#[cfg(test)]
#[tokio::test]
async fn greets_by_name() -> Result<()> {
    let host = aalis_testing::Harness::start(plugin()).await?;
    assert_eq!(host.require(Greeter)?.greet("Ada".into()).await?, "Hello, Ada!");
    Ok(())
}
