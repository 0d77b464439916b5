//! What only `mrtr proxy` needs of a context. None of it is a promise.

use std::{future::pending, sync::Arc};

use super::Context;
use crate::{
    ask::{Elicit, Outcome, Source},
    error::{Error, Result},
    json::RawJson,
    log::format::Answered,
    protocol::relayable,
    runner::Round,
};

#[doc(hidden)]
impl Context {
    /// Asks another server's question, and waits for the client's whole result without suspending. So it works inside a
    /// step, and the round is never run again: if the replica dies meanwhile, the call's outcome is unknown.
    ///
    /// The client sees an ordinary round, and can answer on any replica. Questions are put one at a time, and one whose
    /// future is dropped is withdrawn.
    pub async fn ask_in_place(&self, request: &RawJson) -> Result<Outcome<RawJson>> {
        let Source::Ask(Ok(question)) = Elicit::from_json(request).0 else {
            return Err(Error::new("That is no request for elicitation, sampling or roots."));
        };
        Ok(match self.round()?.ask_in_place(*question).await? {
            None => Outcome::Unsupported,
            Some(Answered::Accepted(result)) => Outcome::Accepted(result.parse()?),
            Some(Answered::Declined) => Outcome::Declined,
            Some(Answered::TimedOut) => Outcome::TimedOut,
            Some(Answered::ClientError(message)) => Outcome::ClientError(message),
            Some(_) => Outcome::Cancelled,
        })
    }

    /// As [`cancelled`](Self::cancelled), except that a legacy client's broken connection does not count, as its
    /// version advises. Cancel-safe.
    pub async fn called_off(&self) {
        let by_client = async {
            self.request.calling_off().cancelled().await;
            if self.round_past_its_request().is_some() {
                pending().await
            }
        };
        match &self.round {
            Some(round) => _ = round.stop.run_until_cancelled(by_client).await,
            None => by_client.await,
        }
    }

    /// Whether an earlier round of this call has started a step.
    pub fn has_started_a_step(&self) -> bool {
        self.round.as_ref().is_some_and(|round| round.replay(|replay| !replay.memory().steps().is_empty()))
    }

    /// What tells a legacy client's session from any other.
    pub fn session(&self) -> Option<&Arc<str>> {
        self.request.connection.as_ref().filter(|_| self.request.version.is_legacy())
    }

    /// Those of the client's capabilities that hold through a proxy, as JSON. Equal capabilities give equal text.
    pub fn relayable_capabilities(&self) -> Arc<str> {
        let work_out = || relayable(self.client_capabilities(), |each| self.client_supports(each));
        self.request.relayable.get_or_init(work_out).clone()
    }
}

impl Context {
    /// The round, if its modern request has ended with a question. The request that brings the answer takes its place.
    pub(super) fn round_past_its_request(&self) -> Option<&Arc<Round>> {
        let is_past = |round: &&Arc<Round>| !round.is_task() && round.has_asked_in_place();
        self.round.as_ref().filter(|_| !self.request.version.is_legacy()).filter(is_past)
    }
}
