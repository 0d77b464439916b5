//! What becomes of each line: a response, an answer to a question, a cancellation, or at the least a trace.

use std::sync::Arc;

use bytes::Bytes;
use futures::{
    FutureExt,
    future::{BoxFuture, join_all, ready},
};
use mrtr_engine::{
    __private::{
        serving::{Interruption, Offer, Replica, Response},
        sharing::{Listening, subscribe},
    },
    LogLevel, Principal, ProtocolVersion,
};
use parking_lot::Mutex;
use rmcp::model::RequestId;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::{output::Output, questions::Questions};
use crate::{
    admit::{Gate, check_batched},
    bridge::{Askable, Heard, ROOTS_CHANGED, ask_outside_calls},
    message::{Call, Frame, Message, Outline, Question, Received, Role, write},
    methods::{self, Peer, needs_a_session},
    operation::Operation,
    rejection::{Rejection, excerpt},
    subscriptions,
    terms::{Handshake, Terms},
};

pub struct Connection {
    replica: Arc<Replica>,
    id: Arc<str>,
    principal: Option<Principal>,
    output: Output,
    session: Mutex<Option<Session>>,
    questions: Questions,
    requests: TaskTracker,
}

struct Session {
    terms: Terms,
    listening: Arc<Listening>,
    _forwarding: AbortOnDropHandle<()>,
}

/// A message's reply, if it gets one.
enum Reply {
    Now(Option<Bytes>),
    Later(BoxFuture<'static, Option<Bytes>>),
}

impl Connection {
    pub fn new(replica: Arc<Replica>, principal: Option<Principal>, output: Output) -> Arc<Self> {
        let (id, requests) = (uuid::Uuid::new_v4().to_string().into(), TaskTracker::new());
        Arc::new(Self {
            replica,
            id,
            principal,
            output,
            session: Mutex::default(),
            questions: Questions::default(),
            requests,
        })
    }

    /// Ends when every request so far has had its response.
    pub async fn served(&self) {
        self.requests.close();
        self.requests.wait().await;
    }

    pub fn receive(self: &Arc<Self>, line: Received) {
        if matches!(&line, Received::Whole(text) if text.trim_ascii().is_empty()) {
            return;
        }
        let reply = match line.parse(self.replica.settings()) {
            Frame::One(message) => self.take(message),
            Frame::Batch(messages) => self.take_batch(messages),
        };
        let output = self.output.clone();
        let write = move |reply: Option<Bytes>| reply.into_iter().for_each(|message| output.push(message));
        match reply {
            Reply::Now(reply) => write(reply),
            Reply::Later(reply) => drop(self.requests.spawn(reply.map(write))),
        }
    }

    fn through_gate<T>(&self, pass: impl FnOnce(Gate<'_>) -> T) -> T {
        let session = self.session.lock();
        let session = session.as_ref().map(|session| &session.terms);
        pass(Gate { replica: &self.replica, versions: Self::VERSIONS, session })
    }

    fn take_batch(self: &Arc<Self>, messages: Vec<Message<'_>>) -> Reply {
        if let Err(rejection) = self.through_gate(|gate| gate.admit_batch()) {
            for answer in messages.into_iter().filter_map(Message::into_answer) {
                self.refuse(answer, &rejection);
            }
            return self.refuse(Outline::default(), &rejection);
        }
        let mut replies = Vec::new();
        for message in messages {
            let reply = match message {
                Message::Request(call) if let Err(rejection) = check_batched(&call) => rejected(&call.id, &rejection),
                message => self.take(message),
            };
            replies.push(match reply {
                Reply::Now(reply) => ready(reply).boxed(),
                Reply::Later(reply) => reply,
            });
        }
        Reply::Later(join_all(replies).map(|replies| write::batch(replies.into_iter().flatten())).boxed())
    }

    fn take(self: &Arc<Self>, message: Message<'_>) -> Reply {
        match message {
            Message::Request(call) => return self.start(&call),
            Message::Unreadable(outline, rejection) => return self.refuse(outline, &rejection),
            Message::Notification { cancels: Some(request), .. } => {
                self.replica.cancel_here(self.address(&request));
            }
            Message::Notification { method, .. } if method == "notifications/initialized" => self.take_questions(),
            Message::Notification { method, .. } if method == ROOTS_CHANGED => {
                let connection = self.clone();
                self.requests
                    .spawn(async move { connection.replica.announce_roots(connection.principal.as_ref()).await });
            }
            Message::Notification { method, .. } => tracing::debug!(method = excerpt(&method), "a notification"),
            Message::Response(id, outcome) => {
                let result = |json| Response::Result(serde_json::from_str(json).unwrap_or_default());
                if !id
                    .as_ref()
                    .is_some_and(|id| self.questions.answer(id, outcome.map_or_else(Response::Error, result)))
                {
                    tracing::warn!(id = id.as_ref().map(traced), "a response answers no open question");
                }
            }
        }
        Reply::Now(None)
    }

    /// An upstream's questions outside calls wait until the client has finished its handshake.
    fn take_questions(self: &Arc<Self>) {
        let Some(Session { terms, listening, .. }) = &*self.session.lock() else { return };
        if self.replica.has_upstream() {
            let (connection, closing) = (self.clone(), self.replica.closing().clone());
            let (version, ttl) = (terms.handshake.version, self.replica.settings().ttl);
            let asking = ask_outside_calls(listening.questions(), version, ttl, move || connection.clone());
            tokio::spawn(closing.run_until_cancelled_owned(asking));
        }
    }

    fn refuse(&self, outline: Outline, rejection: &Rejection) -> Reply {
        let (id, code) = (outline.id.as_ref(), rejection.error.code.0);
        // The error's message is not traced, since it can quote an answer.
        tracing::warn!(id = id.map(traced), role = ?outline.role, code, "a message cannot be read");
        let failure = || Response::Error(rejection.of_an_answer());
        let is_answer = outline.may_be_an_answer() && id.is_some_and(|id| self.questions.answer(id, failure()));
        if outline.role == Role::Response && id.is_none() {
            self.questions.fail_all(failure);
        }
        Reply::Now((outline.gets_a_reply() && !is_answer).then(|| write::error(id, &rejection.error)))
    }

    /// The key under which a request hears of its cancellation. The id's `Debug` form tells the number 1 from the
    /// string "1".
    fn address(&self, request: &RequestId) -> String {
        format!("{} {request:?}", self.id)
    }

    fn start(self: &Arc<Self>, call: &Call<'_>) -> Reply {
        let (mut request, operation) =
            match self.through_gate(|gate| gate.admit(call, Default::default(), self.output.clone())) {
                Ok(admitted) => admitted,
                Err(rejection) => return rejected(&call.id, &rejection),
            };
        (request.connection, request.principal) = (Some(self.id.clone()), self.principal.clone());
        let changes_session =
            matches!(operation, Operation::Initialize(_) | Operation::SetLogLevel(_) | Operation::Subscribe { .. });
        let cancellable = self.replica.cancellable(self.address(&request.id), request.cancel.clone());
        let (connection, request) = (self.clone(), Arc::new(request));
        let mut serving = async move {
            let offer = Offer { replica: &connection.replica, request: &request };
            let response = methods::serve(offer, &*connection, operation).await;
            drop(cancellable);
            let response = response.unwrap_or_else(|rejection| write::error(Some(&request.id), &rejection.error));
            (!request.cancel.is_cancelled()).then_some(response)
        }
        .boxed();
        // A change to the session is polled once here, so that it is in force before the next line is read. It has
        // nothing to wait for, unless it is also relayed to an upstream.
        match changes_session.then(|| (&mut serving).now_or_never()).flatten() {
            Some(reply) => Reply::Now(reply),
            None => Reply::Later(serving),
        }
    }

    fn in_session<T>(&self, change: impl FnOnce(&mut Session) -> Result<T, Rejection>) -> Result<T, Rejection> {
        change(self.session.lock().as_mut().ok_or_else(needs_a_session)?)
    }
}

fn rejected(id: &RequestId, rejection: &Rejection) -> Reply {
    Reply::Now(Some(write::error(Some(id), &rejection.error)))
}

fn traced(id: &RequestId) -> String {
    excerpt(&id.to_string()).into()
}

impl Askable for Connection {
    fn ask(
        &self,
        question: Question,
        interruption: impl Future<Output = Interruption> + Send,
    ) -> impl Future<Output = Heard> + Send {
        self.questions.ask(&self.output, question, interruption)
    }

    async fn session_lost(&self) {
        std::future::pending().await
    }
}

impl Peer for Connection {
    const VERSIONS: &[ProtocolVersion] = ProtocolVersion::ALL;

    async fn send(&self, message: Bytes) {
        self.output.send(message).await;
    }

    async fn open_session(&self, handshake: Handshake) -> Result<(), Rejection> {
        let listening =
            self.replica.listen(self.principal.as_ref(), Some(self.id.clone()), subscriptions::every_list());
        let listening = Arc::new(listening.map_err(Rejection::unavailable)?);
        let (changes, output) = (listening.clone(), self.output.clone());
        let forwarding = tokio::spawn(async move {
            while let Some(message) = subscriptions::next_notification(&changes, None).await {
                output.send(message).await;
            }
        });
        let terms = Terms { handshake, log_level: None };
        *self.session.lock() = Some(Session { terms, listening, _forwarding: AbortOnDropHandle::new(forwarding) });
        Ok(())
    }

    async fn set_log_level(&self, level: LogLevel) -> Result<(), Rejection> {
        self.in_session(|session| {
            session.terms.log_level = Some(level);
            session.listening.set_log_level(Some(level));
            Ok(())
        })
    }

    async fn set_subscription(&self, uri: String, subscribed: bool) -> Result<bool, Rejection> {
        self.in_session(|session| {
            session.listening.with_filter(|filter| {
                let differs = subscriptions::changes(filter, &uri, subscribed, &self.replica)?;
                subscribe(filter, uri, subscribed);
                Ok(differs)
            })
        })
    }
}
