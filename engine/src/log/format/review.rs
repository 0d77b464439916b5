//! What is stored of reviews, in their calls' logs.

use std::time::Duration;

use bincode::{Decode, Encode};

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
    /// By the store's clock, as all times in a log are.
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
    pub unix_ms: u64,
}
