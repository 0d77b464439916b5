//! The state machine. A call's state is a pure fold over its log: no store, no clock.
//!
//! ```text
//!  Created ─▶ Running ──Suspended──▶ Waiting ──Claimed──▶ Running ──Finished──▶ Done
//!              │   ▲                    ▲                    │
//!              └───┘                    └─────Suspended──────┘
//!   Heartbeat, TakenOver, and what a round remembers (StepStarted … Settled)
//! ```
//!
//! The first round has number 0, and the handle for round `n` is given out when round `n - 1`
//! suspends. Expiry and interruption are not events: the log is gone, or a waiter finds it silent.

use std::time::Duration;

use bytes::Bytes;

use super::format::{self, Attempt, CallEvent, Entry, Header, Kept, Note, Open, Unreadable};

#[derive(Debug)]
pub struct CallState {
    pub header: Header,
    /// What its rounds did, in order, for a replay to make sense of. It holds no heartbeat or reply.
    pub history: Vec<Entry>,
    /// The number of entries folded, their size, and the last of them.
    pub len: u64,
    pub bytes: usize,
    pub last: Bytes,
    /// The reply of each closed round.
    replies: Vec<Closed>,
    phase: Phase,
}

#[derive(Debug)]
enum Phase {
    Running(Writer),
    Waiting(Vec<Open>),
    Done,
}

/// The one attempt that may write a running round.
#[derive(Clone, Copy, Debug)]
pub struct Writer {
    pub attempt: Attempt,
    pub resumable: bool,
    pub lease: Duration,
    pub has_given_up: bool,
    /// How many writers the round had before this one.
    pub takeovers: u32,
}

impl Writer {
    fn new(attempt: Attempt, resumable: bool, lease_ms: u64, takeovers: u32) -> Self {
        Self { attempt, resumable, lease: Duration::from_millis(lease_ms), has_given_up: false, takeovers }
    }
}

#[derive(Clone, Debug)]
pub enum Closed {
    Suspended { requests: String },
    Finished(Kept),
}

/// What a request for one round finds.
#[derive(Debug)]
pub enum Status<'a> {
    /// No handle for this round was ever given out.
    Unknown,
    Waiting,
    Running(Writer),
    Closed(&'a Closed),
}

impl CallState {
    /// `None` for an absent log.
    pub fn fold(entries: Vec<Bytes>) -> Result<Option<Self>, Unreadable> {
        if entries.is_empty() {
            return Ok(None);
        }
        let (mut entries, mut len) = (entries.into_iter(), 0);
        let (attempt, header, first) = loop {
            let entry = entries.next().ok_or(Unreadable::Order)?;
            len += 1;
            match format::decode(&entry)? {
                (attempt, Some(CallEvent::Created(header))) => break (attempt, header, entry),
                (_, Some(_)) => return Err(Unreadable::Order),
                (_, None) => {}
            }
        };
        let mut state = Self {
            header,
            history: Vec::new(),
            len,
            bytes: first.len(),
            last: first,
            replies: Vec::new(),
            phase: Phase::Running(Writer::new(attempt, false, 0, 0)),
        };
        state.extend(entries)?;
        // The first round is written in one append, so it is never found running.
        if state.replies.is_empty() { Err(Unreadable::Order) } else { Ok(Some(state)) }
    }

    pub fn extend(&mut self, entries: impl IntoIterator<Item = Bytes>) -> Result<(), Unreadable> {
        for entry in entries {
            if let (attempt, Some(decoded)) = Entry::decode(&entry)? {
                self.apply(attempt, decoded)?;
            }
            self.len += 1;
            self.bytes += entry.len();
            self.last = entry;
        }
        Ok(())
    }

    /// The one gate that every change of state passes.
    fn apply(&mut self, attempt: Attempt, entry: Entry) -> Result<(), Unreadable> {
        match (&mut self.phase, entry) {
            (Phase::Waiting(_), entry @ Entry::Event(CallEvent::Claimed { resumable, lease_ms, .. })) => {
                self.phase = Phase::Running(Writer::new(attempt, resumable, lease_ms, 0));
                self.history.push(entry);
            }
            (Phase::Running(writer), entry @ Entry::Event(CallEvent::TakenOver { lease_ms })) if writer.resumable => {
                *writer = Writer::new(attempt, true, lease_ms, writer.takeovers + 1);
                self.history.push(entry);
            }
            (Phase::Running(writer), entry) if writer.attempt == attempt => match entry {
                Entry::Event(CallEvent::Heartbeat) => {}
                Entry::Note(Note::LeaseGivenUp) => writer.has_given_up = true,
                Entry::Event(CallEvent::Suspended { open, requests }) => {
                    self.replies.push(Closed::Suspended { requests });
                    self.history.push(CallEvent::Suspended { open: open.clone(), requests: String::new() }.into());
                    self.phase = Phase::Waiting(open);
                }
                Entry::Event(CallEvent::Finished(kept)) => {
                    self.replies.push(Closed::Finished(kept));
                    self.phase = Phase::Done;
                }
                Entry::Event(CallEvent::Created(_) | CallEvent::Claimed { .. } | CallEvent::TakenOver { .. }) => {
                    return Err(Unreadable::Order);
                }
                remembered => self.history.push(remembered),
            },
            // A note may stand anywhere, and counts only from the round's writer.
            (_, Entry::Note(_)) => {}
            _ => return Err(Unreadable::Order),
        }
        Ok(())
    }

    /// The questions that await a claim.
    pub fn open(&self) -> &[Open] {
        if let Phase::Waiting(open) = &self.phase { open } else { &[] }
    }

    pub fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Done)
    }

    pub fn status(&self, round: u32) -> Status<'_> {
        let current = round as usize == self.replies.len();
        match (self.replies.get(round as usize), &self.phase) {
            (Some(closed), _) if round > 0 => Status::Closed(closed),
            (_, Phase::Waiting(_)) if current => Status::Waiting,
            (_, Phase::Running(writer)) if current => Status::Running(*writer),
            _ => Status::Unknown,
        }
    }
}
