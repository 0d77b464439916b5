//! Becoming a round's writer, by a claim or a takeover, and handing it to a runner.

use mrtr_store::StoreError;
use serde_json::json;
use tokio::time::sleep_until;

use super::{Next, Visit};
use crate::{
    admission::RoundPlace,
    ask::InputRequests,
    call::{
        answers::{self, Answers},
        watcher::Unseen,
    },
    ending::{Cause, NoRoom, Ran},
    log::{
        CallId,
        format::{CallEvent, Entry, Note},
        state::CallState,
    },
    observe::{EventKind, Refusal},
    protocol::ProtocolVersion,
    replay::Memory,
    reply::Reply,
    runner::{Attempted, Claim, Grounds, run_claimed},
    storage::{Journal, deadline, trouble},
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
        let place = match self.admit().await {
            Ok(place) => place,
            Err(no_room) => return self.refuse(Refusal::Limit, Cause::NoRoom(no_room), memory.ran()),
        };
        self.announce_completions(&log, &answers).await;
        // Waiting for a page or for room uses up the time, and a claim that is sent too late to be
        // confirmed could land with nobody to run it.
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

    /// Only 2025-11-25 has this notification. Nobody else answers a legacy call's question, so its claim
    /// is as good as made.
    async fn announce_completions(&self, log: &CallState, answers: &Answers) {
        if self.request.version == ProtocolVersion::V2025_11_25 {
            for id in answers::completed_pages(log.open(), answers) {
                Box::pin(self.request.notify("notifications/elicitation/complete", json!({"elicitationId": id}))).await;
            }
        }
    }

    /// Starts a runner with this claim or takeover, and waits for it.
    async fn run(&mut self, log: &CallState, mut memory: Memory, event: CallEvent, place: RoundPlace) -> Next {
        let (ran, grounds) = match &event {
            CallEvent::Claimed { answers, .. } => {
                let actions = answers.iter().map(|(name, answer)| (name.clone(), answers::action_of(answer)));
                (memory.ran(), Grounds::Answers(actions.collect()))
            }
            _ => (Ran::Unknown, Grounds::Takeover),
        };
        if let Err(error) = self.enter_mark(log).await {
            return self.unclaimed(&error, ran);
        }
        let mut journal = Journal::after(log, self.logs.clone(), self.key.clone());
        let log_bytes = log.bytes + self.open_round(&mut journal, &mut memory, event);
        let (id, handle, write_by) = (CallId::of(&log.header), self.handle, self.store_deadline);
        let claim = Claim { id, handle, journal, write_by, memory, log_bytes, grounds };
        match run_claimed(self.job.clone(), claim, place).await {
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

    /// Adds what makes the journal's attempt the round's writer, and returns its size.
    pub(super) fn open_round(&self, journal: &mut Journal, memory: &mut Memory, event: CallEvent) -> usize {
        let entry = Entry::from(event);
        let mut size = journal.open(&entry);
        memory.apply(entry).expect("only open questions are answered");
        if self.is_repeat && !std::mem::replace(&mut memory.is_adopted, true) {
            size += journal.push(&Note::Adopted.into());
        }
        size
    }

    /// Comes before every claim, so that nothing runs that a repeat could not find. A mark that will
    /// never take the call, being full or unreadable, does not hold it up.
    pub(super) async fn enter_mark(&mut self, log: &CallState) -> Result<(), StoreError> {
        let Some(mark) = &self.job.mark else { return Ok(()) };
        let id = CallId::of(&log.header);
        match Box::pin(mark.enter(&id, self.handle.secret)).await {
            Err(error) if error.is_worth_retrying() => return Err(error),
            Err(error) => tracing::warn!(call = id.as_str(), %error, "a repeat of this call will not be noticed"),
            Ok(()) => {}
        }
        self.store_deadline = deadline();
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
