//! Becoming a round's writer: to hand the round to a runner, or to close it with the engine's own question.

use std::sync::Arc;

use serde_json::json;
use tokio::time::Instant;

use super::{
    answers::{Answers, action_of, completed_pages, observe_answers},
    doubt::doubt_name,
};
use crate::{
    admission::RoundPlace,
    log::{
        Address, CallId, Handle,
        format::{Attempt, CallEvent, Entry, Note, Open, OpenKind},
        state::CallState,
    },
    observe::EventKind,
    protocol::ProtocolVersion,
    replay::Memory,
    reply::Final,
    report::Outcome,
    request::Request,
    runner::{Attempted, Claim, Grounds, Job, run_claimed},
    storage::{Journal, Logs, Stop},
};

/// Claims a round. The call must have [entered its mark](Job::enter_mark) first.
pub struct Claimant<'a> {
    pub job: &'a Arc<Job>,
    pub logs: &'a Arc<dyn Logs>,
    pub address: Address,
    /// Absent if no client asks for the round.
    pub handle: Option<Handle>,
    /// Whether the request came to this call by repeating it.
    pub is_repeat: bool,
    pub write_by: Instant,
}

impl Claimant<'_> {
    /// Starts a runner with this claim or takeover, and waits for the runner's report.
    pub async fn run(self, log: &CallState, mut memory: Memory, event: CallEvent, place: RoundPlace) -> Attempted {
        let grounds = match &event {
            CallEvent::Claimed { answers, .. } => {
                Grounds::Answers(answers.iter().map(|(name, answer)| (name.clone(), action_of(answer))).collect())
            }
            _ => Grounds::Takeover,
        };
        let mut journal = Journal::after(log, self.logs.clone(), self.address.key());
        let log_bytes = log.bytes + self.open_round(log, &mut journal, &mut memory, event);
        let Self { job, address, handle, write_by, .. } = self;
        let (id, number) = (CallId::of(&log.header), log.current_round().number);
        let claim = Claim { id, address, number, handle, journal, write_by, memory, log_bytes, grounds };
        run_claimed(job.clone(), claim, place).await
    }

    /// Closes a round that is in doubt: with `ending` if there is one, and otherwise with the engine's own question. It
    /// is one append, so it needs no runner and no lease. Returns the new branch.
    pub async fn raise_doubt(
        self,
        log: &CallState,
        mut memory: Memory,
        answers: Answers,
        ending: Option<&Final>,
    ) -> Result<Attempt, Stop> {
        let mut journal = Journal::after(log, self.logs.clone(), self.address.key());
        let (branch, name) = (journal.attempt, doubt_name(journal.attempt));
        self.open_round(log, &mut journal, &mut memory, CallEvent::Doubted { branch, answers: answers.clone() });
        let closing = match ending {
            Some(reply) => {
                journal.push(&Note::OutcomeUnknown.into());
                CallEvent::Finished(reply.to_kept(|_| true))
            }
            None => {
                let open = Open { name: name.clone(), kind: OpenKind::Doubt, required: true, fingerprint: [0; 16] };
                CallEvent::Suspended { open: vec![open], requests: String::new() }
            }
        };
        journal.close(closing, false);
        journal.flush(self.job.ttl(), self.write_by).await?;
        let id = CallId::of(&log.header);
        let witness = self.job.witness(Some(&id));
        observe_answers(witness, &answers);
        memory.new_refusals().into_iter().for_each(|refusal| witness.audit_refusal(refusal, None));
        witness.observe(EventKind::InDoubt);
        match ending {
            Some(_) => witness.ended(branch, Outcome::Unknown),
            None => witness.observe(EventKind::Asked { question: &name }),
        }
        self.job.env.pages.close_briefly(memory.into_uncompleted_pages()).await;
        Ok(branch)
    }

    /// Adds what makes the journal's attempt the round's writer, and returns its size.
    fn open_round(&self, log: &CallState, journal: &mut Journal, memory: &mut Memory, event: CallEvent) -> usize {
        let entry = Entry::from(event);
        let mut size = journal.open(log, &entry);
        memory.apply(entry).expect("only open questions are answered");
        if self.is_repeat && !std::mem::replace(&mut memory.is_adopted, true) {
            size += journal.push(&Note::Adopted.into());
        }
        size
    }
}

/// Tells the client which pages have been completed. Only protocol 2025-11-25 has this notification.
pub async fn announce_completions(request: &Request, open: &[Open], answers: &Answers) {
    if request.version == ProtocolVersion::V2025_11_25 {
        for id in completed_pages(open, answers) {
            Box::pin(request.notify("notifications/elicitation/complete", json!({"elicitationId": id}).into())).await;
        }
    }
}
