//! The plugin with which `scripts/check-windows` tries each way of outliving an unload.

#![cfg(windows)]

use std::cell::RefCell;
use std::hint::black_box;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;
use std::{mem, thread};

use aalis_sdk::prelude::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;
use tokio::time::timeout;

const MOMENT: Duration = Duration::from_millis(10);

#[service("probe")]
pub trait Probe {
    /// Tells this build from the others, by way of a thread-local, a task and a socket.
    async fn edition(&self) -> Result<String>;
    async fn panic(&self) -> Result<()>;
    /// Detaches a thread that runs until the file exists.
    async fn detach(&self, until: PathBuf) -> Result<()>;
    /// Waits for a child process: to its end, or with a wait that is never given back.
    async fn wait_for_child(&self, leak: bool) -> Result<()>;
    async fn handle_ctrl_c(&self) -> Result<()>;
}

struct SpawnsOnDrop;

impl Drop for SpawnsOnDrop {
    fn drop(&mut self) {
        thread::spawn(|| thread::sleep(MOMENT));
    }
}

thread_local! {
    static EDITION: RefCell<String> = RefCell::default();
    static SPAWNER: SpawnsOnDrop = const { SpawnsOnDrop };
}

struct Prober;

impl Probe for Prober {
    async fn edition(&self) -> Result<String> {
        // The script makes new builds by changing these digits in the file.
        EDITION.set(black_box("edition-0000").into());
        let edition = EDITION.with_borrow(String::clone);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let mut client = TcpStream::connect(listener.local_addr()?).await?;
        tokio::spawn(async move { listener.accept().await?.0.write_all(edition.as_bytes()).await });
        let mut answer = String::new();
        client.read_to_string(&mut answer).await?;
        debug!(thread = ?thread::current().id(), answer);
        Ok(answer)
    }

    async fn panic(&self) -> Result<()> {
        panic!("as asked")
    }

    async fn detach(&self, until: PathBuf) -> Result<()> {
        thread::spawn(move || {
            while !until.exists() {
                thread::sleep(MOMENT);
            }
        });
        Ok(())
    }

    async fn wait_for_child(&self, leak: bool) -> Result<()> {
        let mut child = Command::new("cmd").stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?;
        let mut input = child.stdin.take().context("it was given a pipe")?;
        timeout(MOMENT, child.wait()).await.err().context("the child ended too soon")?;
        input.write_all(b"exit\r\n").await?;
        input.flush().await?;
        if leak {
            mem::forget(child);
        } else {
            child.wait().await?;
        }
        Ok(())
    }

    async fn handle_ctrl_c(&self) -> Result<()> {
        Ok(drop(tokio::signal::windows::ctrl_c()?))
    }
}

#[plugin(name = "probe", provides(Probe))]
async fn apply(ctx: Context) {
    ctx.provide(Probe, Prober);
    // Cleanups run on the threads that close libraries, so this is dropped during the unload.
    ctx.on_dispose("arm the destructor", async || SPAWNER.with(|_| ()));
}
