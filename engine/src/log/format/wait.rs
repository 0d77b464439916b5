//! What is stored of the times and the events that a call waits for.

use bincode::{Decode, Encode};

/// The start of a digest of an event's name, which is all that its token has of that.
pub type EventId = [u8; 8];

/// A sleep, an event, or the deadline of an open question.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Wait {
    pub name: String,
    pub kind: WaitKind,
    /// Only an event can be without one.
    pub lasts_ms: Option<u64>,
    /// When a round first suspended at it, by the store's clock. Replay has no clock, so the machine fills that in.
    pub since_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub enum WaitKind {
    Sleep,
    Event,
    Question,
}

impl Wait {
    pub fn until_ms(&self) -> Option<u64> {
        self.lasts_ms.map(|lasts| self.since_ms.saturating_add(lasts))
    }
}
