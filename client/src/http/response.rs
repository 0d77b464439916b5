//! An HTTP response that is no event stream: a message, or a refusal.

use futures::{StreamExt, stream};
use http::{HeaderMap, HeaderName, Response, StatusCode, header, response::Parts};

use super::Body;
use crate::{
    Connector, Error, HttpError, RawJson,
    error::start_of,
    link::{self, Stream},
    message::{Addressee, Incoming, UNSUPPORTED_VERSION, addressee, too_long},
};

const METHOD_NOT_FOUND: i64 = -32601;

/// A refusal's body is only quoted.
const LONGEST_REFUSAL: usize = 4096;

pub fn is_event_stream(response: &Response<Body>) -> bool {
    let kind = response.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok()?.split(';').next());
    response.status().is_success() && kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("text/event-stream"))
}

/// The messages in the response to `request`.
pub async fn messages(settings: &Connector, response: Response<Body>, request: &RawJson) -> Result<Stream, Error> {
    let (head, body) = response.into_parts();
    let body = read_past(body, settings.longest_message).await?;
    if body.len() > settings.longest_message {
        return Err(Error::Unusable(too_long(settings.longest_message)));
    }
    if head.status.is_success() && (body.is_empty() || head.status == StatusCode::ACCEPTED) {
        return Err(Error::Closed);
    }
    let mut messages = link::read(settings, &body);
    if let [Incoming::Response(to, Ok(reply))] = &mut messages[..]
        && let Some(code) = reply.error_code()
    {
        if !head.status.is_success() && !is_the_protocols_own(head.status, code, *to) {
            return Err(refused(&head, &body));
        }
        // It is this request's error, even if a gateway or a hasty server has given it another id.
        *to = request.get("id").as_ref().map_or(*to, addressee);
    } else if !head.status.is_success() {
        return Err(refused(&head, &body));
    } else if !messages.iter().any(|message| matches!(message, Incoming::Response(..) | Incoming::Lookalike(..))) {
        // A page of HTML is rather a wrong URL than a wrong reply.
        return Err(match body.trim_ascii_start().starts_with(b"{") {
            true => Error::Unusable(format!("it is not a JSON-RPC response: {}", start_of(&body))),
            false => refused(&head, &body),
        });
    }
    Ok(stream::iter(messages).map(Ok).boxed())
}

/// With any other status than those that the protocol gives its own errors, the status is what matters.
fn is_the_protocols_own(status: StatusCode, code: i64, to: Addressee) -> bool {
    match status.as_u16() {
        _ if code == UNSUPPORTED_VERSION => true,
        _ if !matches!(to, Addressee::Request(_)) => false,
        404 => code == METHOD_NOT_FOUND,
        401 | 403 | 413 | 503 => false,
        _ => true,
    }
}

pub async fn refusal(response: Response<Body>) -> Error {
    let (head, body) = response.into_parts();
    refused(&head, &read_past(body, LONGEST_REFUSAL).await.unwrap_or_default())
}

fn refused(head: &Parts, body: &[u8]) -> Error {
    Error::Http(HttpError {
        status: head.status.as_u16(),
        body: start_of(body),
        challenge: text_of(&head.headers, header::WWW_AUTHENTICATE),
        location: text_of(&head.headers, header::LOCATION),
    })
}

fn text_of(headers: &HeaderMap, name: HeaderName) -> Option<String> {
    let values: Vec<_> = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
    (!values.is_empty()).then(|| values.join(", "))
}

/// Reads until the body ends, or is longer than `limit`.
async fn read_past(mut body: Body, limit: usize) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    while bytes.len() <= limit
        && let Some(chunk) = body.next().await
    {
        bytes.extend_from_slice(&chunk?);
    }
    Ok(bytes)
}
