use serde_json::json;

use crate::{RawJson, message::METHOD_NOT_FOUND};

/// What a client does with one [`Question`](crate::Question).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer(pub(crate) Given);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Given {
    Result(RawJson),
    Error(RawJson),
    Nothing,
}

impl Answer {
    /// Accepts a form, with an object of its fields.
    pub fn accept(content: impl Into<RawJson>) -> Self {
        Self::raw(RawJson::object([("action", "accept".into()), ("content", content.into())]))
    }

    /// Agrees to open a URL question's page.
    pub fn open() -> Self {
        Self::raw(json!({"action": "accept"}))
    }

    /// Declines.
    pub fn decline() -> Self {
        Self::raw(json!({"action": "decline"}))
    }

    /// Dismisses the question.
    pub fn cancel() -> Self {
        Self::raw(json!({"action": "cancel"}))
    }

    /// Sends this result as it is, such as one for sampling or roots.
    pub fn raw(result: impl Into<RawJson>) -> Self {
        Self(Given::Result(result.into()))
    }

    /// Sends a JSON-RPC error. On 2026-07-28 there is no way to, and the answer is left out.
    pub fn fail(code: i64, message: &str) -> Self {
        Self(Given::Error(json!({"code": code, "message": message}).into()))
    }

    /// Leaves the question unanswered. A legacy call then waits until the server gives up on it.
    pub fn silent() -> Self {
        Self(Given::Nothing)
    }

    pub(crate) fn unsupported() -> Self {
        Self::fail(METHOD_NOT_FOUND, "Method not found")
    }

    /// The response to a legacy server's request.
    pub(crate) fn response_to(&self, request: &RawJson) -> Option<RawJson> {
        let outcome = match &self.0 {
            Given::Result(result) => ("result", result.clone()),
            Given::Error(error) => ("error", error.clone()),
            Given::Nothing => return None,
        };
        Some(RawJson::object([("jsonrpc", "2.0".into()), ("id", request.get("id")?), outcome]))
    }
}
