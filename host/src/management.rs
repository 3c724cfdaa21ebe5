//! The services `app` and `plugins`. The command line and plugins both manage the host by them.

use std::sync::{Arc, Weak};

use aalis_kernel::{self as kernel, Kernel, Refusal};
use aalis_sdk::Result;
use aalis_sdk::management::{Application, PluginStatus, Plugins, State, Status};
use anyhow::{Context as _, bail, ensure};
use serde_json::Value;

use crate::app::Shared;
use crate::config::plugin_name;

pub struct Management(pub Weak<Shared>);

impl Management {
    fn app(&self) -> Result<Arc<Shared>> {
        self.0.upgrade().context("the app has stopped")
    }

    /// Makes a request, and waits for it to be carried out unless that is waiting for the caller.
    async fn request(&self, request: impl FnOnce(&Kernel) -> Result<(), Refusal>) -> Result<()> {
        let app = self.app()?;
        request(&app.kernel)?;
        _ = app.kernel.carried_out().await;
        Ok(())
    }
}

impl Application for Management {
    async fn stop(&self) -> Result<()> {
        // It cannot wait: the root's disposal would in turn wait for this call.
        Ok(self.app()?.kernel.stop())
    }

    async fn restart(&self) -> Result<()> {
        self.app()?.restart().await
    }
}

impl Plugins for Management {
    async fn status(&self) -> Result<Status> {
        Ok(self.app()?.status())
    }

    async fn register(&self, id: String, config: Value) -> Result<()> {
        let (app, name) = (self.app()?, plugin_name(&id));
        ensure!(app.kernel.spec(&id).is_none(), "{id} is registered already");
        let source = app.sources.lock().get(name).cloned();
        match (source, app.folders.get()) {
            (Some(source), _) => app.register(&id, source, &config.to_string())?,
            (None, Some(folders)) => folders.add_instance(&id, config).await?,
            (None, None) => bail!("there is no plugin named {name:?}"),
        }
        self.request(|_| Ok(())).await
    }

    async fn unload(&self, id: String) -> Result<()> {
        self.request(|kernel| kernel.unload(&id)).await
    }

    async fn enable(&self, id: String) -> Result<()> {
        self.request(|kernel| kernel.set_enabled(&id, true)).await
    }

    async fn disable(&self, id: String) -> Result<()> {
        self.request(|kernel| kernel.set_enabled(&id, false)).await
    }

    async fn bounce(&self, id: String) -> Result<()> {
        self.request(|kernel| kernel.bounce(&id)).await
    }

    async fn update_config(&self, id: String, config: Value) -> Result<()> {
        self.request(|kernel| kernel.configure(&id, &config.to_string())).await
    }

    async fn rescan(&self) -> Result<()> {
        if let Some(folders) = self.app()?.folders.get() {
            folders.rescan().await;
        }
        self.request(|_| Ok(())).await
    }

    async fn idle(&self) -> Result<()> {
        Ok(self.app()?.kernel.idle().await?)
    }
}

impl Shared {
    /// The kernel's view, with what the host knows of files laid over it.
    pub fn status(&self) -> Status {
        let mut plugins: Vec<_> = self.kernel.status().into_iter().map(plugin_status).collect();
        let problems = self.folders.get().map(|folders| folders.problems()).unwrap_or_default();
        for (id, refusal) in problems.instances {
            let error = Some(refusal);
            match plugins.iter_mut().find(|plugin| plugin.id == id) {
                Some(plugin) => plugin.error = error,
                None => {
                    let (state, version, waiting_for) = (State::Error, String::new(), Vec::new());
                    plugins.push(PluginStatus {
                        id,
                        state,
                        version,
                        generation: 0,
                        error,
                        waiting_for,
                    });
                }
            }
        }
        Status { plugins, resident: self.loader.residents(), refused: problems.files }
    }
}

fn plugin_status(status: kernel::Status) -> PluginStatus {
    let kernel::Status { id, state, version, generation, error, waiting_for } = status;
    let state = match state {
        kernel::State::Pending => State::Pending,
        kernel::State::Activating => State::Activating,
        kernel::State::Active => State::Active,
        kernel::State::Disabled => State::Disabled,
        kernel::State::Disposed => State::Disposed,
        kernel::State::Error => State::Error,
    };
    PluginStatus { id, state, version, generation, error, waiting_for }
}
