//! The undos of a call's steps, which run one at a time once it has ended without success.
//!
//! ```text
//!  NotOwed ──Ended, or Asked──▶ Owed ──the last Finished──▶ NotOwed
//!     ▲                          │
//!     └───Settled─── GivenUp ◀───┘
//! ```

use super::format::{Attempt, CallOutcome, End, UndoEvent, Unreadable};

#[derive(Clone, Debug, Default)]
pub struct Undos {
    /// The steps that have succeeded and are not undone, in the order in which they finished.
    pub pending: Vec<String>,
    /// In the order in which they were undone.
    pub undone: Vec<String>,
    pub state: UndoState,
    /// Whether an operator has asked for them, after the call's client may have been given its ending.
    pub is_asked: bool,
    /// How many tries of the next undo have started, and the attempt that is making the last.
    pub tries: u32,
    pub runner: Option<Attempt>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum UndoState {
    #[default]
    NotOwed,
    Owed,
    GivenUp,
}

impl Undos {
    /// The step to undo now, if any is owed.
    pub fn next(&self) -> Option<&String> {
        self.pending.last().filter(|_| self.state == UndoState::Owed)
    }

    /// A call whose outcome is unknown owes none, since undoing a part of what has happened could be worse than either.
    pub(super) fn end(&mut self, end: &End) {
        use CallOutcome::*;
        if matches!(end.outcome, Failed | Refused | Denied | Cancelled | Revoked | Abandoned) && !end.is_returned {
            self.owe();
        }
    }

    fn owe(&mut self) {
        (self.tries, self.runner) = (0, None);
        self.state = if self.pending.is_empty() { UndoState::NotOwed } else { UndoState::Owed };
    }

    pub(super) fn apply(&mut self, attempt: Attempt, event: UndoEvent) -> Result<(), Unreadable> {
        match event {
            UndoEvent::Asked => {
                self.is_asked = true;
                self.owe();
            }
            _ if self.state != UndoState::Owed => return Err(Unreadable::Order),
            UndoEvent::Started => (self.tries, self.runner) = (self.tries + 1, Some(attempt)),
            UndoEvent::Finished { error: Some(_), .. } => self.runner = None,
            UndoEvent::Finished { error: None, .. } => {
                self.undone.extend(self.pending.pop());
                self.owe();
            }
            UndoEvent::GivenUp => (self.state, self.runner) = (UndoState::GivenUp, None),
        }
        Ok(())
    }
}
