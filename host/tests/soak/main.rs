//! Replaces a library's file over and over while several threads emit, call and run a hook through
//! it. It measures its own process, so it is the only test in its binary.

#![cfg(all(target_os = "linux", target_env = "gnu"))]

mod load;
mod usage;

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use aalis_host::App;
use aalis_host::config::Config;
use aalis_rig::Variant;
use aalis_sdk::prelude::*;
use tokio::sync::mpsc;

use crate::load::Load;
use crate::usage::Usage;

aalis_sdk::share_heap!();

const MAX_BYTES_PER_RELOAD: f64 = 4096.0;
/// In a shorter run, the allocator's own ups and downs would outweigh any leak.
const ENOUGH_TO_JUDGE_MEMORY: u64 = 1000;
/// The C library keeps some heaps and stacks for later threads.
const SPARE_MAPPINGS: usize = 64;

struct Soak<'a> {
    app: &'a App,
    folder: &'a Path,
    loaded: mpsc::UnboundedReceiver<()>,
    version: u64,
}

impl Soak<'_> {
    async fn install_next(&mut self) -> Result<()> {
        self.version += 1;
        let staged = self.folder.join("staged");
        fs::write(&staged, &*Variant::new("subject", &format!("{}.0.0", self.version)))?;
        fs::rename(staged, self.folder.join("plugins/subject.so"))?;
        let loaded = tokio::time::timeout(Duration::from_secs(300), self.loaded.recv()).await;
        loaded.map(drop).with_context(|| format!("no reload: {:?}", self.app.status()))
    }

    /// Returns how many rounds the callers made, and the usage once all is quiet again.
    async fn reload(&mut self, times: u64) -> Result<(u64, Usage)> {
        let load = Load::start(self.app.root())?;
        for _ in 0..times {
            self.install_next().await?;
        }
        let rounds = load.finish();
        self.app.idle().await?;
        let status = self.app.status();
        let subject = status.plugin("subject").context("it is listed")?;
        assert_eq!((subject.generation, &subject.error), (self.version, &None));
        assert_eq!(status.resident, []);
        Ok((rounds, Usage::now()))
    }
}

#[tokio::test]
async fn reloading_under_load_loses_nothing_and_leaks_nothing() -> Result<()> {
    let reloads: u64 = std::env::var("AALIS_SOAK_RELOADS").map_or(Ok(1500), |text| text.parse())?;
    tracing_subscriber::fmt().with_writer(std::io::sink).init();
    let folder = tempfile::tempdir()?;
    let (folder, config) = (folder.path(), folder.path().join("plugins.toml"));
    fs::create_dir(folder.join("plugins"))?;
    // Generous, for valgrind.
    let limits =
        "dispose_timeout_ms = 120000\nstart_timeout_ms = 120000\ndrain_timeout_ms = 120000";
    fs::write(&config, format!("[host]\ncopy_dir = 'copies'\n{limits}"))?;

    let (app, (announce, loaded)) = (App::new(), mpsc::unbounded_channel());
    app.root().on(PluginLoaded, async move |_| _ = announce.send(()));
    app.watch(Config::load(config)?).await?;
    app.start().await;
    let mut soak = Soak { app: &app, folder, loaded, version: 0 };
    soak.install_next().await?;

    let (_, before) = soak.reload((reloads / 10).clamp(1, 100)).await?;
    let start = Instant::now();
    let (rounds, after) = soak.reload(reloads).await?;
    let growth = (after.memory as f64 - before.memory as f64) / reloads as f64;
    println!("{reloads} reloads in {:.1?}, under {rounds} rounds of calls", start.elapsed());
    println!("before: {before:?}\nafter:  {after:?}");
    if reloads >= ENOUGH_TO_JUDGE_MEMORY {
        println!("memory: {growth:.0} bytes a reload");
        assert!(growth <= MAX_BYTES_PER_RELOAD);
    }

    assert_eq!(after.libraries, 1);
    assert!(after.mappings <= before.mappings + SPARE_MAPPINGS);
    Usage::falls_to(&before).await;
    app.stop().await;
    assert_eq!(Usage::now().libraries, 0);
    Ok(())
}
