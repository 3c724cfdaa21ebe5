//! The plugin manager, with statically linked plugins.

use std::time::Instant;

use aalis_host::App;
use aalis_sdk::management::State;
use aalis_sdk::prelude::*;
use bench_api::{Adder, Inbound, Sum};

use crate::report::{AALIS, ROUNDS, Report};

pub async fn run(report: &mut Report) -> Result<()> {
    let app = App::new();
    app.start().await;
    let plugin = Plugin::new("listeners", async |ctx| {
        for _ in 0..10 {
            ctx.on(Inbound, async |message| message.read());
        }
    });
    let lifecycle = async || {
        app.add(plugin.clone()).unwrap();
        app.idle().await.unwrap();
        app.plugins().unload("listeners".into()).await.unwrap();
    };
    report.time(AALIS, "lifecycle", 2_000, lifecycle).await;
    app.stop().await;

    for length in [1_000, 10_000] {
        let plugins = chain(length);
        let mut rounds = Vec::new();
        while rounds.len() < ROUNDS {
            let (app, began) = (App::new(), Instant::now());
            plugins.iter().rev().try_for_each(|plugin| app.add(plugin.clone()))?;
            app.idle().await?;
            rounds.push(began.elapsed());
            ensure!(app.status().plugins.iter().all(|plugin| plugin.state == State::Active));
            app.stop().await;
        }
        report.add(AALIS, &format!("chain{length}"), 1, rounds);
    }
    Ok(())
}

/// Plugins that each require the service of the one before.
fn chain(length: usize) -> Vec<Plugin> {
    let services: Vec<_> =
        (0..length).map(|link| Adder.named(format!("link{link}").leak())).collect();
    let plugin = |(link, &service): (usize, &aalis_sdk::Service<_>)| {
        let plugin = Plugin::new(service.name(), async move |ctx| _ = ctx.provide(service, Sum(0)));
        let before = link.checked_sub(1).map(|before| services[before]);
        before.into_iter().fold(plugin.provides(service), Plugin::requires)
    };
    services.iter().enumerate().map(plugin).collect()
}
