//! The boundary can grow: plugins and hosts of other versions work together, or part clearly.

use std::env::consts::DLL_SUFFIX;
use std::fs;

use aalis_abi::{ABI_VERSION, Fault, FaultKind};
use aalis_host::Library;
use aalis_sdk::management::State;
use aalis_sdk::prelude::*;
use aalis_testing::Harness;
use serde_json::json;

/// The fixture was built with version 1.0.0 of this.
#[service("bare", version = "1.1.0")]
trait Bare {
    async fn missed_table(&self) -> Result<Option<String>>;
    async fn added_later(&self) -> Result<()>;
}

/// The fixture, with one text in its file changed to another of the same length.
fn edited(from: &str, to: &str) -> Result<Library> {
    let mut bytes = fs::read(aalis_rig::fixture("bare"))?;
    let at = bytes.windows(from.len()).position(|window| window == from.as_bytes());
    bytes[at.context("the text is in the fixture")?..][..from.len()].copy_from_slice(to.as_bytes());
    let folder = tempfile::tempdir()?;
    let path = folder.path().join(format!("bare{DLL_SUFFIX}"));
    fs::write(&path, bytes)?;
    Library::open(path)
}

async fn load(host: &Harness, wish: &str) -> Result<()> {
    host.add("bare", edited("wish:nothing___", &format!("wish:{wish:_<10}"))?, json!({})).await
}

/// Checks that the error has each part, on one line that a person can read.
#[track_caller]
fn assert_says<T>(result: Result<T>, parts: &[&str]) {
    let message = format!("{:#}", result.err().expect("it is refused"));
    for part in parts {
        assert!(message.contains(part), "`{part}` is not in: {message}");
    }
    assert!(message.len() < 700 && !message.contains('\n'), "too long: {message}");
}

#[tokio::test]
async fn a_plugin_that_knows_only_the_kernels_table_works() -> Result<()> {
    let host = Harness::new().await;
    load(&host, "nothing").await?;
    assert_eq!(host.require(Bare)?.missed_table().await?, None);
    host.app().plugins().bounce("bare".into()).await?;
    assert_eq!(host.require(Bare)?.missed_table().await?, None);
    assert_eq!(host.app().status().plugin("bare").map(|bare| bare.generation), Some(2));
    Ok(())
}

#[tokio::test]
async fn an_operation_that_an_older_plugin_lacks_is_unsupported() -> Result<()> {
    let host = Harness::new().await;
    load(&host, "nothing").await?;
    let error = host.require(Bare)?.added_later().await.unwrap_err();
    assert_eq!(error.downcast_ref().map(Fault::kind), Some(FaultKind::Unsupported));
    assert_says::<()>(Err(error), &["bare", "does not support", "added_later"]);

    // It lacks this operation of the host's too, and is none the worse for being asked.
    host.app().refresh_logs().await;
    let status = host.app().status();
    assert_eq!(status.plugin("bare").map(|p| (p.state, &p.error)), Some((State::Active, &None)));
    assert_eq!(host.require(Bare)?.missed_table().await?, None);
    Ok(())
}

#[tokio::test]
async fn a_plugin_that_needs_a_table_which_the_host_lacks_is_refused() {
    let host = Harness::new().await;
    let parts = [DLL_SUFFIX, "needs the table `clock/1`", "kernel/1", "upgrade the host"];
    assert_says(load(&host, "need_clock").await, &parts);
    assert!(host.get_service(Bare).is_none());
}

#[tokio::test]
async fn a_plugin_that_can_do_without_a_table_learns_that_it_must() -> Result<()> {
    let host = Harness::new().await;
    load(&host, "like_clock").await?;
    let missed = host.require(Bare)?.missed_table().await?.context("it missed the table")?;
    assert!(missed.contains("`clock/1`"), "{missed}");
    Ok(())
}

#[test]
fn a_newer_abi_is_refused_with_both_versions() {
    let [ours, newer] = [ABI_VERSION, ABI_VERSION + 1];
    let library = edited(&format!(r#"{{"abi":{ours},"#), &format!(r#"{{"abi":{newer},"#));
    let parts = [format!("plugin has ABI version {newer}"), format!("host has {ours}")];
    assert_says(library, &[DLL_SUFFIX, &parts[0], &parts[1], "rebuild"]);
}

#[tokio::test]
async fn a_table_with_another_layout_is_refused_with_both_sides() {
    let host = Harness::new().await;
    let parts = ["`logs/1`", "host has `LogTable { enabled:", "plugin has `LogTable { flush:"];
    assert_says(load(&host, "other_logs").await, &parts);
}

#[tokio::test]
async fn a_refused_build_leaves_the_running_one_in_place() -> Result<()> {
    let host = Harness::new().await;
    load(&host, "nothing").await?;
    assert_says(load(&host, "need_clock").await, &["`clock/1`"]);
    assert_eq!(host.require(Bare)?.missed_table().await?, None);
    assert_eq!(host.app().status().plugin("bare").map(|bare| bare.generation), Some(1));
    Ok(())
}
