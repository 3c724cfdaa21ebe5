//! Plugins that are slow, fail and panic, and that check what the kernel does to them.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use aalis_sdk::management::Plugins;
use aalis_sdk::prelude::*;
use parking_lot::Mutex;

use crate::stage::{CACHE, DB, Echo, Name, QUEUE};

/// The one service that the test itself provides and withdraws, with no regard for consumers.
pub const WHIM: Name = Echo.named("whim");

event! {
    /// The instance with this id bounces itself.
    pub Tick: String = "tick";
}

pub struct Role {
    pub id: &'static str,
    pub requires: &'static [Name],
    pub optional: &'static [Name],
    pub provides: &'static [Name],
    pub bounce: bool,
}

const fn role(id: &'static str, requires: &'static [Name], provides: &'static [Name]) -> Role {
    Role { id, requires, optional: &[], provides, bounce: false }
}

pub const ROLES: [Role; 7] = [
    role("web", &[CACHE, DB], &[]),
    Role { optional: &[DB, WHIM], bounce: true, ..role("keen", &[CACHE], &[]) },
    role("cache", &[DB], &[CACHE]),
    Role { optional: &[CACHE], ..role("db", &[], &[DB]) },
    role("spare", &[], &[DB]),
    role("queue", &[WHIM], &[QUEUE]),
    role("worker", &[QUEUE], &[]),
];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Temper {
    Calm,
    Slow,
    FailsToStart,
    PanicsAtStart,
    PanicsLater,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Config {
    pub temper: Temper,
    /// Tells one request from another.
    pub stamp: u32,
}

impl Config {
    pub fn starts(self) -> bool {
        !matches!(self.temper, Temper::FailsToStart | Temper::PanicsAtStart)
    }
}

/// All that the plugins of one run have seen. The kernel contains panics, so they note offences.
#[derive(Default)]
pub struct Witness {
    pub lives: Mutex<Vec<Arc<Life>>>,
    pub offences: Mutex<Vec<String>>,
    applying: AtomicBool,
}

/// One activation.
pub struct Life {
    pub id: &'static str,
    pub config: Config,
    /// How often each cleanup has begun, in the order in which they run.
    pub cleanups: [AtomicUsize; 2],
    over: AtomicBool,
}

impl Life {
    pub fn is_over(&self) -> bool {
        self.over.load(SeqCst)
    }
}

/// Each piece of an activation's code has one, so the count of its `life` shows what is left.
#[derive(Clone)]
struct Actor {
    witness: Arc<Witness>,
    life: Arc<Life>,
}

impl Actor {
    fn check(&self, holds: bool, offence: &str) {
        if !holds {
            self.witness.offences.lock().push(format!("{}: {offence}", self.life.id));
        }
    }

    async fn dawdle(&self) {
        match self.life.config {
            Config { temper: Temper::Slow, stamp } if stamp % 2 == 0 => {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            Config { temper: Temper::Slow, .. } => std::thread::sleep(Duration::from_micros(500)),
            _ => {}
        }
    }

    fn panic_if(&self, temper: Temper) {
        if self.life.config.temper == temper {
            // Unlike `panic!`, this prints nothing.
            std::panic::resume_unwind(Box::new("it was told to"));
        }
    }

    async fn serve(&self) {
        self.dawdle().await;
        self.check(self.life.cleanups[0].load(SeqCst) == 0, "a call outlasted a cleanup's start");
    }

    async fn call_providers(&self, ctx: &Context, role: &Role, offence: &str) {
        // If `queue` fails to reload just as `WHIM` goes, it cannot be rolled back for its consumer.
        let may_be_gone = |name: &Name| {
            name.name() == WHIM.name()
                || name.name() == QUEUE.name() && self.witness.has_just_failed("queue")
        };
        for name in role.requires.iter().filter(|name| !may_be_gone(name)) {
            self.check(async { ctx.require(*name)?.owner().await }.await.is_ok(), offence);
        }
    }

    fn register(&self, ctx: &Context, role: &'static Role) -> Result<()> {
        let (actor, own) = (self.clone(), ctx.clone());
        ctx.on_dispose("last", async move || {
            actor.life.cleanups[1].fetch_add(1, SeqCst);
            actor.dawdle().await;
            actor.call_providers(&own, role, "its provider stopped first").await;
            actor.life.over.store(true, SeqCst);
        });
        let actor = self.clone();
        ctx.on_dispose("first", async move || {
            actor.life.cleanups[0].fetch_add(1, SeqCst);
            actor.panic_if(Temper::PanicsLater);
        });
        let (actor, plugins) = (self.clone(), ctx.require(Plugins)?);
        ctx.on(Tick, async move |id| {
            if id == role.id {
                _ = plugins.bounce(id.clone()).await;
            }
            actor.serve().await;
            actor.panic_if(Temper::PanicsLater);
        });
        let actor = self.clone();
        ctx.spawn(async move {
            let _alive = actor;
            std::future::pending::<()>().await
        });
        role.provides.iter().for_each(|name| _ = ctx.provide(*name, self.clone()));
        Ok(())
    }
}

impl Echo for Actor {
    async fn owner(&self) -> Result<String> {
        self.serve().await;
        Ok(self.life.id.into())
    }
}

impl Witness {
    pub fn plugin(self: &Arc<Self>, role: &'static Role) -> Plugin {
        let witness = self.clone();
        let apply = move |ctx, config| witness.clone().apply(ctx, role, config);
        let plugin = Plugin::with_config(role.id, apply);
        let plugin = role.requires.iter().copied().fold(plugin, Plugin::requires);
        let plugin = role.optional.iter().copied().fold(plugin, Plugin::optional);
        let plugin = role.provides.iter().copied().fold(plugin, Plugin::provides);
        if role.bounce { plugin.bounce() } else { plugin }
    }

    async fn apply(
        self: Arc<Self>,
        ctx: Context,
        role: &'static Role,
        config: Config,
    ) -> Result<()> {
        let (cleanups, over) = Default::default();
        let life = Arc::new(Life { id: role.id, config, cleanups, over });
        let actor = Actor { witness: self.clone(), life: life.clone() };
        actor.check(!self.applying.swap(true, SeqCst), "two applies overlapped");
        actor.check(self.alive(role.id).is_none(), "two of its activations overlapped");
        self.lives.lock().push(life);

        actor.call_providers(&ctx, role, "it started before its provider").await;
        actor.dawdle().await;
        let registered = actor.register(&ctx, role);
        actor.dawdle().await;
        self.applying.store(false, SeqCst);
        actor.panic_if(Temper::PanicsAtStart);
        ensure!(config.starts(), "it was told to fail");
        registered
    }

    fn has_just_failed(&self, id: &str) -> bool {
        self.lives.lock().iter().rfind(|life| life.id == id).is_some_and(|l| !l.config.starts())
    }

    /// The config of the instance's activation that is not over, if it has one.
    pub fn alive(&self, id: &str) -> Option<Config> {
        let lives = self.lives.lock();
        lives.iter().find(|life| life.id == id && !life.is_over()).map(|life| life.config)
    }
}
