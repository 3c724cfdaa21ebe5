//! Threads that use the plugin all the time, and check every answer.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use aalis_fixtures::subject::{Ping, Pong, Subject, SubjectClient, Trail};
use aalis_sdk::prelude::*;
use aalis_sdk::{Fault, FaultKind, Registration};

const CALLERS: usize = 4;
/// Each thread makes this many rounds and exits, so that exits race with unloading too.
const ROUNDS_PER_THREAD: u64 = 100;

pub struct Load {
    shared: Arc<Shared>,
    listener: Registration,
    callers: Vec<JoinHandle<u64>>,
}

struct Shared {
    ctx: Context,
    /// One handle serves through every reload.
    subject: SubjectClient,
    pongs: [AtomicU64; CALLERS],
    finishing: AtomicBool,
}

impl Load {
    pub fn start(ctx: &Context) -> Result<Self> {
        let (subject, pongs, finishing) = (ctx.require(Subject)?, Default::default(), false.into());
        let shared = Arc::new(Shared { ctx: ctx.clone(), subject, pongs, finishing });
        let heard = shared.clone();
        let listener =
            ctx.on(Pong, async move |&index| _ = heard.pongs[index].fetch_add(1, SeqCst));
        let callers = (0..CALLERS).map(|index| {
            let caller = Caller { shared: shared.clone(), index, rounds: 0, version: 0 };
            thread::spawn(move || caller.run())
        });
        Ok(Self { callers: callers.collect(), shared, listener })
    }

    /// Returns how many rounds were made.
    pub fn finish(self) -> u64 {
        self.shared.finishing.store(true, SeqCst);
        let rounds = self.callers.into_iter().map(|caller| caller.join().unwrap()).sum();
        self.listener.remove();
        rounds
    }
}

struct Caller {
    shared: Arc<Shared>,
    index: usize,
    rounds: u64,
    version: u64,
}

impl Caller {
    fn run(mut self) -> u64 {
        while !self.shared.finishing.load(SeqCst) {
            self = thread::spawn(move || self.shift().map(|()| self)).join().unwrap().unwrap();
        }
        self.rounds
    }

    fn shift(&mut self) -> Result<()> {
        tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
            let subject = self.shared.subject;
            assert_eq!(subject.echo("echo".into()).await?, "echo");
            for _ in 0..ROUNDS_PER_THREAD {
                self.round().await?;
                // Leaves the reloads some processor time on a small machine.
                thread::sleep(Duration::from_micros(500));
            }
            Ok(())
        })
    }

    async fn round(&mut self) -> Result<()> {
        let Shared { ctx, subject, pongs, .. } = &*self.shared;
        self.rounds += 1;
        ctx.emit(Ping, &self.index).await;
        assert_eq!(pongs[self.index].load(SeqCst), self.rounds, "an event was lost or doubled");

        let mut trail = Vec::new();
        assert!(ctx.run_hook(Trail, &mut trail).await?);
        assert_eq!(trail, ["subject"], "a run bypassed the middleware, or met it twice");

        let version = semver::Version::parse(&ctx.require(Subject)?.version().await?)?.major;
        assert!(version >= self.version, "an older build answered");
        self.version = version;

        if self.rounds.is_multiple_of(10) {
            subject.log("a line".into()).await?;
            let panic = subject.panic().await.unwrap_err();
            assert_eq!(panic.downcast_ref().map(Fault::kind), Some(FaultKind::Panicked), "{panic}");
        }
        Ok(())
    }
}
