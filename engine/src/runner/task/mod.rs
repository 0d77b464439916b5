//! A task's round. Nobody waits for it, so it shows through its pulse that it lives, and hears of a
//! cancellation through its log.

mod becoming;
mod running;

use std::{future::pending, time::Duration};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub(super) use self::becoming::{Detour, Unannounced};
use super::{Round, worker::Place};
use crate::{
    log::{format::Progress, review::Reviews, task::TaskState},
    observe::EventKind,
    replay::Replay,
    storage::{Journal, Stop, deadline},
};

/// How many characters of a progress message are kept.
const LONGEST_MESSAGE: usize = 1000;

/// What a job has besides when its call is a task.
pub struct TaskPart {
    pub ttl: Duration,
    pub(super) slot: Option<u64>,
    /// Those that it had when the round began.
    reviews: Reviews,
    /// The client has cancelled the task, or an operator has revoked it.
    cancelled: CancellationToken,
    /// What the handler sees as its cancellation: that, a shutdown, or the task's end without it.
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
        // A round that records steps without a pause could keep the canceller's own append out for ever.
        if self.is_cancelled() {
            journal.cancel();
        }
        let flushed = journal.flush(self.ttl + round.job.env.timing.lease, deadline()).await;
        if flushed.is_ok() && journal.take_own_cancellation() {
            round.witness().observe(EventKind::Cancelled);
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

    /// A resumable task starts no step on a replica that is shutting down. Only the handler itself can be
    /// held there: a step or a spawned task that waited would keep the round from ever suspending.
    pub(super) fn should_leave_to_a_successor(&self) -> bool {
        let job = &self.job;
        job.task.as_ref().is_some_and(|task| !task.is_cancelled())
            && job.subject.terms.resumable
            && job.env.admission.closing().is_cancelled()
            && matches!(self.place(), Place::Handler)
    }

    /// A step has started or finished.
    pub(super) fn note_change(&self) {
        if let Some(task) = &self.job.task {
            task.changed.notify_one();
        }
    }
}
