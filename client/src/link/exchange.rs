//! One request, from its sending to its reply: the timeout, and what counts as the reply.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU16, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::StreamExt;
use serde_json::json;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{Channel, notification};
use crate::{
    Answer, Error, Notification, RawJson,
    error::{is_turning_away, start_of},
    message::{Addressee, Incoming, Messages, Reply},
    router::{Registration, is_a_question, own_response},
};

/// How long to wait for the real reply, after a faulty message that was very likely meant as the reply.
const GRACE: Duration = Duration::from_secs(2);

/// By the specification, the only errors that may lack an id are those of a request that could not be read.
const UNREADABLE_REQUEST: [i64; 2] = [-32700, -32600];

const MOST_REFUSED_QUESTIONS: usize = 10;

pub enum Heard {
    Reply(Reply),
    /// A legacy server's request.
    Question(RawJson),
}

pub struct Exchange {
    channel: Channel,
    id: u64,
    /// `None` once the request has ended, or has been cancelled on a stream that says no more of it.
    registration: Option<Registration>,
    own_stream: Option<Messages>,
    may_be_cancelled: bool,
    /// That of its HTTP response, or 0 before that has come.
    status: Option<Arc<AtomicU16>>,
}

/// What one message means for the request.
enum Meaning {
    Heard(Result<Heard, Error>),
    /// The message is taken as the outcome, unless a reply or progress follows soon.
    Likely(Result<Reply, Error>),
    /// The message explains why no reply came, if none does.
    Clue(String),
    Progress,
    Nothing,
}

impl Exchange {
    pub(super) fn new(
        channel: Channel,
        id: u64,
        method: &str,
        registration: Registration,
        own_stream: Option<Messages>,
        status: Option<Arc<AtomicU16>>,
    ) -> Self {
        // `initialize` must not be cancelled, and before it a legacy server expects no notification.
        let may_be_cancelled = !matches!(method, "initialize" | "server/discover");
        Self { channel, id, registration: Some(registration), own_stream, may_be_cancelled, status }
    }

    /// For a request before `initialize`.
    pub fn without_cancellation(mut self) -> Self {
        self.may_be_cancelled = false;
        self
    }

    /// Whether its HTTP status says that it was not served.
    pub fn was_turned_away(&self) -> bool {
        self.status.as_ref().is_some_and(|status| is_turning_away(status.load(Relaxed)))
    }

    /// The next message that concerns this request. Cancel safe.
    pub async fn receive(&mut self) -> Result<Incoming, Error> {
        let Some(registration) = &mut self.registration else { return Err(Error::Closed) };
        let Some(own_stream) = &mut self.own_stream else { return registration.next().await };
        tokio::select! {
            biased;
            message = own_stream.next() => message.unwrap_or(Err(Error::Closed)),
            message = registration.next() => message,
        }
    }

    /// As `receive`, and cancels the request when `cancel` fires. It then goes on receiving, since a server that is too
    /// far along to stop may still reply.
    async fn receive_unless(&mut self, cancel: Option<&CancellationToken>) -> Result<Incoming, Error> {
        if let Some(cancel) = cancel.filter(|_| self.may_be_cancelled) {
            if let Some(received) = cancel.run_until_cancelled(self.receive()).await {
                return received;
            }
            match self.needs_telling() {
                true => self.channel.tell_later(self.cancellation()),
                false => self.finish(),
            }
            self.may_be_cancelled = false;
        }
        self.receive().await
    }

    /// Waits for the reply or a question, and passes on the notifications that come before it.
    pub async fn wait(
        &mut self,
        notify: &(dyn Fn(Notification) + Send + Sync),
        cancel: Option<&CancellationToken>,
    ) -> Result<Heard, Error> {
        self.come_forward();
        let settings = self.channel.settings().clone();
        let after = |wait: Option<Duration>| Instant::now().checked_add(wait?);
        let latest = after(settings.timeout.map(|timeout| timeout.max(settings.longest_wait)));
        let (mut deadline, mut likely, mut clue) = (after(settings.timeout), None, None);
        let failure = loop {
            let received = match deadline {
                // A flood of messages must not keep the timer from being looked at.
                Some(deadline) if deadline < Instant::now() => break Error::TimedOut,
                Some(deadline) => {
                    timeout_at(deadline, self.receive_unless(cancel)).await.unwrap_or(Err(Error::TimedOut))
                }
                None => self.receive_unless(cancel).await,
            };
            match received.map(|incoming| self.meaning(incoming, notify)) {
                Ok(Meaning::Heard(Ok(question @ Heard::Question(_)))) => return Ok(question),
                Ok(Meaning::Heard(outcome)) => {
                    self.finish();
                    return outcome;
                }
                Ok(Meaning::Likely(outcome)) => {
                    likely = likely.or(Some(outcome));
                    deadline = deadline.into_iter().chain(after(Some(GRACE))).min();
                }
                Ok(Meaning::Clue(problem)) => clue = Some(problem),
                Ok(Meaning::Progress) => {
                    (deadline, likely, clue) = (after(settings.timeout).into_iter().chain(latest).min(), None, None);
                }
                Ok(Meaning::Nothing) => {}
                Err(failure) => break failure,
            }
        };
        if failure == Error::TimedOut {
            self.give_up("The client's timeout is over.");
        }
        if failure.may_have_run() {
            self.registration.iter().for_each(Registration::stay_in_flight);
        }
        self.finish();
        match (failure, likely, clue) {
            (Error::TimedOut | Error::Closed, Some(outcome), _) => outcome.map(Heard::Reply),
            (Error::TimedOut | Error::Closed, None, Some(problem)) => Err(Error::Unusable(problem)),
            (failure, ..) => Err(failure),
        }
    }

    /// Waits for the reply to a request that should not lead to a question, and refuses any question that comes.
    pub async fn reply(mut self) -> Result<Reply, Error> {
        for _ in 0..MOST_REFUSED_QUESTIONS {
            match self.wait(&drop, None).await? {
                Heard::Reply(reply) => return Ok(reply),
                Heard::Question(question) => self.refuse(&question),
            }
        }
        Err(Error::Unusable("the server goes on asking questions in place of it".into()))
    }

    pub fn refuse(&self, question: &RawJson) {
        Answer::unsupported().response_to(question).into_iter().for_each(|response| self.channel.tell_later(response));
    }

    /// Makes this the request that the next question on a shared stream goes to.
    pub fn come_forward(&self) {
        self.registration.iter().for_each(Registration::come_forward);
    }

    fn meaning(&self, incoming: Incoming, notify: &dyn Fn(Notification)) -> Meaning {
        let ours = Addressee::Request(self.id);
        let is_alone = || self.own_stream.is_some() || self.registration.as_ref().is_some_and(Registration::is_alone);
        match incoming {
            Incoming::Response(addressee, reply) if addressee == ours => {
                Meaning::Heard(reply.map(Heard::Reply).map_err(Error::Unusable))
            }
            Incoming::Response(Addressee::Unnamed, Ok(reply)) if is_alone() && self.is_its_error(&reply) => {
                Meaning::Likely(Ok(reply))
            }
            Incoming::Response(_, Ok(Reply::Result(sent) | Reply::Error(sent))) => {
                Meaning::Clue(format!("it lacks the request's id: {}", start_of(sent.text())))
            }
            Incoming::Lookalike(addressee, problem) if addressee == ours => {
                Meaning::Likely(Err(Error::Unusable(problem)))
            }
            Incoming::TooLong(addressee, problem) if addressee == ours || is_alone() => {
                Meaning::Likely(Err(Error::Unusable(problem)))
            }
            Incoming::Response(_, Err(problem)) | Incoming::Lookalike(_, problem) | Incoming::TooLong(_, problem) => {
                Meaning::Clue(problem)
            }
            // On 2026-07-28 a server may send no request, and a client may not respond to one. A server that does send
            // one may be waiting for the response, so that no reply will come.
            Incoming::Request { method, .. } if !self.channel.version.is_legacy() => {
                let problem = format!(
                    "it is the request {}, which no server may send on {}",
                    mrtr_engine::__private::quote_briefly(&method),
                    self.channel.version
                );
                if is_a_question(&method) && is_alone() {
                    Meaning::Likely(Err(Error::Unusable(problem)))
                } else {
                    Meaning::Clue(problem)
                }
            }
            Incoming::Request { method, message } if is_a_question(&method) => {
                Meaning::Heard(Ok(Heard::Question(message)))
            }
            Incoming::Request { method, message } => {
                own_response(&method, &message).into_iter().for_each(|response| self.channel.tell_later(response));
                Meaning::Nothing
            }
            Incoming::Notification(notification) => {
                let meaning = if notification.is_progress() { Meaning::Progress } else { Meaning::Nothing };
                notify(notification);
                meaning
            }
            Incoming::Noise => Meaning::Nothing,
        }
    }

    /// Whether an error with no id can be taken for this request's.
    fn is_its_error(&self, reply: &Reply) -> bool {
        let is_in_doubt = self.own_stream.is_none() && self.channel.router().may_answer_a_notification();
        reply.error_code().is_some_and(|code| !is_in_doubt || UNREADABLE_REQUEST.contains(&code))
    }

    /// The notification that cancels this request at the user's wish.
    pub fn cancellation(&self) -> RawJson {
        self.cancellation_because("The client has cancelled it.")
    }

    fn cancellation_because(&self, reason: &str) -> RawJson {
        notification("notifications/cancelled", Some(json!({"requestId": self.id, "reason": reason})))
    }

    /// Whether a cancellation must be sent as a notification. On 2026-07-28's HTTP, closing the stream is the
    /// cancellation.
    fn needs_telling(&self) -> bool {
        self.channel.version.is_legacy() || self.own_stream.is_none()
    }

    pub fn give_up(&mut self, reason: &str) {
        if self.registration.is_some() && self.may_be_cancelled && self.needs_telling() {
            self.channel.tell_later(self.cancellation_because(reason));
        }
        self.registration.iter().for_each(Registration::stay_in_flight);
        self.finish();
    }

    pub fn finish(&mut self) {
        (self.registration, self.own_stream) = (None, None);
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if self.channel.settings().assists {
            self.give_up("The client no longer waits for it.");
        }
    }
}
