use aalis_sdk::prelude::*;

#[plugin]
async fn apply(ctx: Context) -> Result<()> {
    ctx.on(AppReady, async |_| info!("Hello!"));
    Ok(())
}
