//! From a finished file to the new code answering, beside the least that this could cost.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use aalis_host::App;
use aalis_host::config::Config;
use aalis_sdk::prelude::*;
use bench_api::Adder;

use crate::report::{AALIS, Report};

const RELOADS: usize = 40;

pub async fn run(report: &mut Report, library: &Path) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (config, plugins) = (folder.path().join("plugins.toml"), folder.path().join("plugins"));
    let (staged, installed) =
        (folder.path().join("staged"), plugins.join(library.file_name().context("no file")?));
    fs::write(&config, "[host]\ncopy_dir = 'copies'")?;
    fs::create_dir(&plugins)?;
    fs::copy(library, &installed)?;
    let app = App::new();
    app.watch(Config::load(&config)?).await?;
    app.start().await;

    let (adder, mut bytes) = (app.root().require(Adder)?, fs::read(library)?);
    let (mut reloads, mut pauses, mut bare) = (Vec::new(), Vec::new(), Vec::new());
    for round in 0..RELOADS {
        // Identical bytes would not be reloaded.
        bytes.push(1);
        fs::write(&staged, &bytes)?;
        bare.push(copy_open_close(&staged, &folder.path().join(format!("bare{round}")))?);

        let (old, mut pause, began) = (adder.birth().await?, Duration::ZERO, Instant::now());
        fs::rename(&staged, &installed)?;
        loop {
            let asked = Instant::now();
            let birth = adder.birth().await?;
            pause = pause.max(asked.elapsed());
            if birth != old {
                break;
            }
            tokio::task::yield_now().await;
            std::thread::yield_now();
        }
        reloads.push(began.elapsed());
        pauses.push(pause);
        app.idle().await?;
    }
    app.stop().await;
    report.add(AALIS, "reload", 1, reloads);
    report.add("bare dlopen", "reload", 1, bare);
    report.add(AALIS, "reload_pause", 1, pauses);
    Ok(())
}

#[expect(unsafe_code, reason = "the baseline is the loader alone")]
fn copy_open_close(library: &Path, copy: &Path) -> Result<Duration> {
    let began = Instant::now();
    fs::copy(library, copy)?;
    // SAFETY: it is the benchmark's own plugin, and none of its functions is called.
    unsafe { libloading::Library::new(copy) }?.close()?;
    let elapsed = began.elapsed();
    fs::remove_file(copy)?;
    Ok(elapsed)
}
