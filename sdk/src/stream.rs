//! Streams: results that a service gives a piece at a time.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll, ready};

use aalis_abi::Outcome;
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
use tokio::sync::Mutex;

use crate::boundary::{Callee, Method, Request, Shared, handler};
use crate::callback::{deserialize_shared, serialize_shared};
use crate::{Context, Payload, Result};

pub(crate) const KEY: &str = "$stream";

/// One item, or none at the end. An `Option` would not tell the end from a null item.
type Item<T> = Vec<T>;
type Fetch<T> = Pin<Box<dyn Future<Output = Result<Item<T>>> + Send>>;

/// A handle to a stream in some context, made by [`Context::stream`]. It ends after an error.
/// Until it has ended or is dropped it counts as a running call, which a disposal or a reload waits
/// for. Its items cross as JSON.
pub struct Stream<T> {
    source: Option<Arc<Shared>>,
    /// The mutex only makes the stream `Sync`, and is never locked.
    fetch: Mutex<Option<Fetch<T>>>,
}

impl<T> Stream<T> {
    fn new(source: Shared) -> Self {
        Self { source: Some(Arc::new(source)), fetch: Mutex::new(None) }
    }
}

impl<T: Payload> Stream<T> {
    /// The next item, or `None` at the end.
    pub async fn next(&mut self) -> Option<Result<T>> {
        poll_fn(|context| futures_core::Stream::poll_next(Pin::new(&mut *self), context)).await
    }

    /// All remaining items, or the first error.
    pub async fn collect(mut self) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while let Some(item) = self.next().await {
            items.push(item?);
        }
        Ok(items)
    }
}

impl<T: Payload> futures_core::Stream for Stream<T> {
    type Item = Result<T>;

    fn poll_next(
        mut self: Pin<&mut Self>,
        context: &mut task::Context<'_>,
    ) -> Poll<Option<Result<T>>> {
        let Some(source) = self.source.clone() else { return Poll::Ready(None) };
        let fetch = self.fetch.get_mut();
        let fetching = fetch.get_or_insert_with(|| Box::pin(async move { source.call(()).await }));
        let item = ready!(fetching.as_mut().poll(context)).map(|mut item| item.pop()).transpose();
        *fetch = None;
        if !matches!(item, Some(Ok(_))) {
            self.source = None;
        }
        Poll::Ready(item)
    }
}

struct Source<S>(Mutex<Pin<Box<S>>>);

impl<T: Payload, S: futures_core::Stream<Item = Result<T>> + Send + 'static> Callee for Source<S> {
    type Subject = ();

    async fn call<'a>(&'a self, request: Request<'a>, (): ()) -> Outcome {
        let mut stream = self.0.lock().await;
        let item = poll_fn(|context| stream.as_mut().poll_next(context)).await;
        request.reply(&Method::<(), Item<T>>::only(), item.into_iter().collect())
    }
}

impl Context {
    /// Makes `items` readable by whoever is given the handle. It is polled only when they ask.
    pub fn stream<T: Payload>(
        &self,
        items: impl futures_core::Stream<Item = Result<T>> + Send + 'static,
    ) -> Stream<T> {
        let source = handler(&self.0.runtime, Source(Mutex::new(Box::pin(items))));
        Stream::new(self.0.scope.share(source, true))
    }
}

impl<T> Serialize for Stream<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let source =
            self.source.as_ref().ok_or_else(|| ser::Error::custom("the stream has ended"))?;
        serialize_shared(KEY, source, serializer)
    }
}

impl<'de, T> Deserialize<'de> for Stream<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_shared(KEY, deserializer).map(Self::new)
    }
}
