//! The audit records and notices that a call's log holds, and how far each receiver has taken them.

use bincode::{Decode, Encode};

use super::{Owner, ReviewState};

#[derive(Clone, Debug, Encode, Decode)]
pub enum Outgoing {
    /// An audit record, as JSON.
    Record(String),
    Notice(Box<StoredNotice>),
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct StoredNotice {
    pub server: String,
    pub review: String,
    pub tool: String,
    pub caller: Owner,
    pub group: String,
    pub quorum: u32,
    pub opened_ms: u64,
    pub expires_ms: u64,
    pub state: ReviewState,
    /// When it came to that state, and by whose votes.
    pub since_ms: u64,
    pub by: Vec<String>,
}

/// An audit sink or a notifier, by its position among its server's.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub enum ReceiverId {
    Sink(u32),
    Notifier(u32),
}

impl ReceiverId {
    pub fn is_sink(self) -> bool {
        matches!(self, Self::Sink(_))
    }

    pub fn takes(self, outgoing: &Outgoing) -> bool {
        self.is_sink() == matches!(outgoing, Outgoing::Record(_))
    }
}

/// What one receiver is owed. Each has its own, so that one that is down holds up no other, and causes it no repeats.
#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct Outbox {
    pub receiver: ReceiverId,
    /// The positions in the log between which it has yet to take what is there for it.
    pub from: u64,
    pub until: u64,
    /// When the next try can start: the end of a running try's lease, or of the pause after a failed one. A try knows
    /// by this value that the outbox is still its own.
    pub at_ms: u64,
    pub failures: u32,
}

impl Outbox {
    pub fn is_owed(&self) -> bool {
        self.from < self.until
    }
}
