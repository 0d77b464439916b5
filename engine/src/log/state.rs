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

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;

use super::format::{self, Answered, Attempt, CallEvent, Header, Kept, Open, Settlement, StoredError, Unreadable};
use crate::json::Digest;

#[derive(Debug)]
pub struct CallState {
    pub header: Header,
    pub memory: Memory,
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

#[derive(Clone, Copy, Debug)]
pub struct Writer {
    pub attempt: Attempt,
    pub resumable: bool,
    pub lease: Duration,
}

#[derive(Debug)]
pub enum Closed {
    Suspended { requests: String },
    Finished(Kept),
}

/// What a request for one round finds.
#[derive(Debug)]
pub enum Status<'a> {
    /// No handle for this round was ever given out.
    Unknown,
    Waiting(&'a [Open]),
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
            memory: Memory::default(),
            len,
            bytes: first.len(),
            last: first,
            replies: Vec::new(),
            phase: Phase::Running(Writer { attempt, resumable: false, lease: Duration::ZERO }),
        };
        state.extend(entries)?;
        // The first round is written in one append, so it is never found running.
        if state.replies.is_empty() { Err(Unreadable::Order) } else { Ok(Some(state)) }
    }

    pub fn extend(&mut self, entries: impl IntoIterator<Item = Bytes>) -> Result<(), Unreadable> {
        for entry in entries {
            if let (attempt, Some(event)) = format::decode(&entry)? {
                self.apply(attempt, event)?;
            }
            self.len += 1;
            self.bytes += entry.len();
            self.last = entry;
        }
        Ok(())
    }

    /// The one gate that every change of state passes.
    pub fn apply(&mut self, attempt: Attempt, event: CallEvent) -> Result<(), Unreadable> {
        match (&mut self.phase, event) {
            (Phase::Waiting(open), CallEvent::Claimed { answers, resumable, lease_ms }) => {
                for (name, answer) in answers {
                    let question = open.iter().find(|question| question.name == name).ok_or(Unreadable::Order)?;
                    let Open { required, fingerprint, .. } = *question;
                    let given = Given { answer, required, fingerprint, round: self.replies.len() };
                    self.memory.questions.entry(name).or_default().given = Some(given);
                }
                self.phase = Phase::Running(Writer { attempt, resumable, lease: Duration::from_millis(lease_ms) });
            }
            (Phase::Running(writer), CallEvent::TakenOver { lease_ms }) if writer.resumable => {
                (writer.attempt, writer.lease) = (attempt, Duration::from_millis(lease_ms));
            }
            (Phase::Running(writer), event) if writer.attempt == attempt => match event {
                CallEvent::Heartbeat => {}
                CallEvent::Suspended { open, requests } => {
                    self.replies.push(Closed::Suspended { requests });
                    self.phase = Phase::Waiting(open);
                }
                CallEvent::Finished(kept) => {
                    self.replies.push(Closed::Finished(kept));
                    self.phase = Phase::Done;
                }
                event => self.memory.apply(event)?,
            },
            _ => return Err(Unreadable::Order),
        }
        Ok(())
    }

    pub fn status(&self, round: u32) -> Status<'_> {
        let current = round as usize == self.replies.len();
        match (self.replies.get(round as usize), &self.phase) {
            (Some(closed), _) if round > 0 => Status::Closed(closed),
            (_, Phase::Waiting(open)) if current => Status::Waiting(open),
            (_, Phase::Running(writer)) if current => Status::Running(*writer),
            _ => Status::Unknown,
        }
    }
}

/// What a replay finds by name.
#[derive(Debug, Default)]
pub struct Memory {
    /// `None` for a step that started and did not finish.
    pub steps: BTreeMap<String, Option<Result<String, StoredError>>>,
    pub questions: BTreeMap<String, Asked>,
}

#[derive(Debug, Default)]
pub struct Asked {
    pub given: Option<Given>,
    pub settled: Option<Settlement>,
    /// How often it was asked again because it had changed, and because an answer was invalid.
    pub changes: u32,
    pub repeats: u32,
}

#[derive(Debug)]
pub struct Given {
    pub answer: Answered,
    pub required: bool,
    pub fingerprint: Digest,
    round: usize,
}

impl Answered {
    /// A refusal is final at once.
    pub fn is_refusal(&self) -> bool {
        !matches!(self, Self::Accepted(_) | Self::Consented | Self::Malformed)
    }
}

impl Memory {
    pub fn apply(&mut self, event: CallEvent) -> Result<(), Unreadable> {
        match event {
            CallEvent::StepStarted { name } => _ = self.steps.insert(name, None),
            CallEvent::StepFinished { name, result } => _ = self.steps.insert(name, Some(result)),
            CallEvent::Settled { name, outcome } => self.questions.entry(name).or_default().settled = Some(outcome),
            CallEvent::Reopened { name, changed } => {
                let asked = self.questions.get_mut(&name).ok_or(Unreadable::Order)?;
                let reopened = asked.given.take().ok_or(Unreadable::Order)?;
                if changed {
                    asked.changes += 1;
                    // They were given on the strength of an answer that no longer counts.
                    for later in self.questions.values_mut() {
                        later.given.take_if(|given| given.round > reopened.round && !given.answer.is_refusal());
                    }
                } else {
                    asked.repeats += 1;
                }
            }
            _ => return Err(Unreadable::Order),
        }
        Ok(())
    }

    /// A refusal that ends the call, whether or not its question would be asked again.
    pub fn fatal_refusal(&self) -> Option<(&str, &Answered)> {
        self.questions.iter().find_map(|(name, asked)| {
            let given = asked.given.as_ref().filter(|given| given.required && given.answer.is_refusal())?;
            Some((name.as_str(), &given.answer))
        })
    }
}
