//! A whole call of a legacy client, whose rounds the transport plays on one request.

use std::sync::Arc;

use futures::future::OptionFuture;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{Offer, Target};
use crate::{
    admission::StreamPlace,
    call::{LegacyLog, Response, Resume},
    ending::{Cause, Ending, Hearer, Interruption, Ran},
    reply::{Final, Reply},
    subject::Subject,
};

/// It can be dropped at any point. A running round goes on, and the call ends at its next question.
#[doc(hidden)]
#[expect(missing_debug_implementations)]
pub struct LegacyCall<'a> {
    offer: Offer<'a>,
    target: Target,
    log: Arc<LegacyLog>,
    /// Known once the call has asked.
    subject: Option<Arc<Subject>>,
    stream: Option<StreamPlace>,
    /// Held while it has pages open, so that a shutdown lets it close them.
    awaited: Option<TaskTrackerToken>,
}

impl<'a> LegacyCall<'a> {
    pub fn new(offer: Offer<'a>, target: Target) -> Self {
        let log = LegacyLog::new(offer.replica.env.pages.clone());
        Self { offer, target, log, subject: None, stream: None, awaited: None }
    }

    pub async fn round(&mut self, resume: Option<Resume>) -> Reply {
        let admission = &self.offer.replica.env.admission;
        // Taken before the round runs. Otherwise a shutdown could finish between the round's end, which
        // may leave pages open, and this call's turn to close them.
        let awaited = admission.delay_shutdown();
        let reply = match self.offer.start_and_find(self.target.clone()).await {
            Ok((endpoint, subject)) => {
                if resume.is_none() && subject.terms.notices_repeats {
                    self.log.keep_in(&self.offer.replica.logs);
                }
                self.subject = Some(subject.clone());
                self.offer.serve(endpoint, subject, resume, self.log.clone()).await
            }
            Err(failure) if self.log.ran() == Ran::Nothing => Final::Error(failure.into()).into(),
            Err(failure) => self.end(Cause::Denied(failure)).await.into(),
        };
        let Reply::InputRequired { requests, .. } = &reply else {
            self.log.close().await;
            return reply;
        };
        self.awaited = self.log.has_open_pages().then_some(awaited);
        match self.stream.take().map_or_else(|| admission.stream(), Ok) {
            Ok(stream) => self.stream = Some(stream),
            Err(no_room) => return self.end(Cause::NoRoomToAsk(no_room)).await.into(),
        }
        // The questions are put one at a time, and each has a time to live, as the pages do after them.
        let timing = &self.offer.replica.env.timing;
        self.log.renew(timing.ttl.saturating_mul(requests.len() as u32 + 1) + timing.lease).await;
        reply
    }

    /// The names of the open questions.
    pub fn open_questions(&self) -> Vec<String> {
        self.log.open().into_iter().map(|question| question.name).collect()
    }

    /// Whether this response to an open question refuses it.
    pub fn is_refusal(&self, question: &str, response: &Response) -> bool {
        self.log.is_refusal(question, response)
    }

    /// Ends when a question that is sent now has waited long enough.
    pub fn question_timeout(&self) -> impl Future<Output = ()> + use<> {
        let env = &self.offer.replica.env;
        let timeout = tokio::time::sleep(env.timing.ttl);
        let hurried_by_a_test = OptionFuture::from(env.crash_hook.get().map(|hook| hook.question_timeout()));
        async {
            tokio::select! {
                biased;
                Some(()) = hurried_by_a_test => {}
                () = timeout => {}
            }
        }
    }

    /// Ends a call whose question is open.
    pub async fn interrupt(self, why: Interruption) -> Final {
        self.end(Cause::Interrupted(why)).await
    }

    async fn end(&self, cause: Cause) -> Final {
        let ending = Ending { cause, ran: self.log.ran() };
        self.log.close().await;
        let subject = self.subject.as_ref().expect("a call that has a log has had a round");
        ending.tell(&Hearer {
            subject,
            version: self.offer.request.version,
            call: None,
            is_resuming: true,
            has_run_a_round: true,
        })
    }
}
