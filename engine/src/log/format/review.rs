//! What is stored of reviews, in their calls' logs.

use bincode::{Decode, Encode};

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct ReviewTerms {
    /// Sets it apart from every other review of its call, even one that the store has lost.
    pub number: u64,
    /// Each group's name, and how many of its members must approve.
    pub groups: Vec<(String, u32)>,
    /// The question's own text, and the engine's notes, which no text of a model's can pass for.
    pub text: String,
    pub notes: Vec<String>,
    /// How long it stays open, and how long its approval can then be used.
    pub open_ms: u64,
    pub lasts_ms: u64,
    /// By the store's clock, as all times in a log are.
    pub opened_unix_ms: u64,
    /// The key and the time of an offer not to ask again.
    pub offer: Option<(String, u64)>,
}

impl ReviewTerms {
    pub fn closes_unix_ms(&self) -> u64 {
        self.opened_unix_ms.saturating_add(self.open_ms)
    }

    pub fn message(&self) -> String {
        [std::slice::from_ref(&self.text), &self.notes].concat().join("\n\n")
    }
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Vote {
    pub user: String,
    /// The positions, among the review's groups, of those that the voter was in.
    pub groups: Vec<usize>,
    pub rejects: bool,
    /// It may be empty.
    pub reason: String,
    /// Whether it is a yes that takes the offer not to ask again.
    pub remembers: bool,
    pub unix_ms: u64,
}

/// How a [`Review`](crate::oversight::Review) stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[non_exhaustive]
pub enum ReviewState {
    /// It takes votes.
    Open,
    /// It has its quorum.
    Approved,
    /// A reviewer said no.
    Rejected,
    /// It had no quorum in time, or its approval was left unused for too long.
    Expired,
    /// Its approvals are void, and [another](crate::oversight::Review::replaced_by) has opened in its place.
    Replaced,
    /// Its call has ended, or no longer asks this.
    Withdrawn,
}

/// A review's number, its one group and quorum, its text and notes, how long it lasts, and when it opened.
pub type Format1Terms = (u64, String, u32, String, Vec<String>, u64, u64);

/// The user, the reason for a rejection, and the time.
pub type Format1Vote = (String, Option<String>, u64);
