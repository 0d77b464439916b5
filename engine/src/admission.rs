//! How much a replica takes on at once, and the tasks that a shutdown waits for.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::JoinHandle,
    time::timeout,
};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use crate::{ending::NoRoom, limits::Limits, storage::PATIENCE};

#[derive(Debug)]
pub struct Admission {
    rounds: Places,
    streams: Places,
    tasks: TaskTracker,
    /// A shutdown cancels `closing` first, to close streams, and `halted` last, to drop whatever still runs.
    closing: CancellationToken,
    halted: CancellationToken,
}

#[derive(Debug)]
struct Places {
    free: Arc<Semaphore>,
    limit: usize,
}

impl Places {
    fn new(limit: usize) -> Self {
        Self { free: Arc::new(Semaphore::new(limit.min(Semaphore::MAX_PERMITS))), limit }
    }
}

/// The place of a round, which a shutdown waits for.
#[derive(Debug)]
pub struct RoundPlace {
    _place: OwnedSemaphorePermit,
    _awaited: TaskTrackerToken,
}

/// The place of a request that only waits: a listener, a duplicate, or a legacy call that has asked.
#[derive(Debug)]
pub struct StreamPlace {
    _place: OwnedSemaphorePermit,
}

impl Admission {
    pub fn new(limits: &Limits) -> Self {
        let halted = CancellationToken::new();
        Self {
            rounds: Places::new(limits.running_rounds),
            streams: Places::new(limits.streams),
            tasks: TaskTracker::new(),
            closing: halted.child_token(),
            halted,
        }
    }

    pub fn round(&self) -> Result<RoundPlace, NoRoom> {
        self.admit(self.rounds.free.clone().try_acquire_owned().ok())
    }

    /// Waits up to `wait` for a place, for a round that its client could not send again. It gives up when `cancel`
    /// fires or the replica shuts down.
    pub async fn round_within(&self, wait: Duration, cancel: &CancellationToken) -> Result<RoundPlace, NoRoom> {
        let place = tokio::select! {
            biased;
            place = self.rounds.free.clone().acquire_owned() => place.ok(),
            () = cancel.cancelled() => None,
            () = self.closing.cancelled() => None,
            () = tokio::time::sleep(wait) => None,
        };
        self.admit(place)
    }

    fn admit(&self, place: Option<OwnedSemaphorePermit>) -> Result<RoundPlace, NoRoom> {
        // Taken before the check, so that a shutdown either refuses this round or waits for it.
        let awaited = self.delay_shutdown();
        if self.has_shut_down() {
            return Err(NoRoom::ShuttingDown);
        }
        Ok(RoundPlace { _place: place.ok_or(NoRoom::RunningRounds(self.rounds.limit))?, _awaited: awaited })
    }

    pub fn stream(&self) -> Result<StreamPlace, NoRoom> {
        let place = self.streams.free.clone().try_acquire_owned();
        Ok(StreamPlace { _place: place.map_err(|_| NoRoom::Streams(self.streams.limit))? })
    }

    /// A shutdown waits for this to be dropped, up to its deadline.
    pub fn delay_shutdown(&self) -> TaskTrackerToken {
        self.tasks.token()
    }

    /// Spawns a task that a shutdown waits for. A halt drops the task, whose result is then `None`.
    pub fn spawn<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> JoinHandle<Option<T>> {
        self.tasks.spawn(unless_cancelled(self.halted.clone(), Box::pin(task)))
    }

    pub async fn unless_halted<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        unless_cancelled(self.halted.clone(), work).await
    }

    /// Runs a task that lasts as long as the replica.
    pub fn spawn_until_halted(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(unless_cancelled(self.halted.clone(), task));
    }

    /// Cancelled when streams should close.
    pub fn closing(&self) -> &CancellationToken {
        &self.closing
    }

    pub fn halted(&self) -> &CancellationToken {
        &self.halted
    }

    pub fn has_shut_down(&self) -> bool {
        self.tasks.is_closed()
    }

    /// Drops every round and background task now.
    pub fn halt(&self) {
        self.tasks.close();
        self.halted.cancel();
    }

    pub async fn shut_down(&self, deadline: Duration) {
        self.tasks.close();
        self.closing.cancel();
        if timeout(deadline, self.tasks.wait()).await.is_err() {
            tracing::warn!("the shutdown deadline has passed; dropping running rounds");
        }
        self.halt();
        timeout(PATIENCE, self.tasks.wait()).await.ok();
    }
}

/// The token is checked first, so that a halted replica runs not one poll more of anyone's code.
async fn unless_cancelled<T>(token: CancellationToken, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        () = token.cancelled() => None,
        result = work => Some(result),
    }
}
