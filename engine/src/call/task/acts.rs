//! What a poll does for a task. Each act is one conditional append, so of all the polls that decide on it,
//! one does it, and the others look again.

use std::{sync::Arc, time::Duration};

use futures::future::join;

use super::{Poll, Trouble, Wishes};
use crate::{
    call::{
        answers::{Answers, observe_answers},
        claimant::{Claimant, announce_completions},
        doubt::{Doubt, reopen_reviews},
    },
    ending::{Cause, Ran},
    fleet::takeover::obstacle_to_takeover,
    log::{
        format::{Beat, CallEvent, Caller, Entry, Epoch, Note, Signal},
        review::{Decision, Review},
        state::{CallState, Writer},
    },
    observe::{EventKind, ReviewStage},
    replay::Memory,
    report::Outcome,
    runner::{Attempted, Job, TaskPart},
    storage::{Journal, deadline, is_written},
};

pub enum Act {
    Cancel,
    /// Writes a pulse in a silent writer's place. A failover can lose a live writer's pulse, or cut the writer off from
    /// the store for a while, so the writer gets one more lease in each new epoch.
    Reprieve(Writer, Epoch),
    /// Ends a task that is cancelled, or interrupted for good, and that no runner will end.
    End,
    /// Records that this review is past its deadline.
    Expire(u64),
    /// Stores this request's credentials and capabilities, for an unattended task's later rounds.
    Remember(Caller),
    RaiseDoubt(Answers),
    /// Keeps answers until the rest have come.
    Record(Answers),
    Claim(Answers),
    TakeOver,
}

impl Poll {
    pub(super) async fn perform(&mut self, act: Act, wishes: &mut Wishes) -> Result<(), Trouble> {
        match act {
            Act::Cancel => wishes.cancels = !self.cancel().await?,
            Act::Reprieve(writer, epoch) => self.reprieve(writer, epoch).await?,
            Act::Record(answers) => self.record(answers).await?,
            Act::End => self.end().await?,
            Act::Expire(review) => self.expire(review).await?,
            Act::Remember(caller) => _ = self.interject([Note::Caller(caller).into()]).await?,
            Act::RaiseDoubt(answers) => self.raise_doubt(answers).await?,
            Act::Claim(answers) => self.start_round(Some(answers)).await?,
            Act::TakeOver => self.start_round(None).await?,
        }
        Ok(())
    }

    /// Appends the entries if the log is still as it was last seen, and returns whether they were written.
    async fn interject(&self, entries: impl IntoIterator<Item = Entry>) -> Result<bool, Trouble> {
        self.interject_keeping(self.task().kept_for(), entries).await
    }

    async fn interject_keeping(
        &self,
        ttl: Duration,
        entries: impl IntoIterator<Item = Entry>,
    ) -> Result<bool, Trouble> {
        let mut journal = Journal::after(self.log(), self.polling.sights.logs.clone(), self.key.clone());
        journal.interject(entries);
        Ok(is_written(journal.flush(ttl, deadline()).await)?)
    }

    async fn wake_waiters(&self) {
        self.polling.env.tasks.hub.send(Signal::Wake(self.key.clone())).await;
    }

    /// Returns whether the cancellation was recorded. The runner is signalled either way, since its own writes may be
    /// what made the append conflict.
    async fn cancel(&self) -> Result<bool, Trouble> {
        let is_recorded = self.interject([CallEvent::Cancelled.into()]).await?;
        self.polling.env.tasks.hub.send(Signal::Cancel(self.key.clone())).await;
        if is_recorded {
            self.observe(EventKind::TaskCancelled);
        }
        Ok(is_recorded)
    }

    async fn expire(&self, number: u64) -> Result<(), Trouble> {
        if self.interject([CallEvent::Expired { review: number }.into()]).await? {
            let review = self.task().reviews.get(number).expect("only its own reviews lapse");
            let expired = Review { decision: Decision::Expired, ..review.clone() };
            self.witness().review(self.address, &expired, ReviewStage::Expired);
        }
        Ok(())
    }

    async fn reprieve(&self, writer: Writer, epoch: Epoch) -> Result<(), Trouble> {
        let env = &self.polling.env;
        let mut pulse = env.tasks.pulse(&self.call, writer.attempt).writer(writer.lease.max(env.timing.lease));
        pulse.beat(Beat::default(), deadline()).await?;
        self.interject([Note::Reprieved(epoch).into()]).await.map(drop)
    }

    async fn record(&self, answers: Answers) -> Result<(), Trouble> {
        // These answers may be the last ones, recorded only because this replica has no room for the round. A sweep
        // must then be able to find the task.
        self.polling.env.reviews.list_if_unattended(&self.subject().terms, self.address, deadline()).await?;
        let entries = answers.iter().cloned().map(|(name, answer)| CallEvent::Answered { name, answer }.into());
        if self.interject(entries.collect::<Vec<_>>()).await? {
            observe_answers(self.witness(), &answers);
            announce_completions(&self.polling.request, self.log().open(), &answers).await;
        }
        Ok(())
    }

    /// The whole log and what it remembers. `None` if it has moved on since the act was decided.
    async fn remembered(&self) -> Result<Option<(Box<CallState>, Memory)>, Trouble> {
        let mut log = self.whole_log().await?;
        if (log.len, log.read_in) != (self.log().len, self.log().read_in) {
            return Ok(None);
        }
        let memory = Memory::of(&mut log)?;
        Ok(Some((log, memory)))
    }

    async fn marked_job(&self, log: &CallState) -> Result<Arc<Job>, Trouble> {
        let job = (self.polling.job)(self.subject_in(log)?, TaskPart::new(self.task()));
        match (self.id, &job.mark) {
            (Some(id), _) => job.enter_mark(&self.call, id.0).await?,
            // Entering a mark needs the call's secret, which only a client has. Without a client the mark can only be
            // renewed.
            (None, Some(mark)) => _ = mark.renew(&self.call).await,
            (None, None) => {}
        }
        Ok(job)
    }

    /// Claims the next round with these answers or, with none, takes the interrupted one over.
    async fn start_round(&mut self, answers: Option<Answers>) -> Result<(), Trouble> {
        let place = match self.polling.env.admission.round() {
            Ok(place) => place,
            Err(no_room) => {
                (self.no_room, self.is_stale) = (Some(no_room), false);
                return Ok(());
            }
        };
        let Some((log, memory)) = self.remembered().await? else { return Ok(()) };
        let job = self.marked_job(&log).await?;
        job.env.reviews.list_if_unattended(&job.subject.terms, self.address, deadline()).await?;
        let (resumable, lease_ms) = (job.subject.terms.resumable, job.env.timing.lease_ms());
        let event = match answers {
            Some(answers) => {
                announce_completions(&self.polling.request, log.open(), &answers).await;
                CallEvent::Claimed { answers, resumable, lease_ms }
            }
            None => {
                self.observe(EventKind::Interrupted);
                CallEvent::TakenOver { lease_ms }
            }
        };
        match self.claimant(&job).run(&log, memory, event, place).await {
            Attempted::Unwritten(error) => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn claimant<'a>(&'a self, job: &'a Arc<Job>) -> Claimant<'a> {
        let (logs, handle) = (&self.polling.sights.logs, self.id.map(|id| id.handle(self.log().current_round())));
        Claimant { job, logs, address: self.address, handle, is_repeat: false, write_by: deadline() }
    }

    async fn raise_doubt(&self, answers: Answers) -> Result<(), Trouble> {
        let Some((log, memory)) = self.remembered().await? else { return Ok(()) };
        let job = self.marked_job(&log).await?;
        let doubt = Doubt::of(&job, &log, &answers, self.task().has_refusal(log.open(), &answers));
        if let Doubt::ForReviewers = doubt {
            let env = &self.polling.env;
            if is_written(reopen_reviews(env, self.witness(), self.address, &log, answers).await)? {
                env.pages.close_briefly(memory.into_uncompleted_pages()).await;
                self.wake_waiters().await;
            }
            return Ok(());
        }
        let ending = doubt.ending().map(|cause| self.tell(cause, memory.ran()));
        if is_written(self.claimant(&job).raise_doubt(&log, memory, answers, ending.as_ref()).await)? {
            if ending.is_some() {
                self.release_slot().await;
            }
            self.wake_waiters().await;
        }
        Ok(())
    }

    async fn end(&self) -> Result<(), Trouble> {
        let Some((log, memory)) = self.remembered().await? else { return Ok(()) };
        let task = self.task();
        let obstacle = log.writer().and_then(|writer| obstacle_to_takeover(&writer, writer.resumable));
        let (cause, ran) = match obstacle {
            // A round that is not resumable records nothing until it closes, so it may have run all of its steps.
            Some(Cause::RunnerLost) => (Cause::TaskInterrupted, Ran::Unknown),
            _ if task.is_cancelled => (Cause::TaskCancelled { has_started: task.has_started }, memory.ran()),
            obstacle => (obstacle.unwrap_or(Cause::TaskInterrupted), Ran::Unknown),
        };
        let cause = log.revocation.as_ref().map_or(cause, |revocation| Cause::revoked(revocation, true));
        // A task is `cancelled` only if it is known not to have succeeded.
        let is_cancelled = matches!((&cause, &ran), (Cause::TaskCancelled { .. }, Ran::Nothing | Ran::Steps { .. }));
        let (knows_outcome, kept) = (ran.is_known(), self.tell(cause, ran).to_kept(|_| true));
        if self.interject_keeping(task.ttl, [CallEvent::Ended { kept, knows_outcome, is_cancelled }.into()]).await? {
            if log.writer().is_some() {
                self.observe(EventKind::Interrupted);
            }
            self.witness()
                .ended(log.len, if is_cancelled { Outcome::Cancelled } else { Outcome::of(true, knows_outcome) });
            let closing = self.polling.env.pages.close_briefly(memory.into_uncompleted_pages());
            join(closing, self.release_slot()).await;
            self.wake_waiters().await;
        }
        Ok(())
    }

    async fn release_slot(&self) {
        let principal = self.polling.request.principal.as_ref();
        self.polling.env.tasks.release_slot(principal, self.task().slot, &self.call).await;
    }
}
