//! The host's end: accepts clients, and answers each on a task of its own.

use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_all;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::task::JoinSet;
use tracing::warn;

use super::transport::{Listener, Stream};
use super::{ControlError, MAX_REQUEST_BYTES, Reply, address, to_line};

/// Accepting fails when descriptors run out, and would fail again at once.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// The claim to be the one host for a config file. Dropping it removes the socket.
pub struct Server {
    listeners: Vec<Listener>,
}

impl Server {
    /// Must be called inside a tokio runtime. Clients wait until [`serve`](Self::serve) runs.
    pub fn bind(config_path: &Path) -> Result<Self, ControlError> {
        let bind = |name: &String| {
            Listener::bind(name)?.ok_or_else(|| ControlError::AlreadyRunning(config_path.into()))
        };
        let listeners = address::names(config_path)?.iter().map(bind).collect::<Result<_, _>>()?;
        Ok(Self { listeners })
    }

    /// Answers requests until this future is dropped, which cancels the handlers still running.
    pub async fn serve<Request, Answer>(
        self,
        handler: impl Fn(Request) -> Answer + Send + Sync + 'static,
    ) -> Infallible
    where
        Request: DeserializeOwned + Send + 'static,
        Answer: Future<Output = Reply> + Send + 'static,
    {
        let handler = Arc::new(handler);
        let mut clients = JoinSet::new();
        loop {
            match self.accept().await {
                Ok(stream) => drop(clients.spawn(converse(stream, handler.clone()))),
                Err(error) => {
                    warn!("cannot accept a control connection: {error}");
                    tokio::time::sleep(ACCEPT_RETRY).await;
                }
            }
            while clients.try_join_next().is_some() {}
        }
    }

    async fn accept(&self) -> io::Result<Stream> {
        let accepts = self.listeners.iter().map(|listener| Box::pin(listener.accept()));
        select_all(accepts).await.0
    }
}

async fn converse<Request: DeserializeOwned, Answer: Future<Output = Reply>>(
    stream: Stream,
    handler: Arc<impl Fn(Request) -> Answer>,
) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut line = Vec::new();
        let limit = MAX_REQUEST_BYTES as u64 + 1;
        if (&mut stream).take(limit).read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        if line.len() > MAX_REQUEST_BYTES {
            let refusal = Reply::Err(ControlError::TooLarge.to_string());
            return stream.write_all(&to_line(&refusal)?).await;
        }
        let reply = match serde_json::from_slice(&line) {
            Ok(request) => handler(request).await,
            Err(error) => Err(format!("the host does not understand the request: {error}")),
        };
        stream.write_all(&to_line(&reply)?).await?;
    }
}
