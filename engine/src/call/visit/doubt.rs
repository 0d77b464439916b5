//! A call whose store may have lost a claim. No code runs for it until someone has said yes again.

use serde_json::Map;
use tokio::time::timeout;

use super::{Next, Visit};
use crate::{
    ask::{InputRequests, confirmation},
    call::answers::{Answers, action_of, classify},
    ending::Cause,
    log::{
        format::{Attempt, CallEvent, Note, Open, OpenKind},
        state::CallState,
    },
    observe::EventKind,
    protocol::Capability,
    quote::{list_arguments, quote},
    replay::Memory,
    reply::Reply,
    storage::{BRIEFLY, Journal, Stop},
};

/// With the branch in it, no yes to a question that was lost can count for another.
fn question_name(branch: Attempt) -> String {
    format!("mrtr-doubt-{branch:016x}")
}

impl Visit<'_> {
    /// The handle is for a round that the log does not have. If that may have been lost, this request
    /// is taken to the round where the doubt is, or was, raised. Its answers are to none of those questions.
    pub(super) fn fall_back_to_doubt(&mut self, log: &CallState) {
        if let Some(round) = log.is_in_doubt().then(|| log.current_round()).or(log.last_doubt) {
            self.handle.round = round;
            self.responses.retain(|(_, response)| classify(&OpenKind::Doubt, response).is_refusal());
        }
    }

    /// Closes the round with the engine's own question, or ends the call. It is one append, so it needs
    /// no runner and no lease.
    pub(super) async fn raise_doubt(&mut self, log: &CallState, mut memory: Memory, answers: Answers) -> Next {
        let (env, ran) = (self.job.env.clone(), memory.ran());
        // Its entry may have been lost with its claim.
        if let Err(error) = self.enter_mark(log).await {
            return self.unclaimed(&error, ran);
        }
        let ending = self.reason_not_to_ask(log, &answers).map(|cause| self.ending(cause, ran.clone()));
        let mut journal = Journal::after(log, self.logs.clone(), self.key.clone());
        let branch = journal.attempt;
        self.open_round(&mut journal, &mut memory, CallEvent::Doubted { branch, answers: answers.clone() });
        let closing = match &ending {
            Some(reply) => {
                journal.push(&Note::OutcomeUnknown.into());
                CallEvent::Finished(reply.to_kept(|_| true))
            }
            None => {
                let open =
                    Open { name: question_name(branch), kind: OpenKind::Doubt, required: true, fingerprint: [0; 16] };
                CallEvent::Suspended { open: vec![open], requests: String::new() }
            }
        };
        journal.close(closing, false);
        match journal.flush(env.timing.ttl, self.store_deadline).await {
            Ok(()) => self.saw_claim = true,
            Err(Stop::Lost | Stop::Gone) => return Next::Look,
            Err(Stop::Store(error)) => return self.unwritten(&error, ran),
        }
        timeout(BRIEFLY, env.pages.close(memory.into_uncompleted_pages())).await.ok();
        for (question, answer) in &answers {
            self.observe(EventKind::Answered { question, action: action_of(answer) });
        }
        self.observe(EventKind::InDoubt);
        match ending {
            Some(reply) => {
                self.observe(EventKind::Finished { failed: true });
                reply.into()
            }
            None => {
                self.observe(EventKind::Asked { question: &question_name(branch) });
                self.ask_about_doubt(branch)
            }
        }
    }

    fn reason_not_to_ask(&self, log: &CallState, answers: &Answers) -> Option<Cause> {
        // A response is judged as a confirmation's where its question is not open, as after a claim.
        let kind_of =
            |name: &str| log.open().iter().find(|open| open.name == name).map_or(&OpenKind::Doubt, |open| &open.kind);
        let is_refused = self.responses.iter().any(|(name, response)| classify(kind_of(name), response).is_refusal());
        let is_doubt_open = log.open().iter().any(|open| open.kind == OpenKind::Doubt);
        let is_unapproved_doubt = is_doubt_open && answers.iter().any(|(_, answer)| !answer.is_yes());
        if is_refused || is_unapproved_doubt {
            Some(Cause::DoubtNotApproved)
        } else {
            (!self.job.client.capabilities.contains(&Capability::Form)).then_some(Cause::DoubtUnaskable)
        }
    }

    pub(super) fn ask_about_doubt(&self, branch: Attempt) -> Next {
        let subject = &self.job.subject;
        let message = format!(
            "{} may already have run, or been refused: the server's store may have lost part of its record. Go on \
             with it anyway?{}",
            quote(&subject.target),
            list_arguments(&subject.arguments)
        );
        let request = confirmation(message).request(self.job.client.version, "", "", &Map::new());
        let request = request.ok().flatten().expect("every version can show a confirmation");
        let requests = InputRequests::from([(question_name(branch), request)]);
        Next::Reply(Reply::InputRequired { handle: self.handle.next_in(Some(branch)).to_text(), requests })
    }
}
