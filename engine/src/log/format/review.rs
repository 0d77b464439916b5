//! What is stored of reviews, in their calls' logs and beside them.

use std::time::Duration;

use bincode::{Decode, Encode};

use crate::json::Digest;

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct ReviewTerms {
    /// Sets it apart from every other review of its call, even one that the store has lost.
    pub number: u64,
    pub group: String,
    pub quorum: u32,
    /// The question's own text, and the engine's notes, which no text of a model's can pass for.
    pub text: String,
    pub notes: Vec<String>,
    /// How long it stays open, and how long its approval can then be used.
    pub lasts_ms: u64,
    /// Only ever shown.
    pub opened_unix_ms: u64,
}

impl ReviewTerms {
    pub fn lasts(&self) -> Duration {
        Duration::from_millis(self.lasts_ms)
    }

    pub fn message(&self) -> String {
        [std::slice::from_ref(&self.text), &self.notes].concat().join("\n\n")
    }
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Vote {
    pub user: String,
    /// The reason, if it is a rejection.
    pub rejection: Option<String>,
    /// Only ever shown.
    pub unix_ms: u64,
}

/// The one entry of a key whose expiry is a deadline.
#[derive(Debug, Encode, Decode)]
pub enum DeadlineEvent {
    Set,
}

/// A roster's index names its sheets, and each sheet's log points to calls.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub enum RosterEvent {
    /// The sheet is kept for this long after each write.
    Sheet {
        id: u64,
        ttl_ms: u64,
    },
    Entered(Pointer),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Pointer {
    pub address: Digest,
    /// A review's number in an inbox, and otherwise random.
    pub number: u64,
}
