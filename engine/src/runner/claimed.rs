//! A round after the first: its claim, and the record of its reply.

use std::{pin::pin, sync::Arc, time::Duration};

use mrtr_store::StoreError;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{Job, Round, drive::Conclusion, lease::keep_mark, replies::Suspension, task::Unannounced};
use crate::{
    admission::RoundPlace,
    ending::{Cause, Ran},
    json,
    log::{
        Address, CallId, Handle, TaskId,
        format::{CallEvent, Kept, Note},
        review::longest_review,
    },
    observe::{Action, EventKind},
    replay::{Memory, OpenPage},
    reply::{Final, Reply},
    storage::{AGAIN_AFTER, BRIEFLY, Journal, Stop, deadline, trouble},
};

/// A claim or a takeover that is ready to be written.
pub struct Claim {
    pub id: CallId,
    pub address: Address,
    pub number: u32,
    /// `None` for a round of an unattended task that no client started.
    pub handle: Option<Handle>,
    /// Holds the claim or takeover, unwritten.
    pub journal: Journal,
    pub write_by: Instant,
    /// `memory` and `log_bytes` already include the unwritten claim or takeover.
    pub memory: Memory,
    pub log_bytes: usize,
    pub grounds: Grounds,
}

/// Why this attempt may run the round, as observers are told.
pub enum Grounds {
    /// What the client did with each question.
    Answers(Vec<(String, Action)>),
    Takeover,
}

/// What came of a claim, for the request that made it.
pub enum Attempted {
    /// The call is over, and the reply says for certain what it did.
    Finished(Reply),
    Replied(Reply),
    BecameTask,
    /// The call reached a review, and is a repeat of this task.
    Joined(TaskId),
    /// A task's round has its claim, and goes on without the request.
    Started,
    /// The log had moved on, and nothing ran.
    TooLate,
    /// The store failed as the claim was written, and nothing ran.
    Unwritten(StoreError),
    /// The round ran, but another attempt has taken it over or the store has lost its claim.
    Ousted,
}

/// Spawns the round's runner, and waits for its report. The runner writes the claim itself, so that a dropped request
/// cannot leave a claim that nobody runs.
pub async fn run_claimed(job: Arc<Job>, claim: Claim, place: RoundPlace) -> Attempted {
    let Claim { id, address, number, handle, journal, write_by, memory, log_bytes, grounds } = claim;
    let round = Arc::new(Round::new(job.clone(), id, address, number, journal.attempt, memory, log_bytes));
    let (request, attempted) = oneshot::channel();
    let span = round.span();
    let mut runner = Runner {
        round,
        handle,
        journal,
        unopened_pages: Vec::new(),
        unannounced: None,
        holds_lease: false,
        closing_ttl: job.ttl(),
        place: Some(place),
        request: Some(request),
    };
    let running = async move {
        let admission = runner.round.job.env.admission.clone();
        let finished = admission.unless_halted(pin!(runner.run_as_its_call_needs(write_by, grounds))).await;
        if finished.is_none() {
            runner.give_up_lease().await;
        }
    };
    tokio::spawn(Box::pin(running.instrument(span)));
    let stopped = |_| Attempted::Replied(job.tell(Some(&id), Cause::ReplicaStopped, Ran::Unknown).into());
    attempted.await.unwrap_or_else(stopped)
}

pub(super) struct Runner {
    pub round: Arc<Round>,
    pub handle: Option<Handle>,
    pub journal: Journal,
    unopened_pages: Vec<OpenPage>,
    pub unannounced: Option<Unannounced>,
    pub holds_lease: bool,
    /// How long the log is kept after the round.
    pub closing_ttl: Duration,
    place: Option<RoundPlace>,
    request: Option<oneshot::Sender<Attempted>>,
}

impl Runner {
    async fn run_as_its_call_needs(&mut self, write_by: Instant, grounds: Grounds) {
        match self.round.job.task {
            Some(_) => Box::pin(self.run_in_task(write_by, grounds)).await,
            None => self.run(write_by, grounds).await,
        }
    }

    pub async fn run(&mut self, write_by: Instant, grounds: Grounds) {
        let round = self.round.clone();
        let (job, timing) = (&round.job, &round.job.env.timing);
        match self.journal.flush(job.ttl() + timing.lease, write_by).await {
            Ok(()) => self.holds_lease = true,
            Err(Stop::Lost | Stop::Gone) => return self.leave(Attempted::TooLate),
            Err(Stop::Store(error)) => return self.leave(Attempted::Unwritten(error)),
        }
        self.tell_of(grounds);
        if job.task.is_some() {
            self.report(Attempted::Started);
        }
        // An operator revoked the call after the log was read, and before this claim or takeover was written.
        if self.journal.revocation.is_some() {
            return self.stop_for_good().await;
        }
        // The handler has a task apart from the lease's. In one task, a handler that always had work
        // ready would use up tokio's budget for each poll, and no heartbeat's timer would ever fire.
        let mut handler = AbortOnDropHandle::new(job.env.admission.spawn(round.clone().drive().in_current_span()));
        let conclusion = tokio::select! {
            biased;
            conclusion = &mut handler => conclusion.ok().flatten(),
            stop = self.keep_lease() => {
                handler.abort();
                handler.await.ok();
                return self.leave(self.unrecorded(stop));
            }
            never = keep_mark(&round) => never,
        };
        let is_stopped = self.journal.revocation.is_some() || job.task.as_ref().is_some_and(|task| task.is_cancelled());
        match conclusion {
            Some(Conclusion::Returned(reply)) => self.finish(reply, true).await,
            Some(Conclusion::Failed(reply)) => self.finish(reply, false).await,
            Some(Conclusion::Suspended(_)) if is_stopped => self.stop_for_good().await,
            Some(Conclusion::Suspended(questions)) => match Suspension::of(questions) {
                suspension if suspension.needs_task() && job.task.is_none() => {
                    Box::pin(self.become_task(suspension.open)).await;
                }
                suspension => self.suspend(suspension).await,
            },
            None => self.give_up_lease().await,
        }
    }

    fn tell_of(&self, grounds: Grounds) {
        let (round, witness) = (&self.round, self.round.witness());
        match grounds {
            Grounds::Takeover => witness.observe(EventKind::TakenOver),
            Grounds::Answers(actions) => {
                for (question, action) in &actions {
                    witness.observe(EventKind::Answered { question, action: *action });
                }
            }
        }
        if witness.reporter.is_audited() {
            let refusals = round.replay(|replay| replay.memory().new_refusals());
            refusals.into_iter().for_each(|refusal| witness.audit_refusal(refusal, None));
        }
        if round.job.task.is_some() {
            witness.observe(EventKind::TaskRoundStarted);
        }
    }

    /// Ends a call that is cancelled or revoked, when there is no result from its handler.
    async fn stop_for_good(&mut self) {
        Box::pin(self.finish(Final::empty(true), false)).await;
    }

    async fn suspend(&mut self, suspension: Suspension) {
        let Suspension { open, requests, pages } = suspension;
        let kept_pages: Vec<_> = pages.iter().map(|page| page.id.clone()).collect();
        self.unopened_pages = pages;
        if let Some(task) = self.round.job.task.as_ref().filter(|_| !longest_review(&open).is_zero()) {
            self.closing_ttl += longest_review(&open);
            self.unannounced = Some(Unannounced { open: open.clone(), slot: task.slot, is_prepared: false });
        }
        self.journal.extend(self.round.take_unwritten().0);
        self.close_journal(CallEvent::Suspended { open, requests: json::text(&requests) });
        let recorded = self.record(&kept_pages).await;
        let is_pending = matches!(recorded, Err(Stop::Store(_)));
        let attempted = match (recorded, self.handle) {
            (Ok(()), Some(handle)) => Attempted::Replied(self.round.asked(handle.next(), requests)),
            (Ok(()), None) => {
                self.round.note_asked(&requests);
                Attempted::Started
            }
            (Err(stop), _) => self.unrecorded(stop),
        };
        // The write is kept up only if the client can return for the question. A legacy client has no handle for that,
        // but it can return with a task's id.
        let can_come_back = !self.round.job.client.version.is_legacy() || self.round.job.task.is_some();
        self.close(attempted, is_pending && can_come_back).await;
    }

    /// Records the call's last reply. Steps that are still unwritten are left out, since nothing replays a finished
    /// call.
    pub async fn finish(&mut self, mut reply: Final, mut is_returned: bool) {
        let job = self.round.job.clone();
        if let Some(task) = &job.task {
            return Box::pin(self.finish_task(task, reply, is_returned)).await;
        }
        if let Some(revocation) = self.journal.revocation.take().filter(|_| reply.is_failure()) {
            let cause = Cause::revoked(&revocation, true);
            (reply, is_returned) = (self.round.put_before(cause, reply, is_returned), false);
        }
        let kept = self.round.keep(&mut reply, is_returned);
        let is_only_copy = matches!(kept, Kept::Marker { .. });
        let knows_outcome = is_returned || self.round.ran().is_known();
        if !knows_outcome {
            self.journal.push(&Note::OutcomeUnknown.into());
        }
        self.close_journal(CallEvent::Finished(kept));
        let recorded = self.record(&[]).await;
        let is_pending = matches!(recorded, Err(Stop::Store(_)));
        let attempted = match recorded {
            // A takeover may yet finish a resumable call differently, so an unrecorded result is withheld. The
            // exception is a result that the log would not keep anyway: this is its only copy, so it is sent unless a
            // takeover has already happened.
            Err(stop) if job.subject.terms.resumable && (!is_only_copy || matches!(stop, Stop::Lost)) => {
                self.unrecorded(stop)
            }
            _ if knows_outcome => Attempted::Finished(self.round.finished(reply, true)),
            _ => Attempted::Replied(self.round.finished(reply, false)),
        };
        self.close(attempted, is_pending).await;
    }

    pub fn close_journal(&mut self, event: CallEvent) {
        self.journal.close(event, self.round.job.subject.terms.resumable);
    }

    /// Writes the round's closing event, and closes every page that is not in `kept_pages`.
    pub async fn record(&mut self, kept_pages: &[String]) -> Result<(), Stop> {
        let written = self.write_closing().await;
        // If the round was taken over, its new writer decides which pages stay open.
        if !matches!(written, Err(Stop::Lost)) {
            self.round.close_pages_except(kept_pages).await;
        }
        written
    }

    async fn write_closing(&mut self) -> Result<(), Stop> {
        self.round.open_pages(&mut self.unopened_pages).await.map_err(Stop::Store)?;
        match self.unannounced {
            Some(_) => Box::pin(self.write_announcing()).await,
            None => self.journal.flush(self.closing_ttl, deadline()).await,
        }
    }

    /// Reports to the request. If the closing event is still `pending`, this then keeps trying to write it, so that a
    /// resend finds the real reply once the store is back.
    pub async fn close(&mut self, attempted: Attempted, pending: bool) {
        if !pending {
            return self.leave(attempted);
        }
        self.report(attempted);
        let until = Instant::now() + self.round.job.ttl();
        while Instant::now() < until && matches!(self.write_closing().await, Err(Stop::Store(_))) {
            sleep(AGAIN_AFTER).await;
        }
    }

    pub fn unrecorded(&self, stop: Stop) -> Attempted {
        let Stop::Store(error) = stop else { return Attempted::Ousted };
        let cause = Cause::RoundNotRecorded(trouble(&error));
        Attempted::Replied(self.round.job.tell(Some(&self.round.id), cause, self.round.ran()).into())
    }

    /// Frees the round's place before it reports, since the client's next request may need that place.
    pub fn leave(&mut self, attempted: Attempted) {
        self.place = None;
        self.report(attempted);
    }

    fn report(&mut self, attempted: Attempted) {
        if let Some(request) = self.request.take() {
            request.send(attempted).ok();
        }
    }

    /// Notes in the log that this runner has been halted, so that a resend need not wait out the lease.
    async fn give_up_lease(&mut self) {
        // The flush also writes any pending closing event. So it is skipped if that event has a question whose page is
        // not open yet, or a review that is in no inbox yet.
        let is_prepared = self.unopened_pages.is_empty() && self.unannounced.as_ref().is_none_or(|it| it.is_prepared);
        if self.holds_lease && is_prepared {
            self.journal.push(&Note::LeaseGivenUp.into());
            let (ttl, by) = (self.round.job.ttl(), Instant::now() + BRIEFLY);
            match self.unannounced {
                Some(_) => drop(self.journal.flush_in_epoch(ttl, by).await),
                None => drop(self.journal.flush(ttl, by).await),
            }
        }
    }
}
