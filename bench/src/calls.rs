//! Events, hooks and calls, with each plugin in its own loaded library.

use std::hint::black_box;

use aalis_host::{App, Library};
use aalis_sdk::management::State;
use aalis_sdk::prelude::*;
use bench_api::{Adder, Encoded, Inbound, InboundAsJson, Message, Phase};

use crate::report::{AALIS, Report};

async fn app_of(library: &Library, instances: usize) -> Result<App> {
    let app = App::new();
    for number in 0..instances {
        app.register(&format!("bench:{number}"), library.clone(), ())?;
    }
    app.start().await;
    let status = app.status();
    ensure!(status.plugins.iter().all(|plugin| plugin.state == State::Active), "{status:?}");
    Ok(app)
}

pub async fn run(report: &mut Report, library: &Library) -> Result<()> {
    let (small, large) = (Message::with_text_of(100), Message::with_text_of(1_000_000));

    let app = app_of(library, 1).await?;
    let ctx = app.root();
    report.time(AALIS, "emit1", 500_000, async || ctx.emit(Inbound, &small).await).await;
    let call = async || assert_eq!(ctx.get_service(Adder).unwrap().add(1, 2).await.unwrap(), 3);
    report.time(AALIS, "call", 500_000, call).await;
    app.stop().await;

    let app = app_of(library, 10).await?;
    let ctx = app.root();
    report.time(AALIS, "emit10", 200_000, async || ctx.emit(Inbound, &small).await).await;
    report.time(AALIS, "emit10_1mb", 200_000, async || ctx.emit(Inbound, &large).await).await;
    let encoded = Encoded(small);
    report
        .time(AALIS, "emit10_json", 20_000, async || ctx.emit(InboundAsJson, &encoded).await)
        .await;
    let bare_json = async || {
        let json = serde_json::to_string(black_box(&encoded)).unwrap();
        (0..10).for_each(|_| serde_json::from_str::<Encoded>(black_box(&json)).unwrap().0.read());
    };
    report.time("serde_json", "emit10_json", 20_000, bare_json).await;
    app.stop().await;

    let app = app_of(library, 5).await?;
    let ctx = app.root();
    let hook = async || {
        let mut hops = 0;
        let reached_end =
            ctx.run_hook_with(Phase, &mut hops, async |hops| _ = black_box(hops)).await;
        assert!(reached_end.unwrap() && hops == 5);
    };
    report.time(AALIS, "hook5", 200_000, hook).await;
    app.stop().await;
    Ok(())
}
