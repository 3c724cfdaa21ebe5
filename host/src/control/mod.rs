//! The local socket through which commands reach a running host. Only its user can open it.
//!
//! Each request is one line of JSON, and is answered by one line: `{"Ok": value}` or
//! `{"Err": "message"}`. What the requests mean is the handler's business.

mod address;
mod server;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod transport;

use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

pub use server::Server;

const MAX_REQUEST_BYTES: usize = 16 << 20;

type Reply = Result<Value, String>;

#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    #[error("no host is running for {0}; start it with `aalis-host --config \"{0}\"`")]
    NoHost(PathBuf),
    #[error("a host is already running for {0}; stop it first, or use another config file")]
    AlreadyRunning(PathBuf),
    #[error("the request is larger than 16 MiB; put the data in a file and send its path")]
    TooLarge,
    #[error("the host closed the connection without an answer; see its log")]
    NoAnswer,
    /// The handler's own error.
    #[error("{0}")]
    Failed(String),
    #[error("the control socket failed: {0}")]
    Io(#[from] io::Error),
}

/// Sends one request to the host that runs `config_path`, and waits as long as it takes.
pub async fn request(config_path: &Path, request: &impl Serialize) -> Result<Value, ControlError> {
    let request = to_line(request)?;
    if request.len() > MAX_REQUEST_BYTES {
        return Err(ControlError::TooLarge);
    }
    let mut stream = BufReader::new(connect(config_path).await?);
    stream.write_all(&request).await?;
    let mut reply = Vec::new();
    stream.read_until(b'\n', &mut reply).await?;
    if !reply.ends_with(b"\n") {
        return Err(ControlError::NoAnswer);
    }
    serde_json::from_slice::<Reply>(&reply).map_err(io::Error::from)?.map_err(ControlError::Failed)
}

/// The socket or pipe on which the host for `config_path` listens, for other clients.
pub fn address(config_path: &Path) -> io::Result<PathBuf> {
    Ok(transport::address(&address::names(config_path)?[0]))
}

async fn connect(config_path: &Path) -> Result<transport::Stream, ControlError> {
    for name in address::names(config_path)? {
        match transport::connect(&name).await {
            Err(error) if means_no_listener(&error) => {}
            connected => return Ok(connected?),
        }
    }
    Err(ControlError::NoHost(config_path.into()))
}

fn means_no_listener(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused)
}

fn to_line(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}
