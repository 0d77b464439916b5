//! What SQLite's failures mean to the caller.

use rusqlite::{Error, ErrorCode};

use crate::StoreError;

pub fn is_busy(error: &Error) -> bool {
    error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
}

/// For a failure in a read, or in a transaction that never came to its commit.
pub fn without_effect(error: &Error) -> StoreError {
    match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => StoreError::full("the disk that holds the SQLite file has reached its limit"),
        Some(ErrorCode::DatabaseBusy) => StoreError::refused("another process has kept the SQLite file locked"),
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::TooBig) => {
            StoreError::lasting(format!("SQLite failed: {error}"))
        }
        _ => StoreError::refused(format!("SQLite failed: {error}")),
    }
}

/// A commit that ran out of room never finished its last frame. After any other failure, such as
/// that of the sync, the frames may be whole and come to light when the log is next recovered.
pub fn at_commit(error: &Error) -> StoreError {
    match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => without_effect(error),
        _ => StoreError::uncertain(format!("SQLite failed to commit: {error}")),
    }
}

pub fn thread_gone<E>(_: E) -> StoreError {
    StoreError::uncertain("the SQLite store's thread has stopped")
}
