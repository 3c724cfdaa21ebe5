//! Runaway nesting fails with an error, and never overflows a thread's stack.

use aalis_sdk::prelude::*;
use aalis_testing::Harness;

hook!(Depth: u32 = "depth");

#[service("abyss")]
trait Abyss {
    async fn descend(&self, pause: bool) -> Result<()>;
}

struct Bottomless(Context);

impl Abyss for Bottomless {
    async fn descend(&self, pause: bool) -> Result<()> {
        if pause {
            tokio::task::yield_now().await;
        }
        self.0.require(Abyss)?.descend(pause).await
    }
}

#[tokio::test]
async fn a_service_that_calls_itself_without_end_gets_an_error() -> Result<()> {
    let host = Harness::new().await;
    host.provide(Abyss, Bottomless(Context::clone(&host)));
    for pause in [false, true] {
        let error = host.require(Abyss)?.descend(pause).await.unwrap_err();
        assert!(error.to_string().contains("nested too deep"), "{error}");
    }
    Ok(())
}

#[tokio::test]
async fn a_long_chain_of_middleware_runs_and_one_past_the_limit_fails() -> Result<()> {
    let host = Harness::new().await;
    let add_layers = |count| {
        for _ in 0..count {
            host.middleware(Depth, async |depth, next| {
                *depth += 1;
                next.run(depth).await
            });
        }
    };
    add_layers(64);
    assert_eq!(host.pass(Depth, 0).await?, Some(64));
    add_layers(200);
    let error = host.pass(Depth, 0).await.unwrap_err();
    assert!(error.to_string().contains("nested too deep"), "{error}");
    Ok(())
}
