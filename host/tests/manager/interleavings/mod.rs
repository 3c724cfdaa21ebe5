//! Several tasks make random requests at once, and the outcome is checked against a model.
//!
//! `AALIS_FUZZ_SEED` is the first seed and `AALIS_FUZZ_RUNS` the number of runs. A seed fixes each
//! task's requests, but not how the threads interleave.

mod cast;

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use aalis_host::App;
use aalis_sdk::Registration;
use aalis_sdk::management::State;
use aalis_sdk::prelude::*;
use fastrand::Rng;
use futures_util::FutureExt;
use futures_util::future::join_all;

use self::cast::{Config, ROLES, Role, Temper, Tick, WHIM, Witness};
use crate::stage::{CACHE, DB, Owner, eventually, patient, soon};

const TASKS: usize = 3;
const STEPS: usize = 40;

/// The model of one instance: the last that was asked of it. Only one task changes it.
struct Wish {
    role: &'static Role,
    /// `None` while it is not registered.
    config: Option<Config>,
    enabled: bool,
}

struct Operator {
    app: Arc<App>,
    witness: Arc<Witness>,
    rng: Rng,
    wishes: Vec<Wish>,
    whim: Option<Registration>,
    may_stop: bool,
}

impl Operator {
    fn config(&mut self) -> Config {
        use Temper::*;
        let tempers = [Calm, Calm, Calm, Slow, Slow, FailsToStart, PanicsAtStart, PanicsLater];
        Config { temper: tempers[self.rng.usize(..tempers.len())], stamp: self.rng.u32(..) }
    }

    async fn step(&mut self) -> Result<()> {
        let (config, waits) = (self.config(), self.rng.u8(..3) == 0);
        let anyone = ROLES[self.rng.usize(..ROLES.len())].id;
        let index = self.rng.usize(..self.wishes.len());
        let (wish, root, plugins) = (&mut self.wishes[index], self.app.root(), self.app.plugins());
        let id = wish.role.id.to_owned();
        let request = match self.rng.u8(..20) {
            choice if choice < 2 || wish.config.is_none() => {
                (wish.config, wish.enabled) = (Some(config), true);
                return self.app.register(&id, self.witness.plugin(wish.role), config);
            }
            2 => {
                wish.config = None;
                plugins.unload(id).boxed()
            }
            3 => {
                wish.enabled = false;
                plugins.disable(id).boxed()
            }
            4..=6 => {
                wish.enabled = true;
                plugins.enable(id).boxed()
            }
            7..=9 => {
                wish.config = Some(config);
                plugins.update_config(id, serde_json::to_value(config)?).boxed()
            }
            // Another task may have unloaded it.
            10 | 11 => plugins.bounce(anyone.into()).map(|_| Ok(())).boxed(),
            12 => {
                match self.whim.take() {
                    Some(whim) => whim.remove(),
                    None => self.whim = Some(root.provide(WHIM, Owner("root".into()))),
                }
                return Ok(());
            }
            13 => return Ok(root.prefer_service("db", ["db", "spare"][self.rng.usize(..2)])),
            14 => async { Ok(root.emit(Tick, &anyone.into()).await) }.boxed(),
            15 | 16 => async { Ok(root.emit(Tick, &String::new()).await) }.boxed(),
            17 => {
                let provider = root.get_service([DB, CACHE][self.rng.usize(..2)]);
                // It may be gone by now.
                async move { Ok(_ = provider.context("nobody")?.owner().await) }
                    .map(|_: Result<()>| Ok(()))
                    .boxed()
            }
            18 if self.may_stop && self.rng.u8(..3) == 0 => self.app.stop().map(Ok).boxed(),
            _ => self.app.idle().boxed(),
        };
        // Not waiting also drops calls that have begun.
        if waits { request.await } else { request.now_or_never().unwrap_or(Ok(())) }
    }

    async fn run(mut self) -> Vec<Wish> {
        for _ in 0..STEPS {
            if let Err(refusal) = self.step().await {
                assert!(self.may_stop, "a sound request was refused: {refusal}");
            }
            tokio::task::yield_now().await;
        }
        self.wishes
    }
}

/// Checks a settled instance against what was last asked of it.
fn check(app: &App, witness: &Witness, wish: &Wish) {
    let (id, status, alive) = (wish.role.id, app.status(), witness.alive(wish.role.id));
    let Some(config) = wish.config else {
        return assert_eq!((status.plugin(id), alive), (None, None), "{id} was unloaded");
    };
    let status = status.plugin(id).expect("it is registered");
    let is_served = wish.role.requires.iter().all(|name| app.root().get_service(*name).is_some());
    assert_eq!(status.state == State::Active, alive.is_some(), "{status:?}");
    let allowed: &[State] = match (wish.enabled, is_served, config.starts()) {
        (false, ..) => &[State::Disabled],
        (true, false, true) => &[State::Pending],
        (true, false, false) => &[State::Pending, State::Error],
        (true, true, true) => {
            assert_eq!((alive, &status.error), (Some(config), &None), "{status:?}");
            &[State::Active]
        }
        (true, true, false) => {
            assert!(status.error.is_some() && alive.is_none_or(Config::starts), "{status:?}");
            &[State::Active, State::Error]
        }
    };
    assert!(allowed.contains(&status.state), "{status:?} after {config:?}");
}

/// Returns how many activations there were.
async fn run(seed: u64) -> usize {
    let app = Arc::new(App::builder().options(patient()).build());
    let (witness, mut rng) = (Arc::<Witness>::default(), Rng::with_seed(seed));
    let may_stop = rng.u8(..4) == 0;
    app.start().await;
    let tasks = (0..TASKS).map(|task| {
        let roles = ROLES.iter().skip(task).step_by(TASKS);
        let wishes = roles.map(|role| Wish { role, config: None, enabled: true }).collect();
        let (app, witness, rng) = (app.clone(), witness.clone(), rng.fork());
        tokio::spawn(Operator { app, witness, rng, wishes, whim: None, may_stop }.run())
    });
    let wishes = soon(join_all(tasks)).await.into_iter().flat_map(|task| task.expect("it ends"));
    let wishes: Vec<_> = wishes.collect();

    soon(app.idle()).await.expect("nothing waits for the test");
    if !may_stop {
        wishes.iter().for_each(|wish| check(&app, &witness, wish));
    }
    soon(app.stop()).await;
    assert_eq!(*witness.offences.lock(), [""; 0]);
    assert_eq!(app.root().get_service_names(), [""; 0]);
    let lives = std::mem::take(&mut *witness.lives.lock());
    for life in &lives {
        assert_eq!(life.cleanups.each_ref().map(|runs| runs.load(SeqCst)), [1, 1], "{}", life.id);
        eventually(|| Arc::strong_count(life) == 1).await;
    }
    drop(app);
    eventually(|| Arc::strong_count(&witness) == 1).await;
    lives.len()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn random_requests_from_several_tasks_end_as_the_model_says() {
    let setting = |name, default| std::env::var(name).map_or(default, |n| n.parse().expect(name));
    let (first, runs): (u64, u64) = (setting("AALIS_FUZZ_SEED", 0), setting("AALIS_FUZZ_RUNS", 60));
    let mut activations = 0;
    for seed in first..first + runs {
        let outcome = tokio::spawn(run(seed)).await;
        activations += outcome.unwrap_or_else(|_| panic!("it failed with AALIS_FUZZ_SEED={seed}"));
    }
    println!("{runs} runs from seed {first}, with {activations} activations");
    assert!(activations as u64 >= runs, "the runs did too little to show anything");
}
