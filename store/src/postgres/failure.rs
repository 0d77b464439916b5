//! What can go wrong, and what it says of an operation's effect.

use std::{error::Error as _, time::Duration};

use tokio::time::timeout;
use tokio_postgres::{
    Error,
    error::{Severity, SqlState},
};

use crate::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("cannot connect to Postgres: {0}")]
    Connect(String),
    /// A statement failed, or its connection did.
    #[error("Postgres failed: {}", describe(.0))]
    Statement(Error),
    /// The beginning or the end of a transaction failed, so what became of its statement is unknown.
    #[error("a Postgres transaction failed: {}", describe(.0))]
    Transaction(Error),
    #[error("Postgres gave no answer in {0:?}")]
    Silence(Duration),
    #[error("the Postgres server is a standby or is read-only, so it may be behind")]
    ReadOnly,
    #[error("the task that waited for Postgres has stopped")]
    Stopped,
}

/// tokio-postgres keeps the cause out of its own text. A server's detail is left out here, since it
/// can quote a row.
pub fn describe(error: &Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(error), _) => format!("{} (SQLSTATE {})", error.message(), error.code().code()),

        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

pub async fn in_time<T>(limit: Duration, request: impl Future<Output = Result<T, Error>>) -> Result<T, Failure> {
    timeout(limit, request).await.map_err(|_| Failure::Silence(limit))?.map_err(Failure::Statement)
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Statement(error)
    }
}

impl Failure {
    /// The reason for which the server turned a statement down, and so rolled it back. A `FATAL`
    /// error is not such a one: it can come after the commit.
    pub fn rejection(&self) -> Option<&SqlState> {
        let Self::Statement(error) = self else { return None };
        let error = error.as_db_error().filter(|error| error.parsed_severity() == Some(Severity::Error))?;
        // A pooler reports a connection that it lost midway in class 08.
        Some(error.code()).filter(|code| !code.code().starts_with("08"))
    }

    /// Whether a new connection, perhaps to another server, might do better.
    pub fn spoils_the_connection(&self) -> bool {
        self.rejection().is_none_or(|code| *code == SqlState::READ_ONLY_SQL_TRANSACTION)
    }

    pub fn to_store_error(&self) -> StoreError {
        match (self, self.rejection()) {
            (_, Some(&SqlState::DISK_FULL)) => StoreError::full("Postgres has reached the limit of its disk"),
            (_, Some(_)) | (Self::Connect(_) | Self::ReadOnly, _) => StoreError::refused(self.to_string()),
            _ => StoreError::uncertain(self.to_string()),
        }
    }
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        failure.to_store_error()
    }
}
