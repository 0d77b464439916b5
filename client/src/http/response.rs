//! An HTTP response that is no event stream: a message, or a refusal.

use futures::{StreamExt, stream};
use http::{HeaderMap, HeaderName, Response, StatusCode, header, response::Parts};

use crate::{
    Body, Connector, Error, HttpError, RawJson,
    error::start_of,
    message::{Addressee, Incoming, METHOD_NOT_FOUND, Messages, UNSUPPORTED_VERSION, addressee, too_long},
};

/// How much of a refusal's body is read, since it is only quoted in an error.
const LONGEST_REFUSAL: usize = 4096;

pub fn is_event_stream(response: &Response<Body>) -> bool {
    let kind = response.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok()?.split(';').next());
    response.status().is_success() && kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("text/event-stream"))
}

/// The messages in the response to `request`.
pub async fn messages(settings: &Connector, response: Response<Body>, request: &RawJson) -> Result<Messages, Error> {
    let (head, body) = response.into_parts();
    let body = read_past(body, settings.message_bytes).await?;
    if body.len() > settings.message_bytes {
        return Err(Error::Unusable(too_long(settings.message_bytes)));
    }
    if head.status.is_success() && (body.is_empty() || head.status == StatusCode::ACCEPTED) {
        return Err(Error::Closed);
    }
    let mut messages = settings.messages_in(&body);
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
        // A body that is not JSON, such as a page of HTML, points to a wrong URL more than to a faulty server.
        return Err(match body.trim_ascii_start().starts_with(b"{") {
            true => Error::Unusable(format!("it is not a JSON-RPC response: {}", start_of(&body))),
            false => refused(&head, &body),
        });
    }
    Ok(stream::iter(messages).map(Ok).boxed())
}

/// Whether a JSON-RPC error under a failing HTTP status is the request's reply. If not, the status is reported instead,
/// as it is for a missing token or an ended session.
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
