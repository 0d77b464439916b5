//! Puts the operations of concurrent callers in one statement. A statement's planning, its transaction and its commit
//! cost Postgres more than the rows of a write.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::{
    sync::{Semaphore, mpsc, oneshot},
    time::timeout,
};

use super::{failure::Failure, pool::Pool};
use crate::StoreError;

const MOST_OPERATIONS: usize = 32;
/// An operation of more bytes than this goes by itself, so that small ones do not wait for its transfer.
const LARGE: usize = 32 << 10;
/// How long the next batch waits for the one in flight, and so grows. After that it takes another connection, since the
/// server may be far away, or that batch may be waiting for a lock.
const HEAD_START: Duration = Duration::from_millis(10);

pub trait Operation: Send + Sync + Sized + 'static {
    type Reply: Send;

    fn key(&self) -> &[u8];

    /// The bytes that it sends.
    fn size(&self) -> usize;

    /// Gives a reply for each operation. They come in the order of their keys.
    fn run(pool: &Pool, operations: &[&Self]) -> impl Future<Output = Result<Vec<Self::Reply>, Failure>> + Send;
}

struct Job<O: Operation> {
    operation: O,
    caller: oneshot::Sender<Result<O::Reply, StoreError>>,
}

/// Its task ends when this is dropped.
pub struct Batcher<O: Operation> {
    pool: Pool,
    queue: mpsc::UnboundedSender<Job<O>>,
}

impl<O: Operation> Batcher<O> {
    pub fn new(pool: Pool) -> Self {
        let (queue, jobs) = mpsc::unbounded_channel();
        tokio::spawn(gather(pool.clone(), jobs));
        Self { pool, queue }
    }

    /// If this is dropped while the operation is queued, it is not sent.
    pub async fn run(&self, operation: O) -> Result<O::Reply, StoreError> {
        let (caller, reply) = oneshot::channel();
        let job = Job { operation, caller };
        if job.operation.size() > LARGE {
            Box::pin(send_alone(&self.pool, job)).await;
        } else {
            self.queue.send(job).ok();
        }
        reply.await.unwrap_or_else(|_| Err(Failure::Stopped.into()))
    }
}

async fn gather<O: Operation>(pool: Pool, mut jobs: mpsc::UnboundedReceiver<Job<O>>) {
    let in_flight = Arc::new(Semaphore::new(pool.settings.pool_size));
    while let Some(first) = jobs.recv().await {
        let turn = in_flight.clone().acquire_owned().await;
        crate::queue::let_others_join(&jobs).await;
        let queued = std::iter::once(first).chain(std::iter::from_fn(|| jobs.try_recv().ok()));
        let mut batch: Vec<_> = queued.filter(|job| !job.caller.is_closed()).take(MOST_OPERATIONS).collect();
        if batch.is_empty() {
            continue;
        }
        batch.sort_by(|one, other| one.operation.key().cmp(other.operation.key()));
        let pool = pool.clone();
        let sending = tokio::spawn(async move {
            send(&pool, batch).await;
            drop(turn);
        });
        timeout(HEAD_START, sending).await.ok();
    }
}

async fn send<O: Operation>(pool: &Pool, batch: Vec<Job<O>>) {
    match O::run(pool, &batch.iter().map(|job| &job.operation).collect::<Vec<_>>()).await {
        // Nothing was written. One operation's fault, such as a record that stays locked, must not fail the others.
        Err(failure) if failure.rejection().is_some() && batch.len() > 1 => {
            let awaited = batch.into_iter().filter(|job| !job.caller.is_closed());
            join_all(awaited.map(|job| send_alone(pool, job))).await;
        }
        replies => answer(batch, replies),
    }
}

async fn send_alone<O: Operation>(pool: &Pool, job: Job<O>) {
    let replies = O::run(pool, &[&job.operation]).await;
    answer(vec![job], replies);
}

fn answer<O: Operation>(batch: Vec<Job<O>>, replies: Result<Vec<O::Reply>, Failure>) {
    match replies {
        Ok(replies) => batch.into_iter().zip(replies).for_each(|(job, reply)| _ = job.caller.send(Ok(reply))),
        Err(failure) => batch.into_iter().for_each(|job| _ = job.caller.send(Err(failure.to_store_error()))),
    }
}
