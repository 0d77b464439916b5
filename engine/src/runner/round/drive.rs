//! Polls a handler until it returns, or until it can only wait for the client.

use std::{
    panic::AssertUnwindSafe,
    pin::pin,
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use futures::FutureExt;
use tokio::time::timeout;

use super::Round;
use crate::{
    ending::Cause,
    error::{Error, Failure, FailureKind, Result},
    log::Address,
    observe::EventKind,
    replay::{Halt, Replay, Suspension},
    reply::Final,
};

/// How often a round that wants to halt checks that its workers are still being polled.
const PROBE_EVERY: Duration = Duration::from_millis(250);
/// How long all workers may go unpolled before the round gives up on them. This applies in the handler's own task,
/// where nothing else can delay a poll. A worker in a spawned task gets at least a lease.
const UNPOLLED_FOR: Duration = Duration::from_secs(1);

pub enum Conclusion {
    /// The handler returned a result, which may be a tool error of its own making.
    Returned(Final),
    /// The handler returned an error, or panicked.
    Failed(Final),
    /// The engine ends the call, and adds what had run.
    Ended(Cause),
    Suspended(Suspension),
}

impl Round {
    pub(in crate::runner) async fn drive(self: Arc<Self>) -> Conclusion {
        let driving = AssertUnwindSafe(self.run_handler()).catch_unwind();
        driving.await.unwrap_or_else(|panic| self.conclude_panic(Error::from_panic(&*panic)))
    }

    /// In a task a panic becomes a JSON-RPC error, since the Tasks extension reports a server's fault as `failed`, and
    /// not as a tool error.
    fn conclude_panic(&self, panic: Error) -> Conclusion {
        if !self.is_task() {
            return self.conclude(Err(panic));
        }
        Conclusion::Failed(Final::Error(self.expose(panic).into()))
    }

    /// Runs the handler until it returns or the round halts. The future of an open question never resolves, so a round
    /// that suspends drops the handler here.
    async fn run_handler(self: &Arc<Self>) -> Conclusion {
        // Declared before the handler and so dropped after it: the handler never sees the round over.
        let _over = ClosesOnDrop(self);
        if let Some(block) = self.job.env.blocks.against(self.job.principal.as_ref(), &self.job.subject.terms.item) {
            self.note_rule(&format!("block {}", Address(block.id)), false);
            self.end(Cause::blocked(&block, &self.job.subject.terms.item));
        }
        if self.job.env.reporter.is_audited() && !self.replay(|replay| replay.is_ending()) {
            Box::pin(self.record_leave_to_go_on()).await.unwrap_or_else(|cause| self.end(cause));
        }
        if self.replay(|replay| replay.is_ending()) {
            return self.halt().await;
        }
        let mut handler = pin!(self.as_handler((self.program)(self.clone())));
        let returned = tokio::select! {
            // The handler goes first, so that the round halts only after it has gone as far as it can.
            biased;
            returned = &mut handler => returned,
            conclusion = self.halt() => return conclusion,
        };
        match self.replay(|replay| replay.is_suspending()) {
            true => self.halt().await,
            false => self.conclude(returned),
        }
    }

    fn conclude(&self, returned: Result<Final>) -> Conclusion {
        let returned = returned.map_err(|error| self.expose(error));
        match (self.replay(|replay| replay.close()), returned) {
            (Some(cause), _) => self.ended(cause),
            (None, Ok(result)) => Conclusion::Returned(result),
            (None, Err(failure)) if failure.kind == FailureKind::OutcomeUnknown => self.ended_unknown(failure),
            // The handler's words may say that nothing has happened, so the steps are added to them.
            (None, Err(failure)) if self.replay(|replay| replay.memory().has_unknown_steps()) => {
                self.ended(Cause::OutcomeUnknown(failure))
            }
            (None, Err(failure)) => Conclusion::Failed(Final::of_failure(&self.job.subject, failure)),
        }
    }

    fn ended_unknown(&self, failure: Failure) -> Conclusion {
        self.replay(Replay::lose_track_of_outcome);
        self.ended(Cause::OutcomeUnknown(failure))
    }

    fn ended(&self, cause: Cause) -> Conclusion {
        if let Cause::ResolverFailed(failure @ Failure { kind: FailureKind::OutcomeUnknown, .. }) = cause {
            return self.ended_unknown(failure);
        }
        if let Cause::Denied(_) = &cause {
            self.reporter().observe(EventKind::Denied);
        }
        Conclusion::Ended(cause)
    }

    /// Returns when a question is open or the call is ending, and no work is left to wait for.
    async fn halt(&self) -> Conclusion {
        // Counted in probes, not by the clock, so that a pause of the whole process counts only once.
        let mut unpolled_for = Duration::ZERO;
        let halt = loop {
            let wants_to_halt = {
                let mut state = self.state.lock();
                let is_elsewhere = state.workers.values().any(|worker| worker.is_in_spawned_task.load(SeqCst));
                let patience = if is_elsewhere { self.job.env.timing.lease.max(UNPOLLED_FOR) } else { UNPOLLED_FOR };
                if state.replay.wants_to_halt() && (state.workers.is_empty() || unpolled_for >= patience) {
                    let steps = state.workers.values().filter(|worker| worker.is_step);
                    let steps = steps.map(|step| step.name.clone()).collect();
                    state.replay.give_up_on(steps);
                    break state.replay.halt();
                }
                state.replay.wants_to_halt()
            };
            if !wants_to_halt {
                unpolled_for = Duration::ZERO;
                self.may_halt.notified().await;
            } else if timeout(PROBE_EVERY, self.may_halt.notified()).await.is_err() {
                let workers: Vec<_> = self.state.lock().workers.values().cloned().collect();
                let polled = workers.iter().filter(|worker| worker.probe()).count();
                unpolled_for = if polled > 0 { Duration::ZERO } else { unpolled_for + PROBE_EVERY };
            }
        };
        let most_rounds = self.job.env.limits.rounds;
        // A round that has only slept or waited for an event has cost its client nothing.
        let asked_rounds = || self.number.saturating_sub(self.replay(|replay| replay.memory().waits.rounds));
        match halt {
            Halt::Ended(cause) => self.ended(cause),
            Halt::Suspended(questions) if !questions.open.is_empty() && asked_rounds() + 2 > most_rounds => {
                self.ended(Cause::TooManyRounds(most_rounds))
            }
            Halt::Suspended(questions) => Conclusion::Suspended(questions),
        }
    }
}

/// Closes the round when dropped, however the handler's task ends. Tasks that the handler has spawned can then start no
/// more work, and stop waiting.
struct ClosesOnDrop<'a>(&'a Round);

impl Drop for ClosesOnDrop<'_> {
    fn drop(&mut self) {
        self.0.state.lock().replay.close();
        self.0.over.cancel();
    }
}
