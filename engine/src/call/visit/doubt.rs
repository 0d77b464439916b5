//! A call whose store may have lost a claim. No code runs for it until someone has said yes again.

use super::{Next, Visit};
use crate::{
    call::{
        answers::{Answers, classify},
        doubt::{Doubt, doubt_question},
    },
    log::{
        format::{Attempt, OpenKind},
        state::CallState,
    },
    replay::Memory,
    reply::Reply,
    storage::Stop,
};

impl Visit<'_> {
    /// Handles a request whose round is not in the log. If the store may have lost that round, the request is
    /// redirected to the round where the doubt is, or was, raised. Its responses were meant for other questions, so
    /// only refusals are kept.
    pub(super) fn fall_back_to_doubt(&mut self, log: &CallState) {
        if let Some(round) = log.is_in_doubt().then(|| log.current_round()).or(log.last_doubt) {
            self.handle.round = round;
            self.responses.retain(|(_, response)| classify(&OpenKind::Doubt, response).is_refusal());
        }
    }

    pub(super) async fn raise_doubt(&mut self, log: &CallState, memory: Memory, answers: Answers) -> Next {
        let ran = memory.ran();
        // The call enters its mark again, since the store may have lost that entry along with the claim.
        if let Err(error) = self.enter_mark(log).await {
            return self.unclaimed(&error, ran);
        }
        let cause = Doubt::of(&self.job, log, &answers, self.has_refused(log)).ending();
        let ending = cause.map(|cause| self.ending(cause, ran.clone()));
        match self.claimant().raise_doubt(log, memory, answers, ending.as_ref()).await {
            Ok(branch) => {
                self.saw_claim = true;
                ending.map_or_else(|| self.ask_about_doubt(branch), Next::from)
            }
            Err(Stop::Lost | Stop::Gone) => Next::Look,
            Err(Stop::Store(error)) => self.unwritten(&error, ran),
        }
    }

    /// Whether any response is a refusal. If a response's question is no longer open, as after a claim, its kind is
    /// unknown and it is judged as a confirmation.
    fn has_refused(&self, log: &CallState) -> bool {
        let kind_of =
            |name: &str| log.open().iter().find(|open| open.name == name).map_or(&OpenKind::Doubt, |open| &open.kind);
        self.responses.iter().any(|(name, response)| classify(kind_of(name), response).is_refusal())
    }

    pub(super) fn ask_about_doubt(&self, branch: Attempt) -> Next {
        let subject = &self.job.subject;
        let requests = doubt_question(subject, self.job.client.version, branch);
        Next::Reply(Reply::InputRequired { handle: self.handle.next_in(Some(branch)).to_text(), requests })
    }
}
