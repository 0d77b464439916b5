//! A POST: its messages are checked against its headers and its session, and handed to the methods.

use std::sync::Arc;

use futures::{FutureExt, future::join_all};
use http::request::Parts;
use rmcp::model::RequestId;
use tokio_util::sync::CancellationToken;

use super::{
    delivery::{Delivery, Finished, Way},
    endpoint::{Endpoint, lacks_a_session},
    exchange::Exchange,
    mailbox,
    media::Accepts,
    mirrors::Mirrors,
    response::{self, Refusal},
    session::Session,
};
use crate::{
    admit::check_batched,
    bridge::{ROOTS_CHANGED, Rights},
    message::{Call, Frame, Message, Outline, Received, Role, write},
    rejection::{Rejection, Status},
};

pub struct Post<'a> {
    pub endpoint: &'a Endpoint,
    pub parts: Parts,
    pub accepts: Accepts,
}

impl Post<'_> {
    pub async fn take(self, body: Received) -> Result<Delivery, Refusal> {
        match body.parse(self.endpoint.server.__replica().settings()) {
            Frame::One(Message::Request(call)) => {
                self.take_request(&call).await.map_err(|refusal| refusal.with_id(Some(&call.id)))
            }
            Frame::One(message) => Box::pin(self.take_other(message)).await,
            Frame::Batch(messages) => Box::pin(self.take_batch(messages)).await,
        }
    }

    /// A modern request has no session, whatever its headers say.
    async fn session(&self, mirrors: Mirrors<'_>) -> Result<Option<Arc<Session>>, Refusal> {
        if mirrors.is_modern { Ok(None) } else { self.endpoint.session(&self.parts).await }
    }

    async fn take_request(self, call: &Call<'_>) -> Result<Delivery, Refusal> {
        let mirrors = Mirrors::of(&self.parts.headers, Some(call))?;
        mirrors.check_method(&call.method)?;
        let is_handshake = call.is_handshake();
        let session = if is_handshake { None } else { self.session(mirrors).await? };
        if session.is_none() && !is_handshake && call.meta.version.is_none() {
            return Err(lacks_a_session().into());
        }
        let (endpoint, accepts, is_modern) = (self.endpoint, self.accepts, mirrors.is_modern);
        let ((outbox, inbox), cancel) = (response::channel(), CancellationToken::new());
        let exchange = Exchange { endpoint, is_modern, accepts, session, outbox };
        let (request, operation) = exchange.admit(call, self.parts, cancel.clone())?;
        let way = exchange.way(&operation);
        let work = exchange.start(request, operation);
        Ok(Delivery::Work { work, way, outbox: exchange.outbox, inbox, cancel })
    }

    async fn take_other(self, message: Message<'_>) -> Result<Delivery, Refusal> {
        let mirrors = Mirrors::of(&self.parts.headers, None);
        if let Message::Unreadable(outline, rejection) = message {
            let session = async { self.session(mirrors.ok()?).await.ok()? };
            if outline.may_be_an_answer()
                && let Some(session) = session.await
            {
                self.fail_question(&session, &outline, &rejection).await?;
            }
            return Err(
                Refusal::from(rejection).with_id(outline.id.as_ref().filter(|_| outline.role != Role::Response))
            );
        }
        let mirrors = mirrors?;
        match &message {
            Message::Notification { method, .. } => mirrors.check_notification(method)?,
            _ if mirrors.is_modern => {
                return Err(Rejection::invalid_request("On 2026-07-28 an answer goes in `inputResponses`.").into());
            }
            _ => {}
        }
        if !mirrors.is_modern {
            self.accept(&*self.session(mirrors).await?.ok_or_else(lacks_a_session)?, message).await?;
        }
        Ok(Delivery::Accepted)
    }

    /// Passes on an answer or a cancellation.
    async fn accept(&self, session: &Session, message: Message<'_>) -> Result<(), Rejection> {
        match message {
            Message::Response(Some(id), outcome) => self.post_response(session, &id, outcome.map(Into::into)).await,
            Message::Notification { cancels: Some(request), .. } => {
                mailbox::post_cancellation(self.endpoint.server.__replica(), &session.key, &request).await
            }
            Message::Notification { method, .. } if method == ROOTS_CHANGED => {
                self.endpoint.server.__replica().announce_roots(session.owner.as_ref()).await;
                Ok(())
            }
            _ => Ok(()),
        }
    }

    async fn post_response(
        &self,
        session: &Session,
        id: &RequestId,
        response: Result<String, String>,
    ) -> Result<(), Rejection> {
        let rights = self.parts.extensions.get().map(Rights::of).unwrap_or_default();
        mailbox::post_response(self.endpoint.server.__replica(), &session.key, id, response, rights).await
    }

    /// Fails the question that an unreadable answer was meant for, so that its call does not go on waiting.
    async fn fail_question(&self, session: &Session, outline: &Outline, why: &Rejection) -> Result<(), Rejection> {
        match outline.id.as_ref().filter(|_| outline.may_be_an_answer()) {
            Some(id) => self.post_response(session, id, Err(why.of_an_answer())).await,
            None => Ok(()),
        }
    }

    async fn take_batch(self, messages: Vec<Message<'_>>) -> Result<Delivery, Refusal> {
        let mirrors = Mirrors::of(&self.parts.headers, None)?;
        let (session, Self { endpoint, accepts, .. }) = (self.session(mirrors).await?, &self);
        let ((outbox, inbox), cancel) = (response::channel(), CancellationToken::new());
        let exchange = Exchange { endpoint, is_modern: false, accepts: *accepts, session, outbox };
        if let Err(rejection) = exchange.through_gate(|gate| gate.admit_batch()) {
            if let Some(session) = &exchange.session {
                for answer in messages.into_iter().filter_map(Message::into_answer) {
                    self.fail_question(session, &answer, &rejection).await?;
                }
            }
            return Err(rejection.into());
        }
        let session = exchange.session.as_deref().expect("a batch has a session");
        let (mut admitted, mut refused) = (Vec::new(), Vec::new());
        for message in messages {
            match message {
                Message::Request(call) => {
                    let checked = check_batched(&call).and_then(|()| mirrors.check_method(&call.method));
                    let admitting = |()| exchange.admit(&call, self.parts.clone(), cancel.child_token());
                    match checked.map_err(Refusal::from).and_then(admitting) {
                        Ok(request) => admitted.push(request),
                        // A challenge needs the status of the whole response, so it refuses the whole batch. No request
                        // has started yet, so the client can send them all again.
                        Err(refusal) if refusal.is_challenge() => return Err(refusal),
                        Err(refusal) => refused.push(refusal.with_id(Some(&call.id)).to_message()),
                    }
                }
                Message::Unreadable(outline, rejection) => {
                    self.fail_question(session, &outline, &rejection).await?;
                    refused.extend(outline.gets_a_reply().then(|| write::error(outline.id.as_ref(), &rejection.error)));
                }
                other => self.accept(session, other).await?,
            }
        }
        if admitted.is_empty() && refused.is_empty() {
            return Ok(Delivery::Accepted);
        }
        let way = admitted.iter().map(|(_, operation)| exchange.way(operation)).max().unwrap_or(Way::Json);
        let serving = join_all(admitted.into_iter().map(|(request, operation)| exchange.start(request, operation)));
        let work = serving.map(|served| {
            let responses = refused.into_iter().chain(served.into_iter().filter_map(|finished| finished.message));
            Finished { status: Status::Ok, message: write::batch(responses), new_session: None, required_scopes: None }
        });
        Ok(Delivery::Work { work: work.boxed(), way, outbox: exchange.outbox, inbox, cancel })
    }
}
