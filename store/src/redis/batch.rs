//! Sends the small commands of concurrent requests together. Alone, each costs a system call and a
//! wake-up on both sides. Operations also share a run of their script, with its reading of the epoch.

use futures::{TryStreamExt, stream::FuturesUnordered};
use redis::{
    Pipeline, RedisResult, Value,
    aio::{ConnectionLike, MultiplexedConnection},
};
use tokio::sync::{mpsc, oneshot};

use super::{
    failure::{Failure, in_time},
    request::{Bundle, Request},
};

/// A batch stops growing here. What stays in the queue can still be withdrawn by its caller.
const BATCH_BYTES: usize = 256 << 10;

/// The `redis` crate reports nothing of a pipeline until its last reply. So a batch is sent in parts
/// of this many requests, and each part that is answered shows that the connection is alive.
const PART_LEN: usize = 32;

type Caller = oneshot::Sender<Result<Value, Failure>>;
type Queue = mpsc::UnboundedReceiver<(Request, Caller)>;

/// The connection closes when this is dropped.
pub struct Batcher(mpsc::UnboundedSender<(Request, Caller)>);

impl Batcher {
    pub fn new(connection: MultiplexedConnection) -> Self {
        let (sender, queue) = mpsc::unbounded_channel();
        tokio::spawn(run(connection, queue));
        Self(sender)
    }

    pub fn has_failed(&self) -> bool {
        self.0.is_closed()
    }

    /// If this is dropped while the request is queued, the request is not sent.
    pub async fn send(&self, request: Request) -> Result<Value, Failure> {
        let (caller, reply) = oneshot::channel();
        self.0.send((request, caller)).map_err(|_| Failure::Connect("the connection was lost".into()))?;
        let dropped = || Failure::Command(std::io::Error::from(std::io::ErrorKind::BrokenPipe).into());
        reply.await.unwrap_or_else(|_| Err(dropped()))
    }
}

/// A pipeline, not a transaction: each command succeeds or fails alone.
#[derive(Default)]
struct Part(Vec<(Bundle, Vec<Caller>)>);

impl Part {
    fn add(&mut self, request: Request, caller: Caller) {
        match self.0.iter_mut().find(|(bundle, _)| bundle.can_take(&request)) {
            Some((bundle, callers)) => {
                bundle.add(request);
                callers.push(caller);
            }
            None => self.0.push((Bundle::of(request), vec![caller])),
        }
    }

    async fn send(&mut self, mut connection: MultiplexedConnection) -> RedisResult<()> {
        let mut pipeline = Pipeline::with_capacity(self.0.len());
        self.0.iter().for_each(|(bundle, _)| _ = pipeline.add_command(bundle.command()));
        let replies = connection.req_packed_commands(&pipeline, 0, self.0.len()).await?;
        for ((bundle, callers), reply) in self.0.drain(..).zip(replies) {
            callers.into_iter().zip(bundle.split(reply)).for_each(|(caller, reply)| _ = caller.send(reply));
        }
        Ok(())
    }
}

/// One batch is in flight at a time, so batches grow with the load.
async fn run(connection: MultiplexedConnection, mut queue: Queue) {
    while let Some(first) = queue.recv().await {
        crate::queue::let_others_join(&queue).await;
        let mut batch = gather(first, &mut queue);
        if let Err(error) = send(&connection, &mut batch).await {
            // The connection is of no more use, and those who are queued learn so at once.
            queue.close();
            for caller in batch.into_iter().flat_map(|part| part.0).flat_map(|(_, callers)| callers) {
                caller.send(Err(Failure::Command(error.clone()))).ok();
            }
            while let Some((_, caller)) = queue.recv().await {
                caller.send(Err(Failure::connect(error.clone()))).ok();
            }
        }
    }
}

fn gather(first: (Request, Caller), queue: &mut Queue) -> Vec<Part> {
    let (mut batch, mut bytes) = (Vec::<Part>::new(), 0);
    let queued = std::iter::once(first).chain(std::iter::from_fn(|| queue.try_recv().ok()));
    for (index, (request, caller)) in queued.filter(|(_, caller)| !caller.is_closed()).enumerate() {
        if index % PART_LEN == 0 {
            batch.push(Part::default());
        }
        bytes += request.size;
        batch[index / PART_LEN].add(request, caller);
        if bytes >= BATCH_BYTES {
            break;
        }
    }
    batch
}

async fn send(connection: &MultiplexedConnection, batch: &mut [Part]) -> RedisResult<()> {
    if let [part] = batch {
        return in_time(part.send(connection.clone())).await;
    }
    let mut parts: FuturesUnordered<_> = batch.iter_mut().map(|part| part.send(connection.clone())).collect();
    while in_time(parts.try_next()).await?.is_some() {}
    Ok(())
}
