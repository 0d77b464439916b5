//! Whether a POST's response is one JSON object or a stream, and who drives its work.

use bytes::Bytes;
use futures::{
    FutureExt,
    future::{BoxFuture, ready},
};
use http::{HeaderValue, Response, StatusCode, header::WWW_AUTHENTICATE};
use tokio_util::sync::CancellationToken;

use super::{
    HttpBody, SESSION_HEADER,
    response::{self, Inbox, Outbox},
};
use crate::{
    auth::{Authorization, insufficient_scope},
    rejection::Status,
};

pub type Work = BoxFuture<'static, Finished>;

pub struct Finished {
    pub status: Status,
    /// The JSON-RPC response. A cancelled request gets none.
    pub message: Option<Bytes>,
    pub new_session: Option<HeaderValue>,
    /// The scopes for the challenge of a 403. Those that a poll needs are known only once its task has been read.
    pub required_scopes: Option<Vec<String>>,
}

/// The form of a response. The variants are ordered from the least like a stream to the most, and a batch takes the
/// greatest of its requests'.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Way {
    /// One JSON object. Messages that would have come before the response are dropped.
    Json,
    /// A stream only if something comes before the response.
    JsonUnlessMore,
    /// A stream, unless the response is an error with a status of its own.
    EventsUnlessRefused,
    Events,
}

pub enum Delivery {
    /// There was no request to respond to.
    Accepted,
    /// `cancel` fires if the client goes before it has its response.
    Work { work: Work, way: Way, outbox: Outbox, inbox: Inbox, cancel: CancellationToken },
}

impl Delivery {
    pub async fn respond(self, authorization: Option<&Authorization>) -> Response<HttpBody> {
        let Self::Work { mut work, way, outbox, mut inbox, cancel } = self else {
            return response::empty(StatusCode::ACCEPTED);
        };
        let (gone, mut first, mut new_session) = (cancel.drop_guard(), None, None);
        if way != Way::Events {
            let finished = loop {
                tokio::select! {
                    biased;
                    finished = &mut work => break Some(finished),
                    message = inbox.next() => if way != Way::Json {
                        first = message;
                        break None;
                    },
                }
            };
            if let Some(mut finished) = finished {
                new_session = finished.new_session.take();
                let is_json = way == Way::Json
                    || finished.status != Status::Ok
                    || (way == Way::JsonUnlessMore && inbox.is_empty());
                if let Some(message) = finished.message.take_if(|_| is_json) {
                    gone.disarm();
                    let mut response = response::json(finished.status.into(), message);
                    if let Some(scopes) = finished.required_scopes {
                        response.headers_mut().insert(WWW_AUTHENTICATE, insufficient_scope(authorization, &scopes));
                    }
                    return in_session(response, new_session);
                }
                work = ready(finished).boxed();
            }
        }
        // The work gets a task of its own, so that a client which stops reading holds up no timeout and no shutdown.
        tokio::spawn(async move {
            if let Some(message) = work.await.message {
                outbox.send(message).await;
            }
            outbox.close().await;
        });
        in_session(response::events(first, inbox, gone), new_session)
    }
}

fn in_session(mut response: Response<HttpBody>, id: Option<HeaderValue>) -> Response<HttpBody> {
    if let Some(id) = id {
        response.headers_mut().insert(SESSION_HEADER, id);
    }
    response
}
