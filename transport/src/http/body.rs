//! The bodies of requests and responses.

use std::{
    convert::Infallible,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use http_body_util::{
    Either, Full,
    combinators::{BoxBody, UnsyncBoxBody},
};
use tower::BoxError;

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
