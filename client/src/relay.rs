//! What a proxy needs to pass on a legacy server's questions. None of it is a promise.

use crate::{Answer, Client, Error, RawJson, link::notification, message::Incoming};

#[doc(hidden)]
impl Client {
    /// Sends the response to a question, whether or not a round has it.
    pub async fn respond(&self, question: &RawJson, answer: &Answer) -> Result<(), Error> {
        let Some(response) = answer.response_to(question) else { return Ok(()) };
        self.channel().tell(response).await
    }

    /// As [`respond`](Self::respond), but neither waits nor reports a failure.
    pub fn respond_later(&self, question: &RawJson, answer: &Answer) {
        answer.response_to(question).into_iter().for_each(|response| self.channel().tell_later(response));
    }

    pub async fn announce_roots(&self) -> Result<(), Error> {
        self.channel().tell(notification("notifications/roots/list_changed", None)).await
    }

    /// Takes the oldest question that came while no call was in flight.
    pub fn take_unclaimed(&self) -> Option<RawJson> {
        self.channel().router().unclaimed(|unclaimed| unclaimed.questions.pop_front())
    }

    /// Returns once there is such a question. Cancel safe.
    pub async fn has_unclaimed(&self) {
        self.channel().router().has_unclaimed().await;
    }

    /// Whether the server has asked for roots outside a call and, since this was last asked, given up waiting for them.
    pub fn has_given_up_on_roots(&self) -> bool {
        self.channel().router().unclaimed(|unclaimed| std::mem::take(&mut unclaimed.has_given_up_on_roots))
    }

    /// Routes a question again, as if it had just come.
    pub fn pass_on(&self, question: RawJson) {
        let (channel, method) = (self.channel(), question.members().string("method").unwrap_or_default());
        let refusal = channel.router().deliver(Incoming::Request { method, message: question });
        refusal.into_iter().for_each(|refusal| channel.tell_later(refusal));
    }

    /// Whether any call awaits its reply.
    pub fn has_calls(&self) -> bool {
        self.channel().router().has_calls()
    }
}
