//! The declarations and small providers that the in-process tests share.

use std::time::Duration;

use aalis_host::Options;
use aalis_sdk::Registration;
use aalis_sdk::prelude::*;
use aalis_testing::Harness;
use futures_util::{StreamExt, stream};

use crate::journal::Journal;

event!(pub Ping: String = "test:ping");
hook!(pub Pass: String = "test:pass");
point!(pub Shelf: String = "test:shelf");

/// An item timeout for work that never ends.
pub const SHORT: Duration = Duration::from_millis(50);
pub const NO_LIMIT: Option<Duration> = Some(Duration::ZERO);

#[service("name", version = "1.0.0")]
pub trait Name {
    async fn name(&self) -> Result<String>;
}

pub struct Named(pub &'static str);

impl Name for Named {
    async fn name(&self) -> Result<String> {
        Ok(self.0.into())
    }
}

/// Provides `Name` from a new fork with this id.
pub fn offer(ctx: &Context, id: &'static str, priority: i32) -> Registration {
    let options = ProviderOptions { priority, ..ProviderOptions::default() };
    ctx.fork(id).unwrap().provide_with(Name, Named(id), options)
}

#[service("work", version = "1.0.0")]
pub trait Work {
    /// Notes `working`, waits for `go`, and notes `worked`.
    async fn work(&self) -> Result<()>;
    /// Works, and then opens an endless stream.
    async fn count(&self) -> Result<Stream<u32>>;
    /// A stream that notes `reading`, and never has an item.
    async fn silence(&self) -> Result<Stream<u32>>;
}

pub struct Worker(pub Context, pub Journal);

impl Work for Worker {
    async fn work(&self) -> Result<()> {
        self.1.note("working");
        self.1.wait("go").await;
        Ok(self.1.note("worked"))
    }

    async fn count(&self) -> Result<Stream<u32>> {
        self.work().await?;
        Ok(self.0.stream(stream::iter(0..).map(Ok)))
    }

    async fn silence(&self) -> Result<Stream<u32>> {
        let journal = self.1;
        Ok(self.0.stream(stream::once(async move {
            journal.note("reading");
            std::future::pending().await
        })))
    }
}

/// An app whose item timeout is `limit`.
pub async fn host_with(limit: Option<Duration>) -> Harness {
    Harness::with_options(Options { dispose_timeout: limit, ..Options::default() }).await
}

/// An app that gives up on nothing, however slow the machine is.
pub async fn host() -> (Harness, Journal) {
    (host_with(None).await, Journal::new())
}

/// Registers one of each of the four kinds, all of which answer with `name`.
pub fn register_all(ctx: &Context, journal: Journal, name: &'static str) -> [Registration; 4] {
    [
        ctx.on(Ping, async move |_| journal.note(format!("listener {name}"))),
        ctx.middleware(Pass, async move |text, next| {
            journal.note(format!("middleware {name}"));
            next.run(text).await
        }),
        ctx.provide(Name, Named(name)),
        ctx.contribute(Shelf, name, name.into()).unwrap(),
    ]
}

/// Asserts that exactly these callers of [`register_all`] are reached, by all four kinds.
pub async fn assert_reaches(ctx: &Context, journal: Journal, names: &[&str]) {
    ctx.emit(Ping, &String::new()).await;
    ctx.run_hook(Pass, &mut String::new()).await.unwrap();
    for provider in ctx.get_all_services(Name) {
        journal.note(format!("service {}", provider.name().await.unwrap()));
    }
    for piece in ctx.collect(Shelf).await {
        journal.note(format!("contribution {}", piece.spec));
    }
    let kinds = ["listener", "middleware", "service", "contribution"].iter();
    let expected = kinds.flat_map(|kind| names.iter().map(move |name| format!("{kind} {name}")));
    assert_eq!(journal.take(), expected.collect::<Vec<_>>());
}

/// Asserts that one line of the log has all of `parts`.
#[track_caller]
pub fn assert_logged(host: &Harness, parts: &[&str]) {
    assert!(is_logged(host, parts), "no line of the log has {parts:?}");
}

pub fn is_logged(host: &Harness, parts: &[&str]) -> bool {
    host.logs().lines().any(|line| parts.iter().all(|part| line.contains(part)))
}

/// Asserts that `result` is an error that says all of `parts`.
#[track_caller]
pub fn assert_fails<T>(result: Result<T>, parts: &[&str]) {
    let message = format!("{:#}", result.err().expect("it should have failed"));
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks {parts:?}");
}

/// A handler's body that fails.
pub fn fail(message: &str) -> Result<()> {
    bail!("{message}")
}

/// A handler's body that panics.
pub fn explode(message: &str) {
    panic!("{message}");
}
