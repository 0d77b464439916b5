//! How much a replica takes on at once, and the tasks that a shutdown waits for.

use std::{
    collections::{HashMap, hash_map::Entry},
    hash::{BuildHasher, RandomState},
    pin::Pin,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::JoinHandle,
    time::timeout,
};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use crate::{ending::NoRoom, limits::Limits, principal::Principal, storage::PATIENCE};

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
    /// How many one principal may hold, and how many each does. Those that hold none are left out.
    share: usize,
    held: Arc<Mutex<HashMap<u64, usize>>>,
    hasher: RandomState,
}

/// One of a principal's places.
#[derive(Debug)]
struct Held(Arc<Mutex<HashMap<u64, usize>>>, u64);

impl Places {
    fn new(limit: usize, share: f64) -> Self {
        let (free, (held, hasher)) = (Semaphore::new(limit.min(Semaphore::MAX_PERMITS)).into(), Default::default());
        Self { free, limit, share: ((limit as f64 * share) as usize).max(1), held, hasher }
    }

    /// Counts a place towards its principal's share, or gives the size of a share that is used up.
    fn hold(&self, principal: Option<&Principal>) -> Result<Option<Held>, usize> {
        let Some(principal) = principal.map(|principal| self.hasher.hash_one(principal)) else { return Ok(None) };
        match self.held.lock().entry(principal).or_default() {
            count if *count >= self.share => return Err(self.share),
            count => *count += 1,
        }
        Ok(Some(Held(self.held.clone(), principal)))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Entry::Occupied(mut count) = self.0.lock().entry(self.1) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }
}

/// The place of a round, which a shutdown waits for.
#[derive(Debug)]
pub struct RoundPlace {
    _place: (OwnedSemaphorePermit, Option<Held>),
    _awaited: TaskTrackerToken,
}

/// The place of a request that only waits: a listener, a duplicate, or a legacy call that has asked.
#[derive(Debug)]
pub struct StreamPlace {
    _place: (OwnedSemaphorePermit, Option<Held>),
}

impl Admission {
    pub fn new(limits: &Limits) -> Self {
        let halted = CancellationToken::new();
        Self {
            rounds: Places::new(limits.running_rounds, limits.share_of_replica),
            streams: Places::new(limits.streams, limits.share_of_replica),
            tasks: TaskTracker::new(),
            closing: halted.child_token(),
            halted,
        }
    }

    pub fn round(&self, principal: Option<&Principal>) -> Result<RoundPlace, NoRoom> {
        // Taken before the check, so that a shutdown either refuses this round or waits for it.
        let awaited = self.delay_shutdown();
        if self.has_shut_down() {
            return Err(NoRoom::ShuttingDown);
        }
        let place = self.rounds.free.clone().try_acquire_owned().or(Err(NoRoom::RunningRounds(self.rounds.limit)))?;
        let held = self.rounds.hold(principal).map_err(NoRoom::ShareOfRounds)?;
        Ok(RoundPlace { _place: (place, held), _awaited: awaited })
    }

    /// The place of a call's undos, which count as a round. They can start during a shutdown, since that ends calls,
    /// and this may be the only replica.
    pub fn undo(&self) -> Option<RoundPlace> {
        Some(RoundPlace {
            _place: (self.rounds.free.clone().try_acquire_owned().ok()?, None),
            _awaited: self.delay_shutdown(),
        })
    }

    pub fn stream(&self, principal: Option<&Principal>) -> Result<StreamPlace, NoRoom> {
        let place = self.streams.free.clone().try_acquire_owned().or(Err(NoRoom::Streams(self.streams.limit)))?;
        Ok(StreamPlace { _place: (place, self.streams.hold(principal).map_err(NoRoom::ShareOfStreams)?) })
    }

    /// A shutdown waits for this to be dropped, up to its deadline.
    pub fn delay_shutdown(&self) -> TaskTrackerToken {
        self.tasks.token()
    }

    /// Spawns a task that a shutdown waits for. A halt drops the task, whose result is then `None`.
    pub fn spawn<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> JoinHandle<Option<T>> {
        self.tasks.spawn(self.until_halted(task))
    }

    pub fn unless_halted<T>(&self, work: Pin<&mut impl Future<Output = T>>) -> impl Future<Output = Option<T>> {
        unless_cancelled(&self.halted, work)
    }

    fn until_halted<F: Future>(&self, task: F) -> impl Future<Output = Option<F::Output>> + use<F> {
        let (halted, task) = (self.halted.clone(), Box::pin(task));
        async move { unless_cancelled(&halted, task).await }
    }

    /// Runs a task that lasts as long as the replica.
    pub fn spawn_until_halted(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.until_halted(task));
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
/// The work is behind a pointer, since this future would otherwise hold it three times over.
async fn unless_cancelled<T>(token: &CancellationToken, work: impl Future<Output = T> + Unpin) -> Option<T> {
    tokio::select! {
        biased;
        () = token.cancelled() => None,
        result = work => Some(result),
    }
}
