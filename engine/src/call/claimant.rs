//! Becoming a round's writer: to hand the round to a runner, or to close it with the engine's own question.

use std::sync::Arc;

use serde_json::{Map, Value, json};
use tokio::time::{Instant, timeout};

use super::answers::{Answers, action_of, completed_pages};
use crate::{
    admission::RoundPlace,
    ask::{InputRequests, confirmation},
    ending::Cause,
    log::{
        CallId, Handle,
        format::{Attempt, CallEvent, Entry, Note, Open, OpenKind},
        state::{CallState, Writer},
    },
    observe::EventKind,
    protocol::{Capability, ProtocolVersion},
    quote::{list_arguments, quote},
    replay::Memory,
    reply::Final,
    request::Request,
    runner::{Attempted, Claim, Grounds, Job, run_claimed},
    storage::{BRIEFLY, Journal, Logs, Stop},
};

/// A round that kills or stalls every replica that runs it must not be run for ever.
const MOST_TAKEOVERS: u32 = 3;

/// The call has [entered its mark](Job::enter_mark) by now.
pub struct Claimant<'a> {
    pub job: &'a Arc<Job>,
    pub logs: &'a Arc<dyn Logs>,
    pub handle: Handle,
    /// Whether it came to this call by repeating it.
    pub is_repeat: bool,
    pub write_by: Instant,
}

impl Claimant<'_> {
    /// Starts a runner with this claim or takeover, and waits for what that has to say.
    pub async fn run(self, log: &CallState, mut memory: Memory, event: CallEvent, place: RoundPlace) -> Attempted {
        let grounds = match &event {
            CallEvent::Claimed { answers, .. } => {
                Grounds::Answers(answers.iter().map(|(name, answer)| (name.clone(), action_of(answer))).collect())
            }
            _ => Grounds::Takeover,
        };
        let mut journal = Journal::after(log, self.logs.clone(), self.handle.key());
        let log_bytes = log.bytes + self.open_round(log, &mut journal, &mut memory, event);
        let (id, Self { job, handle, write_by, .. }) = (CallId::of(&log.header), self);
        run_claimed(job.clone(), Claim { id, handle, journal, write_by, memory, log_bytes, grounds }, place).await
    }

    /// Closes a round that is in doubt with the engine's own question or, given one, with the call's ending.
    /// It is one append, so it needs no runner and no lease. Returns the new branch.
    pub async fn raise_doubt(
        self,
        log: &CallState,
        mut memory: Memory,
        answers: Answers,
        ending: Option<&Final>,
    ) -> Result<Attempt, Stop> {
        let mut journal = Journal::after(log, self.logs.clone(), self.handle.key());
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
        timeout(BRIEFLY, self.job.env.pages.close(memory.into_uncompleted_pages())).await.ok();
        let id = CallId::of(&log.header);
        let observe = |kind| self.job.observe(Some(&id), kind);
        for (question, answer) in &answers {
            observe(EventKind::Answered { question, action: action_of(answer) });
        }
        observe(EventKind::InDoubt);
        observe(if ending.is_some() {
            EventKind::Finished { failed: true }
        } else {
            EventKind::Asked { question: &name }
        });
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

/// `is_resumable` is of the tool as this replica has it.
pub fn obstacle_to_takeover(writer: &Writer, is_resumable: bool) -> Option<Cause> {
    match writer.resumable && is_resumable {
        true => (writer.takeovers >= MOST_TAKEOVERS).then_some(Cause::TooManyTakeovers(MOST_TAKEOVERS)),
        false => Some(Cause::RunnerLost),
    }
}

/// Why a call that is in doubt ends, and its client is not asked whether to go on.
pub fn reason_not_to_ask(job: &Job, log: &CallState, answers: &Answers, is_refused: bool) -> Option<Cause> {
    let is_doubt_open = log.open().iter().any(|open| open.kind == OpenKind::Doubt);
    if is_refused || (is_doubt_open && answers.iter().any(|(_, answer)| !answer.is_yes())) {
        Some(Cause::DoubtNotApproved)
    } else {
        (!job.client.capabilities.contains(&Capability::Form)).then_some(Cause::DoubtUnaskable)
    }
}

/// With the branch in it, no yes to a question that was lost can count for another.
fn doubt_name(branch: Attempt) -> String {
    format!("mrtr-doubt-{branch:016x}")
}

pub fn doubt_question(target: &str, arguments: &Value, version: ProtocolVersion, branch: Attempt) -> InputRequests {
    let message = format!(
        "{} may already have run, or been refused: the server's store may have lost part of its record. Go on with it \
         anyway?{}",
        quote(target),
        list_arguments(arguments)
    );
    let request = confirmation(message).request(version, "", "", &Map::new());
    InputRequests::from([(doubt_name(branch), request.ok().flatten().expect("every version can show a confirmation"))])
}

/// Only 2025-11-25 has this notification.
pub async fn announce_completions(request: &Request, open: &[Open], answers: &Answers) {
    if request.version == ProtocolVersion::V2025_11_25 {
        for id in completed_pages(open, answers) {
            Box::pin(request.notify("notifications/elicitation/complete", json!({"elicitationId": id}))).await;
        }
    }
}
