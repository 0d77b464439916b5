//! The transports, message by message. The test kit's client sends only what is right, so these tests have a
//! client of their own, and build their messages here.

mod batches;
mod caller;
mod headers;
mod limits;
mod lowering;
mod requests;
mod scopes;
mod serving;
mod sessions;
mod stdio;
mod tasks;

use std::{
    convert::Infallible,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use axum::body::Body;
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::Method;

use self::caller::{Caller, Reply, Stream};
use crate::support::*;

const BATCHING: ProtocolVersion = ProtocolVersion::V2025_03_26;
const OLDEST: ProtocolVersion = ProtocolVersion::V2024_11_05;

const PARSE_ERROR: i64 = -32700;
const INVALID_REQUEST: i64 = -32600;
const METHOD_NOT_FOUND: i64 = -32601;
const INVALID_PARAMS: i64 = -32602;

const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";

/// One replica of the world's server, with more.
fn replica(backend: &Backend, extend: impl FnOnce(ServerBuilder) -> ServerBuilder) -> Server {
    extend(backend.world.server()).store(backend.store.clone()).build().unwrap()
}

fn service(backend: &Backend, extend: impl FnOnce(ServerBuilder) -> ServerBuilder) -> HttpService {
    HttpService::new(replica(backend, extend))
}

fn capabilities() -> Value {
    json!({"elicitation": {}, "sampling": {}})
}

/// The parameters of a handshake.
fn hello(version: ProtocolVersion) -> Value {
    let client = json!({"name": "wire", "version": "1"});
    json!({"protocolVersion": version.as_str(), "capabilities": capabilities(), "clientInfo": client})
}

/// A request with an id of its own, and with the `_meta` that its version needs.
fn request(version: ProtocolVersion, method: &str, mut params: Value) -> Value {
    // Every id has as many digits, so that a request's length depends only on what it says.
    static NEXT_ID: AtomicU64 = AtomicU64::new(1_000_000);
    if version == MODERN {
        params["_meta"]["io.modelcontextprotocol/protocolVersion"] = version.as_str().into();
        params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = capabilities();
    }
    json!({"jsonrpc": "2.0", "id": NEXT_ID.fetch_add(1, Ordering::Relaxed), "method": method, "params": params})
}

/// The parameters of a call.
fn tool(name: &str, arguments: Value) -> Value {
    json!({"name": name, "arguments": arguments})
}

fn yes() -> Value {
    json!({"action": "accept", "content": {"confirm": "yes"}})
}

/// A legacy client's yes.
#[track_caller]
fn yes_to(question: &Value) -> Value {
    assert_eq!(question["method"], "elicitation/create", "{question}");
    json!({"jsonrpc": "2.0", "id": question["id"], "result": yes()})
}

/// The parameters with which a modern client says yes to the result of a call's first round.
#[track_caller]
fn approved(mut params: Value, asked: &Value) -> Value {
    assert_eq!(asked["resultType"], "input_required", "{asked}");
    params["requestState"] = asked["requestState"].clone();
    params["inputResponses"] = json!({"approval": yes()});
    params
}

/// A message with its one string `"?"` replaced by bytes that no `Value` could hold.
fn spliced(message: &Value, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let text = message.to_string();
    let (before, after) = text.split_once(r#""?""#).unwrap();
    [before.as_bytes(), bytes.as_ref(), after.as_bytes()].concat()
}

fn nested_lists(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

/// The text of a response to a call that has succeeded.
#[track_caller]
fn text_of(response: &Value) -> &str {
    assert_eq!(response["result"]["isError"], false, "{response}");
    response["result"]["content"][0]["text"].as_str().unwrap()
}

/// The text of a response to a call that has ended with a tool error.
#[track_caller]
fn failure_of(response: &Value) -> &str {
    assert_eq!(response["result"]["isError"], true, "{response}");
    response["result"]["content"][0]["text"].as_str().unwrap()
}

#[track_caller]
fn assert_error(response: &Value, code: i64, parts: &[&str]) {
    assert_eq!(response["error"]["code"], code, "{response}");
    assert_has(response["error"]["message"].as_str().unwrap(), parts);
}
