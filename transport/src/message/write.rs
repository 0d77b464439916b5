//! The messages that a server sends. None has a line break.

use bytes::Bytes;
use mrtr_engine::RawJson;
use rmcp::model::{ErrorData, RequestId};
use serde::Serialize;
use serde_json::json;

use super::Question;

#[derive(Serialize)]
struct Envelope<'a, Body> {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a RequestId>,
    #[serde(flatten)]
    body: Body,
}

fn message(id: Option<&RequestId>, body: impl Serialize) -> Bytes {
    // Room for most messages, and little enough for the allocator's quickest path.
    let mut json = Vec::with_capacity(768);
    serde_json::to_writer(&mut json, &Envelope { jsonrpc: "2.0", id, body }).expect("wire types serialize");
    on_one_line(json)
}

/// Another server's text can have line breaks, but only between tokens, where a space means the same.
fn on_one_line(mut json: Vec<u8>) -> Bytes {
    if memchr::memchr2(b'\n', b'\r', &json).is_some() {
        json.iter_mut().filter(|byte| matches!(byte, b'\n' | b'\r')).for_each(|byte| *byte = b' ');
    }
    json.into()
}

pub fn result(id: &RequestId, result: impl Serialize) -> Bytes {
    #[derive(Serialize)]
    struct Body<T> {
        result: T,
    }

    message(Some(id), Body { result })
}

/// As [`result`], with no second check of text that is known to be JSON.
pub fn raw_result(id: &RequestId, result: &RawJson) -> Bytes {
    let mut json = Vec::with_capacity(result.text().len() + 64);
    json.extend(br#"{"jsonrpc":"2.0","id":"#);
    serde_json::to_writer(&mut json, id).expect("an id serializes");
    for part in [r#","result":"#, result.text(), "}"] {
        json.extend_from_slice(part.as_bytes());
    }
    on_one_line(json)
}

/// The id is left out where it could not be read.
pub fn error(id: Option<&RequestId>, error: &ErrorData) -> Bytes {
    message(id, json!({"error": error}))
}

pub fn notification(method: &str, params: impl Into<RawJson>) -> Bytes {
    #[derive(Serialize)]
    struct Body<'a> {
        method: &'a str,
        #[serde(skip_serializing_if = "RawJson::is_null")]
        params: RawJson,
    }

    message(None, Body { method, params: params.into() })
}

pub fn question(id: &RequestId, question: Question) -> Bytes {
    message(Some(id), question)
}

pub fn withdrawal(question: &RequestId, reason: impl ToString) -> Bytes {
    notification("notifications/cancelled", json!({"requestId": question, "reason": reason.to_string()}))
}

/// The one reply to a batch. A batch with nothing to reply to gets none.
pub fn batch(responses: impl IntoIterator<Item = Bytes>) -> Option<Bytes> {
    let responses: Vec<_> = responses.into_iter().collect();
    (!responses.is_empty()).then(|| [b"[", &*responses.join(&b","[..]), b"]"].concat().into())
}
