//! How a command can fail, and what that means for its caller and for its connection.

use std::{io, time::Duration};

use redis::{ErrorKind, RedisError, RedisResult};
use tokio::time::timeout;

use crate::StoreError;

/// How long Redis may be silent. Two of these fit in the engine's patience, so a connection that
/// went silent is replaced within one request.
pub const TIMEOUT: Duration = Duration::from_millis(1500);

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// The command was never sent.
    #[error("cannot connect to Redis: {0}")]
    Connect(String),
    #[error("Redis failed: {0}")]
    Command(RedisError),
}

impl Failure {
    /// Redis quotes the arguments of a command that it does not know. Those of `AUTH` and `HELLO`
    /// hold the password, so the quotation is cut off.
    pub fn connect(error: RedisError) -> Self {
        let text = error.to_string();
        Self::Connect(text.split(", with args beginning").next().unwrap_or_default().into())
    }

    pub fn code(&self) -> Option<&str> {
        match self {
            Self::Command(error) => error.code(),
            Self::Connect(_) => None,
        }
    }

    /// Before version 7, Redis wraps a script's error in one of its own.
    fn says(&self, code: &str) -> bool {
        let wrapped = |error: &RedisError| error.detail().is_some_and(|detail| detail.contains(&format!("-{code} ")));
        self.code() == Some(code) || matches!(self, Self::Command(error) if wrapped(error))
    }

    /// Whether a new connection, perhaps to another server, might do better.
    pub fn spoils_the_link(&self) -> bool {
        self.code().is_none() || ["READONLY", "MASTERDOWN", "NOAUTH"].iter().any(|code| self.says(code))
    }
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        match &failure {
            _ if failure.says("OOM") => Self::full("Redis has reached its memory limit (maxmemory)"),
            _ if failure.code() == Some("UNCERTAIN") => Self::uncertain(failure),
            _ if failure.code() == Some("ASK") => Self::refused("this key's slot is moving to another Redis shard"),
            Failure::Connect(_) => Self::refused(failure),
            Failure::Command(error) if matches!(error.kind(), ErrorKind::Server(_) | ErrorKind::Extension) => {
                Self::refused(failure)
            }
            Failure::Command(_) => Self::uncertain(failure),
        }
    }
}

pub fn timed_out(what: String) -> RedisError {
    io::Error::new(io::ErrorKind::TimedOut, what).into()
}

pub async fn within<T>(limit: Duration, operation: impl Future<Output = RedisResult<T>>) -> RedisResult<T> {
    timeout(limit, operation).await.map_err(|_| timed_out(format!("no answer in {limit:?}")))?
}

pub async fn in_time<T>(operation: impl Future<Output = RedisResult<T>>) -> RedisResult<T> {
    within(TIMEOUT, operation).await
}
