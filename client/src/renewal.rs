//! Noticing that a server has lost a legacy HTTP session, and beginning another.
//!
//! The specification has a 404 for that. Servers also give 400, 401 or an error of their own, so any refusal counts if
//! a ping meets it too, and a ping in a new session does not.

use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;

use crate::{
    Error, RawJson,
    link::{Channel, Heard},
    message::{METHOD_NOT_FOUND, Reply},
};

const PING_WITHIN: Duration = Duration::from_secs(5);

#[derive(PartialEq)]
pub enum Refusal {
    Status(u16),
    /// A JSON-RPC error's code and message.
    Error(Option<i64>, Option<RawJson>),
}

impl Refusal {
    /// `None` if it cannot be about the session.
    pub fn of(heard: &Result<Heard, Error>) -> Option<Self> {
        match heard {
            Err(Error::Http(refusal)) if !matches!(refusal.status, 408 | 413 | 429 | 502..) => {
                Some(Self::Status(refusal.status))
            }
            Ok(Heard::Reply(reply @ Reply::Error(error))) if reply.error_code() != Some(METHOD_NOT_FOUND) => {
                Some(Self::Error(reply.error_code(), error.get("message")))
            }
            _ => None,
        }
    }

    pub async fn meets_a_ping(&self, channel: &Channel) -> bool {
        let pinging = async { channel.request("ping", json!({}).into(), Default::default()).await?.reply().await };
        timeout(PING_WITHIN, pinging).await.is_ok_and(|reply| Self::of(&reply.map(Heard::Reply)).as_ref() == Some(self))
    }
}
