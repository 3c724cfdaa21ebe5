//! `aalis-host`: runs plugins, or talks to the host that does.

mod client;
mod logs;
mod serve;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use clap::{Parser, Subcommand};

aalis_sdk::share_heap!();

/// Runs the plugins that a config file names. With a command, talks to the host that is running it.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The config file
    #[arg(long, short, global = true, default_value = "plugins.toml", value_name = "FILE")]
    config: PathBuf,

    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Shows each plugin's state
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Calls a method of a service, and prints the result as JSON
    Call {
        service: String,
        method: String,
        /// A JSON object, by parameter name
        #[arg(default_value = "{}", value_name = "JSON")]
        arguments: String,
    },
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(Arguments { config, command }: Arguments) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.context("cannot start")?;
    let outcome = runtime.block_on(async {
        match command {
            None => serve::run(&config).await,
            Some(Command::Status { json }) => client::status(&config, json).await,
            Some(Command::Call { service, method, arguments }) => {
                client::call(&config, service, method, &arguments).await
            }
        }
    });
    // A plugin may be blocking a thread for good.
    runtime.shutdown_background();
    outcome
}
