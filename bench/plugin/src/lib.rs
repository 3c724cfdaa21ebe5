//! Takes part in every workload. Each instance is a library of its own, since each has its own copy.

use std::time::UNIX_EPOCH;

use aalis_sdk::prelude::*;
use bench_api::{Adder, Inbound, InboundAsJson, Phase, Sum};

#[plugin(name = "bench", reusable, provides(Adder))]
async fn apply(ctx: Context) -> Result<()> {
    ctx.on(Inbound, async |message| message.read());
    ctx.on(InboundAsJson, async |message| message.0.read());
    ctx.middleware(Phase, async |hops, next| {
        *hops += 1;
        next.run(hops).await
    });
    ctx.provide(Adder, Sum(UNIX_EPOCH.elapsed()?.as_nanos()));
    Ok(())
}
