//! The clauses under calls from several threads at once.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, JoinHandle};

use aalis_sdk::prelude::*;
use futures_util::future::OptionFuture;
use parking_lot::Mutex;

use crate::cast::*;
use crate::journal::{in_time, until};

const THREADS: usize = 3;
const ROUNDS: usize = 100;

/// Threads that each do one thing over and over.
pub struct Crowd {
    rounds: Arc<AtomicUsize>,
    stop: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl Crowd {
    pub fn new(round: impl AsyncFn() + Send + Clone + 'static) -> Self {
        let (rounds, stop) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
        let spawn = |_| {
            let (round, rounds, stop) = (round.clone(), rounds.clone(), stop.clone());
            let runtime = tokio::runtime::Handle::current();
            thread::spawn(move || {
                while !stop.load(SeqCst) {
                    runtime.block_on(round());
                    rounds.fetch_add(1, SeqCst);
                    thread::yield_now();
                }
            })
        };
        let threads = (0..THREADS).map(spawn).collect();
        Self { rounds, stop, threads }
    }

    /// Waits until a whole round has begun and ended, or a thread has failed.
    pub async fn advance(&self) {
        let goal = self.rounds.load(SeqCst) + THREADS + 1;
        let failed = || self.threads.iter().any(JoinHandle::is_finished);
        until("the threads' progress", || self.rounds.load(SeqCst) >= goal || failed()).await;
    }

    pub fn stop(mut self) {
        self.stop.store(true, SeqCst);
        self.threads.drain(..).for_each(|thread| thread.join().expect("a thread's check failed"));
    }
}

impl Drop for Crowd {
    fn drop(&mut self) {
        self.stop.store(true, SeqCst);
    }
}

#[tokio::test]
async fn c6_what_races_a_disposal_is_refused_or_undone() -> Result<()> {
    let (host, journal) = host().await;
    let current = Arc::new(Mutex::new(host.fork("ctx")?));
    let (added, run) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let shared = (current.clone(), added.clone(), run.clone());
    let crowd = Crowd::new(async move || {
        let (ctx, run) = (shared.0.lock().clone(), shared.2.clone());
        let ctx = ctx.fork("child").unwrap_or(ctx);
        register_all(&ctx, journal, "a");
        shared.1.fetch_add(1, SeqCst);
        ctx.on_dispose("count", async move || _ = run.fetch_add(1, SeqCst));
        // Or the crowd could add faster than one thread disposes.
        ctx.disposing().await;
    });
    for _ in 0..ROUNDS {
        let seen = added.load(SeqCst);
        let ctx = std::mem::replace(&mut *current.lock(), host.fork("ctx")?);
        in_time(ctx.dispose_async(None)).await;
        until("a registration", || added.load(SeqCst) > seen).await;
    }
    let last = current.lock().clone();
    in_time(last.dispose_async(None)).await;
    crowd.stop();
    assert_eq!(run.load(SeqCst), added.load(SeqCst));
    assert_reaches(&host, journal, &[]).await;
    Ok(())
}

#[tokio::test]
async fn d3_no_call_is_inside_a_context_once_its_cleanups_begin() -> Result<()> {
    /// Notes a call that is inside at any time after the cleanup has begun.
    #[derive(Clone)]
    struct Room(Arc<AtomicBool>, crate::journal::Journal);
    impl Name for Room {
        async fn name(&self) -> Result<String> {
            tokio::task::yield_now().await;
            thread::yield_now();
            if self.0.load(SeqCst) {
                self.1.note("a call outlasted the drain");
            }
            Ok(String::new())
        }
    }

    let (host, journal) = host().await;
    let root = Context::clone(&host);
    let crowd = Crowd::new(async move || {
        root.emit(Ping, &String::new()).await;
        root.run_hook(Pass, &mut String::new()).await.unwrap();
        if let Some(Err(error)) = OptionFuture::from(root.get_service(Name).map(ask)).await {
            assert!(error.to_string().contains("gone"), "{error}");
        }
    });
    for _ in 0..ROUNDS {
        let (ctx, room) = (host.fork("ctx")?, Room(Arc::default(), journal));
        let [a, b, c] = [(); 3].map(|()| room.clone());
        ctx.on(Ping, async move |_| a.name().await.map(drop));
        ctx.middleware(Pass, async move |_, _| b.name().await.map(drop));
        ctx.provide(Name, c);
        ctx.on_dispose("close", async move || room.0.store(true, SeqCst));
        crowd.advance().await;
        in_time(ctx.dispose_async(None)).await;
    }
    crowd.stop();
    Ok(assert_eq!(journal.take(), [""; 0]))
}

async fn ask(provider: NameClient) -> Result<String> {
    provider.name().await
}

#[tokio::test]
async fn d6_disposals_from_several_threads_run_each_cleanup_once() -> Result<()> {
    let (host, journal) = host().await;
    let current = Arc::new(Mutex::new(host.fork("first")?));
    let shared = current.clone();
    let crowd = Crowd::new(async move || {
        let ctx = shared.lock().clone();
        ctx.dispose_async(None).await;
    });
    for _ in 0..ROUNDS {
        let ctx = host.fork("ctx")?;
        journal.on_dispose(&ctx.fork("child")?, "child");
        journal.on_dispose(&ctx, "parent");
        *current.lock() = ctx.clone();
        thread::yield_now();
        ctx.dispose();
        in_time(ctx.dispose_async(None)).await;
        assert_eq!(journal.take(), ["child", "parent"]);
    }
    Ok(crowd.stop())
}

#[tokio::test]
async fn h4_middleware_that_stays_runs_once_and_in_order_while_others_come_and_go() {
    let (host, _) = host().await;
    let layer = |mark: &'static str| {
        host.middleware(Pass, async move |text, next| {
            text.push_str(mark);
            thread::yield_now();
            next.run(text).await
        })
    };
    let mut passing = Vec::new();
    for mark in ["a", "b", "c"] {
        passing.extend((0..10).map(|_| layer("")));
        layer(mark);
    }
    let root = Context::clone(&host);
    let crowd = Crowd::new(async move || {
        let mut text = String::new();
        assert!(root.run_hook(Pass, &mut text).await.unwrap());
        assert_eq!(text, "abc");
    });
    for registration in passing {
        let added = layer("");
        crowd.advance().await;
        registration.remove();
        added.remove();
    }
    crowd.stop();
}

#[tokio::test]
async fn s4_the_attachment_ends_on_the_winner_however_the_changes_race() -> Result<()> {
    let (host, _) = host().await;
    host.fork("steady")?.provide(Name, Named("steady"));
    let attached = Arc::new(Mutex::new(Vec::new()));
    let (root, list) = (Context::clone(&host), attached.clone());
    host.when_service(Name, async move |winner: NameClient| {
        let list = list.clone();
        list.lock().push(winner.id().to_owned());
        Ok(async move { list.lock().clear() })
    });
    let list = attached.clone();
    let crowd = Crowd::new(async move || {
        let options = ProviderOptions { priority: 1, ..ProviderOptions::default() };
        let rival = root.provide_with(Name, Named("rival"), options);
        thread::yield_now();
        assert_eq!(root.get_service(Name).unwrap().id(), "root");
        rival.remove();
        assert!(root.get_service(Name).is_some() && list.lock().len() <= 1);
    });
    for _ in 0..ROUNDS {
        crowd.advance().await;
    }
    crowd.stop();
    host.settle().await;
    Ok(assert_eq!(*attached.lock(), ["steady"]))
}

#[tokio::test]
async fn n2_a_key_that_is_being_replaced_is_collected_exactly_once() -> Result<()> {
    let (host, _) = host().await;
    for id in ["a", "b", "c"] {
        host.contribute(Shelf, id, String::new())?;
    }
    let root = Context::clone(&host);
    let crowd = Crowd::new(async move || {
        root.contribute(Shelf, "b", String::new()).unwrap();
        let pieces = root.collect(Shelf).await;
        assert_eq!(
            pieces.iter().map(|p| &p.key).collect::<Vec<_>>(),
            ["root/a", "root/b", "root/c"]
        );
    });
    for _ in 0..ROUNDS {
        crowd.advance().await;
    }
    Ok(crowd.stop())
}
