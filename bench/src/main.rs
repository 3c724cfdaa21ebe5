//! Usage: `aalis-bench LIBRARY [--tsv]`. `scripts/bench` builds the library and runs this.

mod calls;
#[cfg(feature = "peers")]
mod cordis_rs;
mod lifecycle;
mod reload;
mod report;

use std::path::PathBuf;

use aalis_host::Library;
use aalis_sdk::prelude::*;

aalis_sdk::share_heap!();

/// One thread, so that nobody pays for a thread hop.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let (file, tsv) = match &arguments[..] {
        [file] => (PathBuf::from(file), false),
        [file, flag] if flag == "--tsv" => (PathBuf::from(file), true),
        _ => bail!("usage: scripts/bench [--tsv]"),
    };
    let mut report = report::Report::default();
    #[cfg(feature = "peers")]
    cordis_rs::run(&mut report).await.map_err(|error| anyhow!(error))?;
    calls::run(&mut report, &Library::open(&file)?).await?;
    lifecycle::run(&mut report).await?;
    reload::run(&mut report, &file).await?;
    if tsv {
        report.print_tsv()
    } else {
        report.print_table()
    }
    Ok(())
}
