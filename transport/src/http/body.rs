use std::{
    convert::Infallible,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header::CONTENT_TYPE};
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use rmcp::model::ErrorCode;

/// The body of an [`HttpService`](super::HttpService)'s response: JSON, or a stream of events.
#[derive(Debug)]
pub struct HttpBody(pub(super) BoxBody<Bytes, Infallible>);

impl Body for HttpBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Pin::new(&mut self.0).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

pub async fn text(response: Response<BoxBody<Bytes, Infallible>>) -> String {
    let Ok(body) = response.into_body().collect().await;
    String::from_utf8_lossy(&body.to_bytes()).into()
}

/// A JSON-RPC error with no id, for a request that was not read.
pub fn refusal(status: StatusCode, message: String) -> Response<HttpBody> {
    let code = if status.is_server_error() { ErrorCode::INTERNAL_ERROR } else { ErrorCode::INVALID_REQUEST };
    let error = serde_json::json!({"jsonrpc": "2.0", "error": {"code": code, "message": message}});
    let mut response = Response::new(HttpBody(Full::from(error.to_string()).boxed()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
