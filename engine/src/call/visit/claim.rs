//! A request's claim of a round, or its takeover of one.

use mrtr_store::StoreError;
use tokio::time::sleep_until;

use super::{Next, Visit};
use crate::{
    admission::RoundPlace,
    ask::InputRequests,
    call::{
        answers::{self, Answers},
        claimant::{Claimant, announce_completions},
    },
    ending::{Cause, NoRoom, Ran},
    log::{CallId, format::CallEvent, state::CallState},
    observe::{EventKind, Refusal},
    replay::Memory,
    reply::Reply,
    runner::Attempted,
    storage::{Unseen, deadline, trouble},
};

impl Visit<'_> {
    /// The claim records the answers in one atomic append, so the first answer wins.
    pub(super) async fn claim(&mut self, mut log: Box<CallState>) -> Next {
        let job = self.job.clone();
        let memory = match Memory::of(&mut log) {
            Ok(memory) => memory,
            Err(why) => return self.unseen(Unseen::Unreadable(why)),
        };
        let mut answers = answers::gather(log.open(), &self.responses, &job.env.pages).await;
        if answers.is_empty() && answers::awaits_only_completions(log.open()) && !log.is_in_doubt() {
            if let Err(no_room) = self.take_stream() {
                return self.refuse(Refusal::Limit, Cause::NoRoomToWait(no_room), memory.ran());
            }
            answers = Box::pin(answers::await_completions(log.open(), &job.env.pages, self.waited_enough())).await;
            if answers.is_empty() {
                // Nothing is claimed, so the same handle can wait again at no cost.
                return Next::Reply(Reply::InputRequired {
                    handle: self.handle.to_text(),
                    requests: InputRequests::new(),
                });
            }
        }
        if let Err(cause) = answers::check_sizes(&answers, &job.env.limits, log.bytes) {
            return self.refuse(Refusal::Limit, cause, memory.ran());
        }
        if log.is_in_doubt() {
            return Box::pin(self.raise_doubt(&log, memory, answers)).await;
        }
        // If the caller has no room for another task, nothing is claimed. The approval can then be sent again once one
        // of the caller's tasks has ended.
        if job.precedes_task() && !answers.iter().any(|(_, answer)| answer.is_refusal()) {
            if let Err(no_room) = Box::pin(job.check_room_for_task()).await {
                return self.refuse(Refusal::Limit, Cause::NoRoom(no_room), memory.ran());
            }
            self.store_deadline = deadline();
        }
        let place = match self.admit().await {
            Ok(place) => place,
            Err(no_room) => return self.refuse(Refusal::Limit, Cause::NoRoom(no_room), memory.ran()),
        };
        // Completions can be announced before the claim, since only legacy clients are told, and no other request
        // competes for a legacy call's claim.
        announce_completions(self.request, log.open(), &answers).await;
        // The deadline starts again, because waiting for a page or for room may have used it up. A claim that is sent
        // too late to be confirmed could land with nobody to run it.
        if answers::has_pages(log.open()) || self.request.version.is_legacy() {
            self.store_deadline = deadline();
        }
        let (resumable, lease_ms) = (job.subject.terms.resumable, job.env.timing.lease_ms());
        self.run(&log, memory, CallEvent::Claimed { answers, resumable, lease_ms }, place).await
    }

    pub(super) async fn take_over(&mut self, mut log: Box<CallState>) -> Next {
        self.observe(EventKind::Interrupted);
        let memory = match Memory::of(&mut log) {
            Ok(memory) => memory,
            Err(why) => return self.unseen(Unseen::Unreadable(why)),
        };
        if log.is_in_doubt() {
            self.store_deadline = deadline();
            return Box::pin(self.raise_doubt(&log, memory, Answers::new())).await;
        }
        let place = match self.admit().await {
            Ok(place) => place,
            Err(no_room) => return self.refuse(Refusal::Limit, Cause::NoRoomToWait(no_room), Ran::Unknown),
        };
        self.store_deadline = deadline();
        self.run(&log, memory, CallEvent::TakenOver { lease_ms: self.job.env.timing.lease_ms() }, place).await
    }

    async fn waited_enough(&self) {
        tokio::select! {
            biased;
            () = self.request.cancel.cancelled() => {}
            () = self.job.env.admission.closing().cancelled() => {}
            () = sleep_until(self.url_deadline) => {}
        }
    }

    /// A legacy client cannot send its answer again, so its call waits a while for room.
    async fn admit(&self) -> Result<RoundPlace, NoRoom> {
        let env = &self.job.env;
        match self.request.version.is_legacy() {
            true => Box::pin(env.admission.round_within(env.timing.lease, &self.request.cancel)).await,
            false => env.admission.round(),
        }
    }

    async fn run(&mut self, log: &CallState, memory: Memory, event: CallEvent, place: RoundPlace) -> Next {
        let ran = if matches!(event, CallEvent::Claimed { .. }) { memory.ran() } else { Ran::Unknown };
        if let Err(error) = self.enter_mark(log).await {
            return self.unclaimed(&error, ran);
        }
        match self.claimant().run(log, memory, event, place).await {
            Attempted::BecameTask | Attempted::Started => Next::Task,
            Attempted::Joined(task) => Next::Join(task),
            Attempted::Finished(reply) => Next::Result(reply),
            Attempted::Replied(reply) => {
                (self.saw_claim, self.has_run_a_round) = (true, true);
                Next::Reply(reply)
            }
            Attempted::TooLate => Next::Look,
            // From here on this request waits like any duplicate, or finds that the log is gone.
            Attempted::Ousted => {
                (self.saw_claim, self.has_run_a_round) = (true, true);
                Next::Look
            }
            Attempted::Unwritten(error) => self.unwritten(&error, ran),
        }
    }

    pub(super) fn claimant(&self) -> Claimant<'_> {
        let Self { job, logs, address, handle, is_repeat, store_deadline, .. } = self;
        Claimant {
            job,
            logs,
            address: *address,
            handle: Some(*handle),
            is_repeat: *is_repeat,
            write_by: *store_deadline,
        }
    }

    pub(super) async fn enter_mark(&mut self, log: &CallState) -> Result<(), StoreError> {
        if self.job.mark.is_some() {
            self.job.enter_mark(&CallId::of(&log.header), self.handle.secret).await?;
            self.store_deadline = deadline();
        }
        Ok(())
    }

    /// The store failed, and certainly took no claim from this request.
    pub(super) fn unclaimed(&self, error: &StoreError, ran: Ran) -> Next {
        self.refuse(Refusal::StoreFailed, Cause::StoreFailed(trouble(error)), ran)
    }

    pub(super) fn unwritten(&self, error: &StoreError, ran: Ran) -> Next {
        match (self.saw_claim, error.is_uncertain()) {
            (true, _) => self.unseen(Unseen::StoreFailed(trouble(error))),
            (false, true) => self.refuse(Refusal::StoreFailed, Cause::ClaimUnsettled(trouble(error)), ran),
            (false, false) => self.unclaimed(error, ran),
        }
    }
}
