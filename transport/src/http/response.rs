//! Responses: a refusal, one JSON object, or a stream of events.

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture, stream};
use http::{
    HeaderName, HeaderValue, Response, StatusCode,
    header::{CACHE_CONTROL, CONTENT_TYPE, WWW_AUTHENTICATE},
};
use http_body::Frame;
use http_body_util::{BodyExt, Either, StreamBody};
use mrtr_engine::{
    __private::serving::{KEEP_ALIVE, Link},
    RawJson,
};
use rmcp::model::{ErrorCode, ErrorData, RequestId};
use tokio::{sync::mpsc, time::timeout};
use tokio_util::sync::DropGuard;

use super::HttpBody;
use crate::{
    auth::Challenge,
    message::write,
    rejection::{Rejection, Status},
};

pub const JSON: &str = "application/json";
pub const EVENTS: &str = "text/event-stream";

/// A request that is turned away before anything is done for it. Its body is a JSON-RPC error.
#[derive(Debug)]
pub struct Refusal(Box<Refused>);

#[derive(Debug)]
struct Refused {
    status: StatusCode,
    error: ErrorData,
    id: Option<RequestId>,
    header: Option<(HeaderName, HeaderValue)>,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let code = if status.is_server_error() { ErrorCode::INTERNAL_ERROR } else { ErrorCode::INVALID_REQUEST };
        Self::of(status, ErrorData::new(code, message.into(), None))
    }

    pub fn of(status: StatusCode, error: ErrorData) -> Self {
        Self(Box::new(Refused { status, error, id: None, header: None }))
    }

    pub fn with_id(mut self, id: Option<&RequestId>) -> Self {
        self.0.id = id.cloned();
        self
    }

    pub fn with_header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.0.header = Some((name, value));
        self
    }

    pub fn is_challenge(&self) -> bool {
        self.0.header.as_ref().is_some_and(|(name, _)| name == WWW_AUTHENTICATE)
    }

    pub fn to_message(&self) -> Bytes {
        write::error(self.0.id.as_ref(), &self.0.error)
    }

    pub fn into_response(self) -> Response<HttpBody> {
        let mut response = json(self.0.status, self.to_message());
        response.headers_mut().extend(self.0.header);
        response
    }
}

impl From<Status> for StatusCode {
    fn from(status: Status) -> Self {
        Self::from_u16(status as u16).expect("each is an HTTP status")
    }
}

impl From<Rejection> for Refusal {
    fn from(Rejection { error, status }: Rejection) -> Self {
        Self::of(status.into(), error)
    }
}

impl From<Challenge> for Refusal {
    fn from(Challenge { status, header, message }: Challenge) -> Self {
        header
            .into_iter()
            .fold(Self::new(status, message), |refusal, value| refusal.with_header(WWW_AUTHENTICATE, value))
    }
}

pub fn json(status: StatusCode, message: Bytes) -> Response<HttpBody> {
    let mut response = Response::new(HttpBody::whole(message));
    *response.status_mut() = status;
    // hyper reads the connection's next request into this map.
    response.headers_mut().reserve(12);
    response.headers_mut().insert(CONTENT_TYPE, const { HeaderValue::from_static(JSON) });
    response
}

pub fn empty(status: StatusCode) -> Response<HttpBody> {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

/// Sends messages to a response's stream. A `None` in the channel ends the stream.
#[derive(Clone)]
pub struct Outbox(mpsc::Sender<Option<Bytes>>);

pub struct Inbox(mpsc::Receiver<Option<Bytes>>);

pub fn channel() -> (Outbox, Inbox) {
    let (sender, receiver) = mpsc::channel(8);
    (Outbox(sender), Inbox(receiver))
}

impl Outbox {
    pub async fn send(&self, message: Bytes) {
        self.0.send(Some(message)).await.ok();
    }

    /// Ends the stream, even if a handler has kept its context.
    pub async fn close(&self) {
        self.0.send(None).await.ok();
    }
}

impl Link for Outbox {
    fn notify(&self, method: &str, params: RawJson) -> BoxFuture<'_, ()> {
        self.send(write::notification(method, params)).boxed()
    }
}

impl Inbox {
    /// Cancel-safe.
    pub async fn next(&mut self) -> Option<Bytes> {
        self.0.recv().await.flatten()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// A stream of `first`, if any, and then of the inbox. `gone` fires if the client leaves before its end.
pub fn events(first: Option<Bytes>, inbox: Inbox, gone: DropGuard) -> Response<HttpBody> {
    let event = |message: Bytes| Bytes::from([b"data: ", &*message, b"\n\n"].concat());
    let frames = stream::unfold((first, inbox, gone), move |(first, mut inbox, gone)| async move {
        let frame = match first {
            Some(first) => event(first),
            None => match timeout(KEEP_ALIVE, inbox.next()).await {
                Ok(Some(message)) => event(message),
                Err(_) => Bytes::from_static(b":\n\n"),
                Ok(None) => {
                    gone.disarm();
                    return None;
                }
            },
        };
        Some((Ok(Frame::data(frame)), (None, inbox, gone)))
    });
    let mut response = Response::new(HttpBody(Either::Right(BodyExt::boxed(StreamBody::new(frames)))));
    // Chromium stores a stream that is only `no-cache`, and can then send a DELETE of the same URL twice.
    let headers = [
        (CONTENT_TYPE, EVENTS),
        (CACHE_CONTROL, "no-cache, no-store"),
        (HeaderName::from_static("x-accel-buffering"), "no"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
