//! The one kind of request that a server sends.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A request to a legacy client. It has no id, since the transport gives it one as it is sent.
#[derive(Debug, Deserialize, Serialize)]
pub struct Question {
    /// Such as `elicitation/create`.
    pub method: String,
    /// The request's parameters, or `null` if it has none.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub params: Value,
    /// How long the question may stay open.
    #[serde(skip)]
    pub ttl: Duration,
}
