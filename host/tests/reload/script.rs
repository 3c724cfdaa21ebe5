//! Records the steps that plugins take, and stops them at those that a test holds.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::sync::watch;

#[derive(Clone, Default)]
pub struct Script(watch::Sender<State>);

#[derive(Default)]
struct State {
    steps: Vec<String>,
    held: BTreeSet<String>,
}

impl Script {
    pub fn note(&self, step: impl Into<String>) {
        self.0.send_modify(|state| state.steps.push(step.into()));
    }

    /// Notes a step, and waits while it is held.
    pub async fn step(&self, step: impl Into<String>) {
        let step = step.into();
        self.note(&step);
        _ = self.0.subscribe().wait_for(|state| !state.held.contains(&step)).await;
    }

    pub fn hold(&self, step: &str) {
        self.0.send_modify(|state| _ = state.held.insert(step.into()));
    }

    pub fn release(&self, step: &str) {
        self.0.send_modify(|state| _ = state.held.remove(step));
    }

    pub async fn reached(&self, step: &str) {
        let mut states = self.0.subscribe();
        let reached = states.wait_for(|state| state.steps.iter().any(|taken| taken == step));
        let in_time = tokio::time::timeout(Duration::from_secs(60), reached).await.is_ok();
        assert!(in_time, "{step:?} is not among {:?}", self.take());
    }

    /// The steps since the last call.
    pub fn take(&self) -> Vec<String> {
        let mut steps = Vec::new();
        self.0.send_modify(|state| steps = std::mem::take(&mut state.steps));
        steps
    }
}
