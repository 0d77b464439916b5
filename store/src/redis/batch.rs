//! Sends the commands of concurrent requests together. Alone, each costs a system call and a
//! wake-up on both sides, which is most of what Redis adds to a confirmation.

use redis::{
    Cmd, Pipeline, RedisResult, Value,
    aio::{ConnectionLike, MultiplexedConnection},
};
use tokio::sync::{mpsc, oneshot};

use super::connection::in_time;

type Waiting = (Cmd, oneshot::Sender<RedisResult<Value>>);

/// The connection closes when this is dropped.
pub struct Batcher(mpsc::UnboundedSender<Waiting>);

impl Batcher {
    pub fn new(connection: MultiplexedConnection) -> Self {
        let (sender, commands) = mpsc::unbounded_channel();
        tokio::spawn(run(connection, commands));
        Self(sender)
    }

    pub async fn send(&self, command: Cmd) -> RedisResult<Value> {
        let (sender, reply) = oneshot::channel();
        self.0.send((command, sender)).ok();
        reply.await.unwrap_or_else(|_| Err(std::io::Error::from(std::io::ErrorKind::BrokenPipe).into()))
    }
}

/// One batch is in flight at a time, so batches grow with the load, and a command waits out at most
/// one round trip besides its own. A batch is a pipeline, not a transaction: each command succeeds or
/// fails alone.
async fn run(mut connection: MultiplexedConnection, mut commands: mpsc::UnboundedReceiver<Waiting>) {
    let (mut pipeline, mut callers) = (Pipeline::new(), Vec::new());
    while let Some(first) = commands.recv().await {
        // Lets the tasks that are ready add theirs. With none, it costs no wait.
        tokio::task::yield_now().await;
        pipeline.clear();
        let batch = std::iter::once(first).chain(std::iter::from_fn(|| commands.try_recv().ok()));
        for (command, caller) in batch.filter(|(_, caller)| !caller.is_closed()) {
            pipeline.add_command(command);
            callers.push(caller);
        }
        if callers.is_empty() {
            continue;
        }
        match in_time(connection.req_packed_commands(&pipeline, 0, callers.len())).await {
            Ok(replies) => {
                callers.drain(..).zip(replies).for_each(|(caller, reply)| _ = caller.send(reply.extract_error()))
            }
            // The connection is of no more use, and those who are queued learn so at once.
            Err(error) => return callers.into_iter().for_each(|caller| _ = caller.send(Err(error.clone()))),
        }
    }
}
