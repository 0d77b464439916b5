//! A whole call of a legacy client, whose rounds the transport plays on one request.

use std::{sync::Arc, time::Duration};

use futures::future::OptionFuture;
use tokio::runtime;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{Follower, Offer, Replica, Target, dispatch::Served};
use crate::{
    admission::StreamPlace,
    call::{LegacyLog, Response, Resume},
    ending::{Cause, Ending, Hearer, Interruption, Ran},
    json,
    log::format::Grants,
    observe::EventKind,
    reply::{Final, Reply},
    report::{Outcome, Witness},
    request::Request,
    subject::Subject,
};

/// A legacy client's call. It can be dropped at any point: a running round goes on, and the call then ends at its next
/// question unless it is a task.
#[doc(hidden)]
#[expect(missing_debug_implementations)]
pub struct LegacyCall<'a> {
    replica: &'a Arc<Replica>,
    request: Arc<Request>,
    log: Arc<LegacyLog>,
    /// The call's subject without its arguments. It is known once the call has had a round.
    subject: Option<Subject>,
    /// The arguments are kept as text, since parsed values can take a hundred times the memory and the call may wait
    /// long.
    arguments: String,
    stream: Option<StreamPlace>,
    /// Held while it has pages open, so that a shutdown lets it close them.
    awaited: Option<TaskTrackerToken>,
    /// Present once the call has led to a task, which then has all the questions.
    task: Option<Box<Follower>>,
}

impl Drop for LegacyCall<'_> {
    fn drop(&mut self) {
        if runtime::Handle::try_current().is_ok() {
            self.note_abandonment();
        }
    }
}

impl<'a> LegacyCall<'a> {
    pub fn new(offer: Offer<'a>) -> Self {
        let (replica, request, log) =
            (offer.replica, offer.request.clone(), LegacyLog::new(offer.replica.env.pages.clone()));
        Self { replica, request, log, subject: None, arguments: String::new(), stream: None, awaited: None, task: None }
    }

    pub async fn begin(&mut self, target: Target) -> Reply {
        let offer = Offer { replica: self.replica, request: &self.request };
        if !offer.is_for_wait_tool(&target).await {
            return self.round(target, None).await;
        }
        match offer.call_wait_tool(target, None) {
            Ok(follower) => self.follow(follower).await,
            Err(refusal) => (*refusal).into(),
        }
    }

    async fn follow(&mut self, follower: Box<Follower>) -> Reply {
        (self.arguments, self.stream, self.awaited) = (String::new(), None, None);
        Box::pin(self.task.insert(follower).reply()).await
    }

    pub async fn resume(&mut self, resume: Resume) -> Reply {
        if let Some(task) = &mut self.task {
            // A timeout is not recorded as a refusal, since the task's question can still be answered by a later
            // request.
            if resume.responses.iter().any(|(_, response)| matches!(response, Response::TimedOut)) {
                return Box::pin(task.leave_question(Interruption::TimedOut.to_string())).await.into();
            }
            task.respond(self.request.clone(), resume);
            return Box::pin(task.reply()).await;
        }
        let Subject { terms, target, .. } = self.subject();
        let arguments = serde_json::from_str(&self.arguments).unwrap_or_default();
        self.round(Target { method: terms.method(), name: target.clone(), arguments }, Some(resume)).await
    }

    /// Gives later rounds the scopes and groups of the request that brought an answer.
    pub fn regrant(&mut self, grants: Grants) {
        if let Some(principal) = self.request.principal.as_ref().filter(|who| Grants::of(Some(who)) != grants) {
            self.request = Arc::new(self.request.renewed(grants.give(principal)));
        }
    }

    fn subject(&self) -> &Subject {
        self.subject.as_ref().expect("a call that has a log has had a round")
    }

    async fn round(&mut self, target: Target, resume: Option<Resume>) -> Reply {
        let (offer, admission) = (Offer { replica: self.replica, request: &self.request }, &self.replica.env.admission);
        // Taken before the round runs. Otherwise a shutdown could finish between the round's end, which
        // may leave pages open, and this call's turn to close them.
        let awaited = admission.delay_shutdown();
        let reply = match offer.start_and_find(target, resume.is_none()).await {
            Ok((endpoint, subject)) => {
                if resume.is_none() && (subject.terms.notices_repeats || subject.terms.is_task()) {
                    self.log.keep_in(&self.replica.env.logs);
                }
                // The engine would refuse the handle with a message about `requestState`, which a legacy client has
                // never seen.
                if self.subject.as_ref().is_some_and(|earlier| earlier.terms.revision != subject.terms.revision) {
                    return self.end(Cause::ItemChanged).await.into();
                }
                let (terms, target) = (subject.terms.clone(), subject.target.clone());
                self.subject = Some(Subject::bare(terms, target));
                self.arguments = json::text(&subject.arguments);
                match offer.serve(endpoint, subject, resume, self.log.clone()).await {
                    Served::Reply(reply) => reply,
                    Served::Task(follower) => {
                        drop(awaited);
                        self.log.close().await;
                        return self.follow(follower).await;
                    }
                }
            }
            Err(failure) if self.log.ran() == Ran::Nothing => {
                self.note_abandonment();
                Final::Error(failure.into()).into()
            }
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
        // The log must outlast the questions, which are put one at a time with a time to live each, and one more time
        // to live for any pages.
        self.log.renew(self.ttl().saturating_mul(requests.len() as u32 + 1) + self.replica.env.timing.lease).await;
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

    /// How long each question waits for its answer.
    pub fn ttl(&self) -> Duration {
        self.task.as_ref().map_or_else(|| self.subject().terms.ttl, |task| task.question_ttl())
    }

    /// Ends when a question that is sent now has waited long enough.
    pub fn question_timeout(&self) -> impl Future<Output = ()> + use<> {
        let env = &self.replica.env;
        let timeout = tokio::time::sleep(self.ttl());
        let hurried_by_a_test = OptionFuture::from(env.crash_hook.get().map(|hook| hook.question_timeout()));
        async {
            tokio::select! {
                biased;
                Some(()) = hurried_by_a_test => {}
                () = timeout => {}
            }
        }
    }

    /// Ends a call whose question is open, or only the wait for its task.
    pub async fn interrupt(self, why: Interruption) -> Final {
        match &self.task {
            Some(task) => task.leave_question(why.to_string()).await,
            None => self.end(Cause::Interrupted(why)).await,
        }
    }

    /// Does nothing unless the call has a question open, which only this request could have answered.
    fn note_abandonment(&self) {
        let Some(id) = self.log.waiting_call() else { return };
        let (reporter, item, caller) =
            (&self.replica.env.reporter, &self.subject().terms.item, self.request.principal.as_ref());
        let witness = Witness { reporter, call: Some(&id), item, caller, visitor: None, arguments: None };
        witness.observe(EventKind::Abandoned);
        witness.audit_ending(0, Outcome::Abandoned);
    }

    async fn end(&self, cause: Cause) -> Final {
        let ending = Ending { cause, ran: self.log.ran() };
        self.note_abandonment();
        self.log.close().await;
        ending.tell(&Hearer {
            subject: self.subject(),
            version: self.request.version,
            call: None,
            is_resuming: true,
            has_run_a_round: true,
        })
    }
}
