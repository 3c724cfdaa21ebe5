//! The same workloads on cordis-rs, whose plugins are all linked into this program.

use std::convert::Infallible;
use std::hint::black_box;
use std::sync::Arc;

use bench_api::Message;
use cordis::event::{self, ListenerRegistrationError};
use cordis::{BoxError, Context, PreparedPlugin, Routing};

use crate::report::Report;

const PEER: &str = "cordis-rs";

macro_rules! event {
    ($name:ident: $arguments:ty => $output:ty) => {
        struct $name;

        impl cordis::Event for $name {
            const NAME: &'static str = stringify!($name);
            type Args = $arguments;
            type Output = $output;
        }
    };
}

// Each listener gets a clone of the arguments, and an `Arc` is the cheapest thing to clone.
event!(Inbound: Arc<Message> => ());
event!(Phase: u64 => u64);

struct Sum;

impl cordis::Service for Sum {
    const NAME: &'static str = "sum";
}

impl Sum {
    async fn add(&self, a: u64, b: u64) -> u64 {
        black_box(a) + b
    }
}

struct Listening {
    listeners: usize,
}

impl cordis::Plugin for Listening {
    type Config = ();
    type Input = ();
    type PrepareError = Infallible;
    type ApplyError = ListenerRegistrationError;

    fn prepare(&self, _config: ()) -> Result<(), Infallible> {
        Ok(())
    }

    async fn apply(&self, ctx: Context, _input: &()) -> Result<(), ListenerRegistrationError> {
        let listener =
            |_, message: Arc<Message>| async move { Ok::<_, Infallible>(message.read()) };
        (0..self.listeners)
            .try_for_each(|_| ctx.on::<Inbound, _>(event::observer(listener)).map(drop))
    }
}

fn listening(listeners: usize) -> PreparedPlugin {
    PreparedPlugin::from_input(Listening { listeners }, ())
}

pub async fn run(report: &mut Report) -> Result<(), BoxError> {
    let (ctx, message) = (Context::new(), Arc::new(Message::with_text_of(100)));
    let mut plugins = Vec::new();
    for (workload, count) in [("emit1", 1), ("emit10", 10)] {
        while plugins.len() < count {
            plugins.push(ctx.spawn(listening(1)).await?);
        }
        let emit = async || ctx.emit::<Inbound>(Routing::Unscoped, message.clone()).await.unwrap();
        report.time(PEER, workload, 50_000, emit).await;
    }

    let ctx = Context::new();
    let layer = |_, hops: u64, next: event::Next<Phase>| async move { next.call(hops + 1).await };
    (0..5).try_for_each(|_| ctx.on::<Phase, _>(event::around(layer)).map(drop))?;
    let action = |hops| async move { Ok::<_, Infallible>(hops) };
    let hook = async || {
        let hops = ctx.waterfall::<Phase, _, _, _>(Routing::Unscoped, 0, action);
        assert_eq!(hops.await.unwrap(), 5);
    };
    report.time(PEER, "hook5", 50_000, hook).await;

    let _provided = ctx.provide(Arc::new(Sum))?;
    let call = async || assert_eq!(ctx.try_service::<Sum>().unwrap().add(1, 2).await, 3);
    report.time(PEER, "call", 500_000, call).await;

    let lifecycle = async || ctx.spawn(listening(10)).await.unwrap().dispose().await.unwrap();
    report.time(PEER, "lifecycle", 2_000, lifecycle).await;
    Ok(())
}
