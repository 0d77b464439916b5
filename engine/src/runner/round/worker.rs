//! Workers: the steps, memos and resolvers that are running. A round waits for them before it drops its handler.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::Poll,
};

use futures::task::AtomicWaker;

use super::Round;
use crate::log::format::Attempt;

tokio::task_local! {
    /// Set while a round's handler, or a worker of that round, is being polled.
    static PLACE: (Attempt, Place);
}

/// Where in a round some code is being polled.
#[derive(Clone)]
pub(super) enum Place {
    Handler,
    Worker(Arc<Worker>),
    /// In a task that the handler has spawned, which the round cannot drop.
    SpawnedTask,
}

pub(super) struct Worker {
    pub name: String,
    pub is_step: bool,
    pub is_in_spawned_task: AtomicBool,
    was_polled: AtomicBool,
    must_stop: AtomicBool,
    waker: AtomicWaker,
}

impl Worker {
    /// Makes the worker's future be dropped when its current poll returns.
    pub fn stop(&self) {
        self.must_stop.store(true, SeqCst);
    }

    /// Returns whether the worker has been polled since the last probe, and wakes it. If anything still awaits the
    /// worker, the wake-up causes a poll, even if the worker is in a long wait.
    pub fn probe(&self) -> bool {
        let was_polled = self.was_polled.swap(false, SeqCst);
        self.waker.wake();
        was_polled
    }
}

/// The round waits for a worker until this is dropped.
pub struct AtWork<'a> {
    round: &'a Round,
    number: u64,
    worker: Arc<Worker>,
}

impl Round {
    pub(super) fn place(&self) -> Place {
        let place = PLACE.try_with(|(attempt, place)| (*attempt == self.attempt).then(|| place.clone()));
        place.ok().flatten().unwrap_or(Place::SpawnedTask)
    }

    pub(super) fn as_handler<F: Future>(&self, handler: F) -> impl Future<Output = F::Output> + use<F> {
        PLACE.scope((self.attempt, Place::Handler), handler)
    }

    /// The name of the step, memo or resolver that the caller is in.
    pub fn enclosing_work(&self) -> Option<String> {
        if let Place::Worker(worker) = self.place() { Some(worker.name.clone()) } else { None }
    }

    pub fn start_resolver(&self, name: String) -> AtWork<'_> {
        self.start_worker(&mut self.state.lock(), name, false)
    }

    pub(super) fn start_worker(&self, state: &mut super::State, name: String, is_step: bool) -> AtWork<'_> {
        let (is_in_spawned_task, was_polled, must_stop, waker) = Default::default();
        let worker = Arc::new(Worker { name, is_step, is_in_spawned_task, was_polled, must_stop, waker });
        state.workers_started += 1;
        state.workers.insert(state.workers_started, worker.clone());
        AtWork { round: self, number: state.workers_started, worker }
    }
}

impl AtWork<'_> {
    /// Runs the work. Returns `None` if the work was [stopped](Worker::stop) and dropped, as when it asks a question,
    /// which ends the call.
    pub async fn attend<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let (round, worker, mut work) = (self.round, &self.worker, pin!(work));
        poll_fn(|context| {
            let is_in_spawned_task = match round.place() {
                Place::Handler => false,
                Place::Worker(outer) => outer.is_in_spawned_task.load(SeqCst),
                Place::SpawnedTask => true,
            };
            worker.is_in_spawned_task.store(is_in_spawned_task, SeqCst);
            worker.was_polled.store(true, SeqCst);
            worker.waker.register(context.waker());
            let place = (round.attempt, Place::Worker(worker.clone()));
            let poll = PLACE.sync_scope(place, || work.as_mut().poll(context));
            if worker.must_stop.load(SeqCst) { Poll::Ready(None) } else { poll.map(Some) }
        })
        .await
    }
}

impl Drop for AtWork<'_> {
    fn drop(&mut self) {
        let mut state = self.round.state.lock();
        state.workers.remove(&self.number);
        if state.workers.is_empty() && state.replay.wants_to_halt() {
            self.round.may_halt.notify_one();
        }
    }
}
