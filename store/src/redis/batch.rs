//! Sends the small commands of concurrent requests together. Alone, each costs a system call and a
//! wake-up on both sides, which is most of what Redis adds to a confirmation.

use futures::{TryStreamExt, stream::FuturesUnordered};
use redis::{
    Pipeline, RedisResult, Value,
    aio::{ConnectionLike, MultiplexedConnection},
};
use tokio::sync::{mpsc, oneshot};

use super::{
    failure::{Failure, in_time},
    request::Request,
};

/// A batch stops growing here. What stays in the queue can still be withdrawn by its caller.
const BATCH_BYTES: usize = 256 << 10;

/// The `redis` crate reports nothing of a pipeline until its last reply. So a batch is sent in parts
/// of this many requests, and each part that is answered shows that the connection is alive.
const PART_LEN: usize = 32;

/// How often a batch yields before it is sent. Each yield lets in the requests that have reached this process
/// meanwhile, and more yields gained nothing.
const MOST_YIELDS: usize = 4;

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
struct Part {
    pipeline: Pipeline,
    /// One for each command, and `None` where nobody wants the reply.
    callers: Vec<Option<Caller>>,
}

impl Part {
    fn add(&mut self, request: Request, caller: Caller) {
        for command in request.into_commands() {
            self.pipeline.add_command(command);
        }
        self.callers.resize_with(self.pipeline.len() - 1, || None);
        self.callers.push(Some(caller));
    }

    async fn send(&mut self, mut connection: MultiplexedConnection) -> RedisResult<()> {
        let replies = connection.req_packed_commands(&self.pipeline, 0, self.callers.len()).await?;
        for (caller, reply) in self.callers.drain(..).zip(replies) {
            if let Some(caller) = caller {
                caller.send(reply.extract_error().map_err(Failure::Command)).ok();
            }
        }
        Ok(())
    }
}

/// One batch is in flight at a time, so batches grow with the load.
async fn run(connection: MultiplexedConnection, mut queue: Queue) {
    while let Some(first) = queue.recv().await {
        // Yields for as long as other tasks keep adding requests. If no other task is ready, this adds no delay.
        for _ in 0..MOST_YIELDS {
            let queued = queue.len();
            tokio::task::yield_now().await;
            if queue.len() == queued {
                break;
            }
        }
        let mut batch = gather(first, &mut queue);
        if let Err(error) = send(&connection, &mut batch).await {
            // The connection is of no more use, and those who are queued learn so at once.
            queue.close();
            for caller in batch.into_iter().flat_map(|part| part.callers).flatten() {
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
