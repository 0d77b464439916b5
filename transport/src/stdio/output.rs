//! Lines to standard output, written on a thread of their own.

use std::{
    io::{self, Write},
    sync::Arc,
};

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use mrtr_engine::{__private::serving::Link, RawJson};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::message::write;

/// How many notifications may wait to be written.
const BACKLOG: usize = 64;

#[derive(Clone)]
pub struct Output {
    /// `None` ends the writer.
    queue: mpsc::UnboundedSender<Option<(Bytes, Option<OwnedSemaphorePermit>)>>,
    backlog: Arc<Semaphore>,
    broken: CancellationToken,
}

impl Output {
    /// The receiver hears when the writer has ended.
    pub fn to_stdout() -> (Self, oneshot::Receiver<()>) {
        let ((queue, mut queued), (has_ended, ended)) = (mpsc::unbounded_channel(), oneshot::channel());
        let output = Self { queue, backlog: Arc::new(Semaphore::new(BACKLOG)), broken: CancellationToken::new() };
        let broken = output.broken.clone();
        std::thread::spawn(move || {
            while let Some(Some((message, _place))) = queued.blocking_recv() {
                if let Err(error) = io::stdout().write_all(&[&message[..], b"\n"].concat()) {
                    tracing::warn!(%error, "standard output cannot be written");
                    broken.cancel();
                    break;
                }
            }
            has_ended.send(()).ok();
        });
        (output, ended)
    }

    /// Never waits, since a client may write all of its requests before it reads anything.
    pub fn push(&self, message: Bytes) {
        self.queue.send(Some((message, None))).ok();
    }

    /// Sends a notification. It waits while the client is not reading, since the number of notifications is not bounded
    /// by the client's requests.
    pub async fn send(&self, message: Bytes) {
        let place = self.backlog.clone().acquire_owned().await.ok();
        self.queue.send(Some((message, place))).ok();
    }

    /// Cancelled when the client has closed its end.
    pub fn broken(&self) -> &CancellationToken {
        &self.broken
    }

    /// Ends the writer after what has been queued, even if a handler has kept its context.
    pub fn close(&self) {
        self.queue.send(None).ok();
    }
}

impl Link for Output {
    fn notify(&self, method: &str, params: RawJson) -> BoxFuture<'_, ()> {
        self.send(write::notification(method, params)).boxed()
    }
}
