//! The bodies of requests and responses.

use std::{
    convert::Infallible,
    fmt,
    pin::{Pin, pin},
    task::{Context, Poll},
    time::Duration,
};

use bytes::{BufMut, Bytes};
use http::StatusCode;
use http_body::{Body, Frame, SizeHint};
use http_body_util::{
    BodyExt, Either, Full,
    combinators::{BoxBody, UnsyncBoxBody},
};
use tower::BoxError;

use super::response::Refusal;
use crate::rejection::Rejection;

/// How long a request's head may take to arrive, and then its body.
pub const ARRIVAL: Duration = Duration::from_secs(25);

/// The body of an [`HttpService`](super::HttpService)'s response: JSON, or a stream of events.
#[derive(Debug)]
pub struct HttpBody(pub(super) Either<Full<Bytes>, BoxBody<Bytes, Infallible>>);

/// The body of a request to [your own routes](super::HttpService::serve_with). It fails when its client
/// has sent nothing for 25 seconds.
#[derive(Debug)]
pub struct RequestBody(pub(super) UnsyncBoxBody<Bytes, BoxError>);

impl HttpBody {
    pub(super) fn whole(bytes: Bytes) -> Self {
        Self(Either::Left(Full::new(bytes)))
    }
}

/// An empty body.
impl Default for HttpBody {
    fn default() -> Self {
        Self::whole(Bytes::new())
    }
}

type Polled<E> = Poll<Option<Result<Frame<Bytes>, E>>>;

impl Body for HttpBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled<Infallible> {
        match &mut self.0 {
            Either::Left(whole) => Pin::new(whole).poll_frame(context),
            Either::Right(events) => Pin::new(events).poll_frame(context),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled<BoxError> {
        Pin::new(&mut self.0).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

/// The whole of a request's body. A length that is only announced takes no memory.
pub async fn read(body: impl Body<Error: fmt::Display>, limit: usize) -> Result<Vec<u8>, Refusal> {
    let reading = async {
        let (mut body, mut bytes) = (pin!(body), Vec::new());
        while (bytes.len() as u64).saturating_add(body.size_hint().lower()) <= limit as u64 {
            let Some(frame) = body.frame().await else { return Ok(bytes) };
            let broken = |error| Refusal::new(StatusCode::BAD_REQUEST, format!("The body cannot be read: {error}."));
            frame.map_err(broken)?.into_data().into_iter().for_each(|data| bytes.put(data));
        }
        Err(Rejection::too_long(limit).into())
    };
    tokio::time::timeout(ARRIVAL, reading).await.unwrap_or_else(|_| {
        let message = format!("The body has not arrived within the limit of {} seconds.", ARRIVAL.as_secs());
        Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, message))
    })
}
