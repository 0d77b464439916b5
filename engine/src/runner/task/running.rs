//! Runs a task's round: keeps its pulse from before the claim until after the round, and records the task's end.

use std::{future::pending, time::Duration};

use futures::future::join;
use tokio::time::{Instant, sleep, timeout};

use super::TaskPart;
use crate::{
    ending::Cause,
    fleet::tasks::{Handover, PulseWriter},
    log::format::{Beat, CallEvent, Kept, Signal},
    observe::EventKind,
    reply::Final,
    report::Outcome,
    runner::{Attempted, Grounds, Round, claimed::Runner},
    storage::{Stop, as_refusal, deadline},
    timing::unix_ms,
};

/// The pulse is written no more often than this, however often progress is reported.
const BETWEEN_BEATS: Duration = Duration::from_millis(500);

impl Runner {
    pub(in crate::runner) async fn run_in_task(&mut self, write_by: Instant, grounds: Grounds) {
        let round = self.round.clone();
        let (env, key) = (&round.job.env, round.address.key());
        let task = round.job.task.as_deref().expect("the call is a task");
        let _awaited = env.admission.delay_shutdown();
        let _cancellable = env.tasks.hub.cancel_on_signal(key.clone(), task.cancelled.clone());
        let here = env.tasks.register_runner(key.clone(), round.attempt);
        // The pulse comes before the claim, so that no poll finds a claim without one.
        let (mut pulse, mut beat) =
            (env.tasks.pulse(&round.id, round.attempt).writer(env.timing.lease), Beat::default());
        round.refresh(task, &mut beat);
        if let (Err(error), ()) = join(pulse.beat(beat.clone(), write_by), round.hold_slot(task)).await {
            return self.leave(Attempted::Unwritten(as_refusal(error)));
        }
        tokio::select! {
            biased;
            () = self.run(write_by, grounds) => {}
            never = round.keep_pulse(task, &mut pulse, beat) => never,
            never = round.keep_slot_and_listing(task) => never,
            never = round.tell_of_shutdown(task) => never,
        }
        drop(here);
        let waking = async {
            if self.holds_lease {
                env.tasks.hub.send(Signal::Wake(key)).await;
            }
        };
        join(waking, pulse.discard()).await;
    }

    pub(in crate::runner) async fn finish_task(&mut self, task: &TaskPart, reply: Final, is_returned: bool) {
        let round = self.round.clone();
        let (job, ran) = (&round.job, round.ran());
        let revocation = self.journal.revocation.take().filter(|_| reply.is_failure());
        // To its client a revoked task has completed, with a tool error, since that client cancelled nothing.
        let is_cancelled = reply.is_failure() && task.is_cancelled() && revocation.is_none();
        let is_shut_down = reply.is_failure() && task.stop.is_cancelled() && job.env.admission.closing().is_cancelled();
        let cause = match (revocation, is_cancelled, is_shut_down, &reply) {
            (Some(revocation), ..) => Some(Cause::revoked(&revocation, true)),
            (_, true, ..) => Some(Cause::TaskCancelled { has_started: true }),
            (_, _, true, Final::Result(_)) => Some(Cause::TaskShutDown),
            _ => None,
        };
        let is_own = is_returned && cause.is_none();
        let knows_outcome = is_own || ran.is_known();
        let mut reply = match cause {
            Some(cause) => round.put_before(cause, reply, is_returned),
            None => reply,
        };
        let kept = round.keep(&mut reply, is_own);
        let is_only_copy = matches!(kept, Kept::Marker { .. });
        // The slot is released before the end is recorded, so that a client which sees the end can start another task
        // at once.
        job.env.tasks.release_slot(job.principal.as_ref(), task.slot, &round.id).await;
        // The canceller's own append may not have landed yet, and cannot follow the task's end. So the runner records
        // the cancellation too.
        if task.is_cancelled() {
            self.journal.cancel();
        }
        self.close_journal(CallEvent::Ended { kept, knows_outcome, is_cancelled });
        let recorded = self.record(&[]).await;
        if recorded.is_ok() && self.journal.take_own_cancellation() {
            round.witness().observe(EventKind::TaskCancelled);
        }
        let stands = match recorded {
            Ok(()) => true,
            // A successor has the task, or a poll has recorded another end, which never changes.
            Err(Stop::Lost) => false,
            // A successor may yet finish a resumable task another way.
            Err(_) => !job.subject.terms.resumable || is_only_copy,
        };
        if stands {
            round.note_ending(if is_cancelled {
                Outcome::Cancelled
            } else {
                Outcome::of(reply.is_failure(), knows_outcome)
            });
            job.env.tasks.hand_over(&round.address.key(), Handover { reply, knows_outcome });
        }
        self.close(Attempted::Started, matches!(recorded, Err(Stop::Store(_)))).await;
    }
}

impl Round {
    fn refresh(&self, task: &TaskPart, beat: &mut Beat) {
        let (progress, steps) = (task.progress.lock().clone(), self.ran().steps_so_far());
        if (&progress, &steps) != (&beat.progress, &beat.steps) {
            *beat = Beat { progress, steps, changed_unix_ms: unix_ms() };
        }
    }

    async fn keep_pulse<Never>(&self, task: &TaskPart, pulse: &mut PulseWriter<'_>, mut beat: Beat) -> Never {
        let longest = self.job.env.timing.lease / 3;
        let (shortest, mut has_failed) = (BETWEEN_BEATS.min(longest), false);
        loop {
            sleep(shortest).await;
            let patience = if has_failed { Duration::ZERO } else { longest - shortest };
            if timeout(patience, task.changed.notified()).await.is_ok() {
                self.refresh(task, &mut beat);
            }
            has_failed = pulse.beat(beat.clone(), deadline()).await.is_err();
        }
    }

    async fn hold_slot(&self, task: &TaskPart) {
        self.job.env.tasks.hold_slot(self.job.principal.as_ref(), task.slot, &self.id, task.ttl).await;
    }

    /// Renews the task's slot and, if it is unattended, its roster entry. A replica that starts during a long round
    /// must still find the task on the roster.
    async fn keep_slot_and_listing<Never>(&self, task: &TaskPart) -> Never {
        loop {
            sleep(task.ttl / 4).await;
            self.hold_slot(task).await;
            self.job.env.reviews.list_if_unattended(&self.job.subject.terms, self.address, deadline()).await.ok();
        }
    }

    /// Signals the handler to stop when the replica shuts down. A resumable task is not signalled, since it would then
    /// fail when it should only move to another replica.
    async fn tell_of_shutdown<Never>(&self, task: &TaskPart) -> Never {
        if !self.job.subject.terms.resumable {
            self.job.env.admission.closing().cancelled().await;
            task.stop.cancel();
        }
        pending().await
    }
}
