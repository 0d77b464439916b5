//! A task's round. No request watches it, so it shows that it is alive through its pulse, and learns of a cancellation
//! from the bus or its log.

mod announcing;
mod becoming;
mod running;

use std::{future::pending, time::Duration};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub(super) use self::{announcing::Unannounced, becoming::Detour};
use super::{Round, worker::Place};
use crate::{
    log::{format::Progress, review::Reviews, task::TaskState},
    observe::EventKind,
    replay::Replay,
    storage::{Journal, Stop, deadline},
};

/// How many characters of a progress message are kept.
const LONGEST_MESSAGE: usize = 1000;

/// The extra part of a job whose call is a task.
pub struct TaskPart {
    pub ttl: Duration,
    pub(super) slot: Option<u64>,
    /// The task's reviews as they stood when the round began.
    reviews: Reviews,
    /// Cancelled when the client cancels the task, or an operator revokes it.
    cancelled: CancellationToken,
    /// The token that the handler sees. It fires with `cancelled`, at a shutdown, or when the task has been ended or
    /// taken over by someone else.
    pub stop: CancellationToken,
    progress: Mutex<Option<Progress>>,
    /// Tells the pulse that the progress or the steps have changed.
    changed: Notify,
}

impl TaskPart {
    pub fn new(task: &TaskState) -> Self {
        let cancelled = CancellationToken::new();
        let (stop, progress, changed) = (cancelled.child_token(), Mutex::default(), Notify::new());
        Self { ttl: task.ttl, slot: task.slot, reviews: task.reviews.clone(), cancelled, stop, progress, changed }
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.is_cancelled()
    }

    pub fn report_progress(&self, done: f64, total: Option<f64>, message: Option<&str>) {
        if done.is_finite() {
            let message = message.map(|message| message.chars().take(LONGEST_MESSAGE).collect());
            *self.progress.lock() = Some(Progress { done, total: total.filter(|total| total.is_finite()), message });
            self.changed.notify_one();
        }
    }

    /// Writes what is pending while the round runs, and learns what others have added.
    pub(super) async fn flush(&self, round: &Round, journal: &mut Journal) -> Result<(), Stop> {
        // The runner appends the cancellation itself. If it records steps without a pause, the canceller's conditional
        // append could lose the race for ever.
        if self.is_cancelled() {
            journal.cancel();
        }
        let flushed = journal.flush(self.ttl + round.job.env.timing.lease, deadline()).await;
        if flushed.is_ok() && journal.take_own_cancellation() {
            round.witness().observe(EventKind::TaskCancelled);
        }
        if journal.is_cancelled() {
            self.cancelled.cancel();
        }
        // A poll has found the round interrupted, and nobody will get its result.
        if matches!(flushed, Err(Stop::Lost)) {
            self.stop.cancel();
        }
        flushed
    }
}

impl Round {
    /// Holds the calling code, and has the round suspend once nothing is at work.
    pub async fn pause<Never>(&self) -> Never {
        self.replay(Replay::pause);
        pending().await
    }

    /// Whether the round should pause in place of starting a step, so that another replica goes on with it. A resumable
    /// task does this during a shutdown, but only in the handler itself. A step or spawned task that paused would keep
    /// the round from ever suspending.
    pub(super) fn should_leave_to_a_successor(&self) -> bool {
        let job = &self.job;
        job.task.as_ref().is_some_and(|task| !task.is_cancelled())
            && job.subject.terms.resumable
            && job.env.admission.closing().is_cancelled()
            && matches!(self.place(), Place::Handler)
    }

    /// Tells a task's pulse that a step has started or finished.
    pub(super) fn note_change(&self) {
        if let Some(task) = &self.job.task {
            task.changed.notify_one();
        }
    }
}
