//! The commands that talk to a running host.

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::Path;

use aalis_host::control;
use aalis_sdk::management::Status;
use anyhow::{Context as _, Result, ensure};
use serde_json::Value;

use crate::logs::Plain;
use crate::serve::Request;

pub async fn call(config: &Path, service: String, method: String, arguments: &str) -> Result<()> {
    let advice =
        r#"give the arguments as a JSON object by parameter name, such as '{"name":"Ada"}'"#;
    let arguments: Value = serde_json::from_str(arguments).context(advice)?;
    ensure!(arguments.is_object(), advice);
    print(&format!(
        "{}\n",
        control::request(config, &Request::Call { service, method, arguments }).await?
    ))
}

pub async fn status(config: &Path, json: bool) -> Result<()> {
    let status: Status = serde_json::from_value(control::request(config, &Request::Status).await?)?;
    print(&if json { serde_json::to_string(&status)? + "\n" } else { table(&status)? })
}

fn table(status: &Status) -> Result<String> {
    let mut out = String::new();
    let width = status.plugins.iter().map(|plugin| plugin.id.chars().count()).fold(6, usize::max);
    writeln!(out, "{:width$}  {:10}  {:10}  GENERATION", "PLUGIN", "STATE", "VERSION")?;
    for plugin in &status.plugins {
        let state = format!("{:?}", plugin.state).to_lowercase();
        writeln!(
            out,
            "{:width$}  {state:10}  {:10}  {}",
            plugin.id, plugin.version, plugin.generation
        )?;
        for service in &plugin.waiting_for {
            writeln!(out, "  waiting for {}", Plain(service))?;
        }
        if let Some(error) = &plugin.error {
            writeln!(out, "  error: {}", Plain(error))?;
        }
    }
    for resident in &status.resident {
        writeln!(
            out,
            "resident: {} {}: {}",
            resident.id,
            resident.version,
            Plain(&resident.reason)
        )?;
    }
    for refusal in &status.refused {
        writeln!(out, "refused: {}", Plain(refusal))?;
    }
    Ok(out)
}

/// Unlike `print!`, it does not panic when the reader has gone.
fn print(text: &str) -> Result<()> {
    std::io::stdout().write_all(text.as_bytes()).context("cannot write the result")
}
