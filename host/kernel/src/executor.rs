//! Where start-up and cleanup run: a place where one that blocks cannot stop a timeout.
//!
//! One worker runs every task, so a lifecycle step costs no thread hop. A clock thread, which
//! never runs plugin code, keeps the timers and adds a worker whenever the queue stops moving.

use std::cell::Cell;
use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll};
use std::thread;
use std::time::{Duration, Instant};

use async_task::{Runnable, Task};
use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::runtime::{self, Handle};
use tokio::sync::Notify;

/// How long the queue may stand still before its worker counts as blocked.
const STALL: Duration = Duration::from_millis(2);

struct Queue {
    tasks: VecDeque<Runnable>,
    taken: u64,
    idle_workers: usize,
    watched: bool,
}

static QUEUE: Mutex<Queue> =
    Mutex::new(Queue { tasks: VecDeque::new(), taken: 0, idle_workers: 0, watched: false });
static WORK: Condvar = Condvar::new();
static WATCH: Notify = Notify::const_new();

static CLOCK: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = runtime::Builder::new_current_thread().enable_time().build();
    let runtime = runtime.expect("a runtime with only timers needs nothing from the system");
    let handle = runtime.handle().clone();
    let clock = thread::Builder::new().name("aalis-clock".into());
    clock.spawn(move || runtime.block_on(watch())).expect("the kernel needs one thread");
    add_worker();
    handle
});

thread_local!(static IS_WORKER: Cell<bool> = const { Cell::new(false) });

/// A task's result. Dropping it leaves the task running.
pub struct Job<T>(Option<Task<T>>);

pub fn spawn<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> Job<T> {
    LazyLock::force(&CLOCK);
    let builder = async_task::Builder::new().propagate_panic(true);
    let (runnable, task) = builder.spawn(|()| future, schedule);
    runnable.schedule();
    Job(Some(task))
}

impl<T> Future for Job<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        Pin::new(self.0.as_mut().expect("only `drop` takes the task")).poll(context)
    }
}

impl<T> Drop for Job<T> {
    fn drop(&mut self) {
        if let Some(task) = self.0.take() {
            task.detach();
        }
    }
}

fn schedule(task: Runnable) {
    let mut queue = QUEUE.lock();
    queue.tasks.push_back(task);
    let unwatched = !std::mem::replace(&mut queue.watched, true);
    drop(queue);
    if !IS_WORKER.get() {
        WORK.notify_one();
    }
    if unwatched {
        WATCH.notify_one();
    }
}

fn add_worker() {
    // If the system has no thread to give, the clock asks again at its next look.
    _ = thread::Builder::new().name("aalis-lifecycle".into()).spawn(|| {
        IS_WORKER.set(true);
        let mut queue = QUEUE.lock();
        loop {
            if let Some(task) = queue.tasks.pop_front() {
                queue.taken += 1;
                MutexGuard::unlocked(&mut queue, || task.run());
            } else if queue.idle_workers == 0 {
                queue.idle_workers += 1;
                WORK.wait(&mut queue);
                queue.idle_workers -= 1;
            } else {
                return;
            }
        }
    });
}

async fn watch() {
    loop {
        let taken = QUEUE.lock().taken;
        tokio::time::sleep(STALL).await;
        let watched = {
            let mut queue = QUEUE.lock();
            match (queue.taken == taken, queue.tasks.is_empty()) {
                (true, true) => queue.watched = false,
                (true, false) if queue.idle_workers == 0 => add_worker(),
                (true, false) => _ = WORK.notify_one(),
                (false, _) => {}
            }
            queue.watched
        };
        if !watched {
            WATCH.notified().await;
        }
    }
}

/// Sleeps on the kernel's clock, which works on any thread.
pub async fn sleep(duration: Duration) {
    let sleep = {
        let _clock = CLOCK.enter();
        tokio::time::sleep(duration)
    };
    sleep.await;
}

/// Awaits `future`, or gives `None` once `limit` has passed.
pub async fn within<F: Future>(limit: Option<Duration>, future: F) -> Option<F::Output> {
    let Some(limit) = limit else { return Some(future.await) };
    tokio::select! {
        biased;
        output = future => Some(output),
        () = sleep(limit) => None,
    }
}

/// Waits for a condition that nothing announces, because announcing would slow every call.
pub async fn until(mut condition: impl FnMut() -> bool) {
    // Most waits are for a call that is about to return on another thread.
    for _ in 0..16 {
        if condition() {
            return;
        }
        thread::yield_now();
    }
    let start = Instant::now();
    while !condition() {
        sleep((start.elapsed() / 8).min(Duration::from_millis(250))).await;
    }
}
