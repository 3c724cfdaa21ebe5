//! The two services that every host provides, through which plugins manage the app and each other.
//!
//! An operation waits for its outcome. Called from code that it would have to wait for, such as a
//! handler that unloads its own plugin, it is queued and returns at once.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Result, service};

/// The app as a whole.
#[service("app", version = "1.0.0")]
pub trait Application {
    /// Stops every plugin, and then the app.
    async fn stop(&self) -> Result<()>;

    /// Emits `app:restarting`, and then restarts in the host's own way.
    async fn restart(&self) -> Result<()>;
}

/// The plugin manager.
#[service("plugins", version = "1.0.0")]
pub trait Plugins {
    /// The state of every instance, and the libraries that could not be closed.
    async fn status(&self) -> Result<Status>;

    /// Adds the instance `name:suffix` of a plugin that has another, or brings back an unloaded one.
    async fn register(&self, id: String, config: Value) -> Result<()>;

    /// Stops an instance and forgets it.
    async fn unload(&self, id: String) -> Result<()>;

    /// Lets an instance run, or tries a failed one again.
    async fn enable(&self, id: String) -> Result<()>;

    /// Stops an instance until it is enabled.
    async fn disable(&self, id: String) -> Result<()>;

    /// Replaces an instance's activation with a new one.
    async fn bounce(&self, id: String) -> Result<()>;

    /// Bounces an instance with a new config.
    async fn update_config(&self, id: String, config: Value) -> Result<()>;

    /// Looks at the plugin folders now.
    async fn rescan(&self) -> Result<()>;

    /// Waits until no instance is starting or stopping. Fails if they are waiting for the caller.
    async fn idle(&self) -> Result<()>;
}

/// What `aalis-host status --json` prints.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// In the order in which they start, dependencies aside.
    pub plugins: Vec<PluginStatus>,
    /// Retired libraries that are still mapped.
    pub resident: Vec<Resident>,
    /// Files that were refused and belong to no instance, each with its cause.
    pub refused: Vec<String>,
}

impl Status {
    /// The instance with this id.
    pub fn plugin(&self, id: &str) -> Option<&PluginStatus> {
        self.plugins.iter().find(|plugin| plugin.id == id)
    }
}

/// One instance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PluginStatus {
    /// `name` or `name:suffix`.
    pub id: String,
    /// Where it is in its life.
    pub state: State,
    /// Of the running build, if there is one. Empty if no build was accepted.
    pub version: String,
    /// How many times it has been activated.
    pub generation: u64,
    /// The last failure, until what is wanted runs.
    pub error: Option<String>,
    /// The services that keep it, or its next build, from starting.
    pub waiting_for: Vec<String>,
}

/// Where an instance is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// It waits for a required service, or for its turn.
    Pending,
    /// It is being applied or replaced.
    Activating,
    /// It runs.
    Active,
    /// It does not run until it is enabled.
    Disabled,
    /// The app has stopped, or the plugin has disposed its own context.
    Disposed,
    /// It failed to start.
    Error,
}

/// A retired library that is still mapped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resident {
    /// The instance that it was loaded for.
    pub id: String,
    /// The plugin's version.
    pub version: String,
    /// The file that it was copied from.
    pub file: String,
    /// What keeps it mapped.
    pub reason: String,
}
