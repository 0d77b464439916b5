//! One request's client over HTTP. A legacy client's answers may arrive at any replica, and are relayed to this one.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures::FutureExt;
use http::HeaderValue;
use mrtr_engine::{
    __private::{
        serving::{Interruption, Offer, Request},
        sharing::trouble,
    },
    LogLevel, ProtocolVersion,
};
use rmcp::model::RequestId;
use tokio_util::sync::CancellationToken;

use super::{
    delivery::{Finished, Work},
    mailbox::Mailbox,
    response::Outbox,
    session::{Session, Sessions},
};
use crate::{
    bridge::{Askable, Heard},
    message::{Question, write},
    methods::{self, Peer, needs_a_session},
    operation::Operation,
    rejection::{Rejection, Status},
    terms::Handshake,
};

/// The versions that have Streamable HTTP. 2024-11-05 has an HTTP transport of its own, which is not served. A client
/// that names that version here evidently speaks Streamable HTTP, and is served all the same.
pub const VERSIONS: &[ProtocolVersion] = ProtocolVersion::ALL.split_last().expect("there are versions").1;

pub struct Relay {
    sessions: Sessions,
    request: Arc<Request>,
    outbox: Outbox,
    legacy: Option<Box<InSession>>,
    /// The id of the session that this request has opened.
    opened: OnceLock<HeaderValue>,
}

struct InSession {
    session: Arc<Session>,
    /// Cancelled when the session is found to be gone from the store.
    lost: CancellationToken,
    mailbox: Mailbox,
}

impl Relay {
    /// Opens a legacy request's mailbox, so that a cancellation reaches the request from now on.
    pub fn new(sessions: Sessions, request: Arc<Request>, session: Option<Arc<Session>>, outbox: Outbox) -> Self {
        let legacy = session.map(|session| {
            let replica = sessions.replica();
            let mailbox = Mailbox::new(replica.clone(), &session.key, &request);
            Box::new(InSession { session, lost: CancellationToken::new(), mailbox })
        });
        Self { sessions, request, outbox, legacy, opened: OnceLock::new() }
    }

    pub fn serve(mut self, operation: Operation) -> Work {
        async move {
            // A request's whole path is more code than the CPU's cache holds. This way a busy server reads all the
            // requests that have come before it serves any, and each stage finds its code there.
            tokio::task::yield_now().await;
            let offer = Offer { replica: self.sessions.replica(), request: &self.request };
            let response = tokio::select! {
                biased;
                response = methods::serve(offer, &self, operation) => response,
                never = self.follow_session() => never,
            };
            let (status, message, required_scopes) = match response {
                Ok(message) => (Status::Ok, message, None),
                Err(Rejection { error, status }) => {
                    // A legacy client takes any status but 200 for a fault of its whole session.
                    let scopes = self.request.lacking_scopes.get().filter(|_| !self.request.version.is_legacy());
                    let status = if scopes.is_some() { Status::Forbidden } else { status };
                    (status, write::error(Some(&self.request.id), &error), scopes.cloned())
                }
            };
            let message = (!self.request.cancel.is_cancelled()).then_some(message);
            Finished { status, message, new_session: self.opened.take(), required_scopes }
        }
        .boxed()
    }

    async fn follow_session<Never>(&self) -> Never {
        if let Some(InSession { session, lost, .. }) = self.legacy.as_deref() {
            let mut follower = self.sessions.follow(session);
            follower.due().await;
            while Box::pin(follower.look()).await.is_continue() {
                follower.due().await;
            }
            lost.cancel();
        }
        std::future::pending().await
    }

    fn session(&self) -> Result<&Arc<Session>, Rejection> {
        self.legacy.as_ref().map(|legacy| &legacy.session).ok_or_else(needs_a_session)
    }
}

impl Askable for Relay {
    async fn ask(&self, question: Question, interruption: impl Future<Output = Interruption> + Send) -> Heard {
        let Some(InSession { mailbox, .. }) = self.legacy.as_deref() else {
            return Heard::Nothing(Interruption::SessionLost);
        };
        let text = match Box::pin(mailbox.expect(question.ttl)).await {
            Ok(id) => id,
            Err(error) => return Heard::Nothing(Interruption::StoreFailed(trouble(&error))),
        };
        let id = RequestId::String(text.as_str().into());
        let asking = async {
            self.outbox.send(write::question(&id, question)).await;
            mailbox.response(&text).await
        };
        tokio::select! {
            biased;
            why = interruption => {
                self.outbox.send(write::withdrawal(&id, &why)).await;
                Heard::Nothing(why)
            }
            (response, grants) = asking => Heard::Response(response, grants),
        }
    }

    async fn session_lost(&self) {
        match &self.legacy {
            Some(legacy) => legacy.lost.cancelled().await,
            None => std::future::pending().await,
        }
    }
}

impl Peer for Relay {
    const VERSIONS: &[ProtocolVersion] = VERSIONS;

    async fn send(&self, message: Bytes) {
        self.outbox.send(message).await;
    }

    async fn open_session(&self, handshake: Handshake) -> Result<(), Rejection> {
        let id = self.sessions.open(self.request.principal.as_ref(), handshake).await?;
        self.opened.get_or_init(|| id);
        Ok(())
    }

    async fn set_log_level(&self, level: LogLevel) -> Result<(), Rejection> {
        let (session, replica) = (self.session()?, self.sessions.replica());
        self.sessions.set_log_level(session, level).await?;
        // Wake the session's own stream, so that it reads the new level. Only an upstream's log messages go on that
        // stream.
        if replica.has_upstream() {
            replica.wake(session.key.to_string()).await;
        }
        Ok(())
    }

    async fn set_subscription(&self, uri: String, subscribed: bool) -> Result<bool, Rejection> {
        self.sessions.set_subscription(self.session()?, uri, subscribed).await
    }
}
