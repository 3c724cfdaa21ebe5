//! The clauses that cross a boundary, between real libraries.
//!
//! A stage has a `caller` and two callees, `a` and `b`, each a library of its own. The callees are
//! built against the caller's contract or an older one, which decides the route. Whoever receives a
//! payload reports how it came, and each test ends by checking that all came by the route meant.

/// Makes two tests of each function, one for each route.
macro_rules! on_both_routes {
    ($(async fn $name:ident($stage:ident $(, $limit:expr)?) $body:block)*) => {$(
        mod $name {
            use super::*;

            async fn run(route: Route) -> Result<()> {
                let $stage = &Stage::new(route, None$(.or(Some($limit)))?).await?;
                $body
                Ok($stage.assert_route())
            }

            #[tokio::test]
            async fn by_pointer() -> Result<()> {
                run(Route::Pointer).await
            }

            #[tokio::test]
            async fn by_json() -> Result<()> {
                run(Route::Json).await
            }
        }
    )*};
}

mod contributions;
mod disposal;
mod events;
mod hooks;
mod services;

use std::time::Duration;

use aalis_fixtures::contract::{Part, Peer, PeerClient, Route, Step, Witness};
use aalis_host::Library;
use aalis_sdk::prelude::*;
use aalis_testing::Harness;
use serde_json::{Value, json};

use crate::cast::{assert_fails, assert_logged, host_with};
use crate::journal::{Journal, in_time, linger, until};

/// An item timeout for work that never ends. Stopping a library's runtime gets it too.
const SECOND: Duration = Duration::from_secs(1);

struct Stage {
    host: Harness,
    journal: Journal,
    route: Route,
    routes: Journal,
    caller: PeerClient,
    a: PeerClient,
    b: PeerClient,
}

struct Notary {
    journal: Journal,
    routes: Journal,
}

impl Witness for Notary {
    async fn note(&self, line: String) -> Result<()> {
        Ok(self.journal.note(line))
    }

    async fn wait(&self, line: String) -> Result<()> {
        Ok(self.journal.wait(&line).await)
    }

    async fn saw(&self, route: Route) -> Result<()> {
        Ok(self.routes.note(format!("{route:?}")))
    }
}

fn library(fixture: &str) -> Library {
    Library::open(aalis_rig::fixture(fixture)).expect("a fixture is a plugin")
}

impl Stage {
    async fn new(route: Route, item_timeout: Option<Duration>) -> Result<Self> {
        let (journal, routes) = (Journal::new(), Journal::new());
        let (host, current) = (host_with(item_timeout).await, library("peer"));
        host.provide(Witness, Notary { journal, routes });
        host.add("peer:caller", current.clone(), ()).await?;
        let (name, callee) = match route {
            Route::Pointer => ("peer", current),
            Route::Json => ("older-peer", library("older_peer")),
        };
        host.add(&format!("{name}:a"), callee.clone(), ()).await?;
        host.add(&format!("{name}:b"), callee, ()).await?;
        let [caller, a, b] = host.get_all_services(Peer)[..] else { bail!("a peer is missing") };
        Ok(Self { host, journal, route, routes, caller, a, b })
    }

    fn assert_route(&self) {
        let mut routes = self.routes.take();
        routes.dedup();
        assert_eq!(routes, [format!("{:?}", self.route)]);
    }

    async fn add(&self, peer: PeerClient, name: &str, part: Part) -> Result<()> {
        peer.add(name.into(), part).await?;
        Ok(self.host.settle().await)
    }

    async fn unload(&self, peer: PeerClient) -> Result<()> {
        in_time(self.host.app().plugins().unload(peer.id().into())).await
    }

    /// Has the caller ask the winner of this moment.
    async fn ask(&self, text: &str) -> Result<String> {
        self.caller.hold().await?;
        self.caller.ask(text.into()).await
    }

    /// Has the caller run the hook. Returns whether it reached the end, and the text.
    async fn edit(&self, text: &str) -> Result<(bool, String)> {
        let (reached, note) = self.caller.run_hook(json!({ "text": text })).await?;
        Ok((reached, note["text"].as_str().unwrap_or_default().into()))
    }

    /// Waits until the peer's library, which has been unloaded, is closed.
    async fn closed(&self) {
        until("no resident library", || self.host.app().status().resident.is_empty()).await;
    }
}

fn desk(priority: i32, script: &[Step]) -> Part {
    Part::Desk { priority, entry_id: String::new(), script: script.into() }
}

fn wait(line: &str) -> Step {
    Step::Wait(line.into())
}
