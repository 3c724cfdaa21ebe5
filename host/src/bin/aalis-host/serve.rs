//! Runs the host until it is told to stop.

use std::path::Path;
use std::sync::Arc;

use aalis_host::App;
use aalis_host::config::Config;
use aalis_host::control::Server;
use aalis_sdk::builtin::{AppRestarting, AppStopping};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};
use tracing::{error, info, warn};

use crate::logs::Logs;

/// The exit status after a second signal.
const FORCED: i32 = 130;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "command")]
pub enum Request {
    Status,
    Call { service: String, method: String, arguments: Value },
}

pub async fn run(path: &Path) -> Result<()> {
    let mut config = Config::load(path)?;
    let logs = Logs::install(config.host.log.as_deref())?;
    let mut interrupted = watch_signals()?;
    #[cfg(unix)]
    raise_descriptor_limit();
    loop {
        let restart = Arc::new(Notify::new());
        let ask_to_restart = restart.clone();
        let app = Arc::new(App::builder().on_restart(move || ask_to_restart.notify_one()).build());
        let server = Server::bind(&config.path)?;
        app.root().on(AppRestarting, async |()| info!("restarting"));
        app.root().on(AppStopping, async |()| info!("stopping"));
        let mut in_force = app.watch(config).await?;

        let served = app.clone();
        let serve = server.serve(move |request| answer(served.clone(), request));
        let live = async {
            let restarting = tokio::select! {
                _ = interrupted.wait_for(|interrupted| *interrupted) => false,
                () = app.stopped() => false,
                () = restart.notified() => true,
                () = start_and_follow(&app, &logs, &mut in_force) => false,
            };
            app.stop().await;
            restarting
        };
        let restarting = tokio::select! {
            never = serve => match never {},
            restarting = live => restarting,
        };
        if !restarting || *interrupted.borrow() {
            return Ok(info!("stopped"));
        }
        config = Config::clone(&in_force.borrow());
    }
}

/// Starts the app, and then keeps the log filter in step with the config until the app stops.
async fn start_and_follow(app: &App, logs: &Logs, in_force: &mut watch::Receiver<Arc<Config>>) {
    app.start().await;
    let folders = in_force
        .borrow()
        .host
        .plugin_dirs
        .iter()
        .map(|dir| dir.display().to_string())
        .collect::<Vec<_>>();
    info!("ready; watching {}", folders.join(", "));
    while in_force.changed().await.is_ok() {
        let filter = in_force.borrow_and_update().host.log.clone();
        match logs.set_filter(filter.as_deref()) {
            Ok(()) => app.refresh_logs().await,
            Err(error) => error!("{error:#}"),
        }
    }
}

async fn answer(app: Arc<App>, request: Request) -> Result<Value, String> {
    let Request::Call { service, method, arguments } = request else {
        return serde_json::to_value(app.status()).map_err(|error| error.to_string());
    };
    let call = async move {
        if app.root().get_providers(&service).is_empty() {
            // Its plugin may be starting just now.
            app.idle().await?;
        }
        app.root().call_json(&service, &method, arguments).await
    };
    // A call runs on its caller's thread, and the method may block.
    let called = tokio::task::spawn_blocking(|| Handle::current().block_on(call)).await;
    called.map_err(|error| error.to_string())?.map_err(|error| format!("{error:#}"))
}

/// Each library's runtime takes several descriptors, and the usual soft limit is only 1,024.
#[cfg(unix)]
fn raise_descriptor_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    // The most that macOS takes when the hard limit is infinite.
    let current = limit.maximum.or(limit.current.map(|current| current.max(10_240)));
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current, ..limit }) {
        warn!("cannot raise the limit on open files, so fewer plugins fit: {error}");
    }
}

/// Turns true at the first signal. The second ends the process.
fn watch_signals() -> Result<watch::Receiver<bool>> {
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::unix::{SignalKind, signal};
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    #[cfg(windows)]
    let (mut interrupt, mut terminate) =
        (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_break()?);

    let (interrupted, receiver) = watch::channel(false);
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if interrupted.send_replace(true) {
                warn!("a second signal: exiting without waiting for the plugins");
                std::process::exit(FORCED);
            }
        }
    });
    Ok(receiver)
}
