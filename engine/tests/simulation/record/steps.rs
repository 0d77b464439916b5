//! What came of steps, their undos, sleeps and events.

use std::{collections::BTreeSet, fmt};

use mrtr::oversight::{Call, CallOutcome};
use tokio::time::Instant;

use super::{Effect, Record, Tick};
use crate::scripts::Script;

#[derive(Default)]
pub struct Steps {
    /// The effects whose values a handler was given, by index. A tool with undos has those in its log by then.
    pub values_given: BTreeSet<usize>,
    pub errors_given: Vec<StepError>,
    pub undos: Vec<UndoTry>,
    /// Each time that a handler came to a sleep or an event.
    pub waits: Vec<Wait>,
    pub sendings: Vec<Sending>,
    /// When the store's clock was first set forward to let the last calls end.
    pub time_skipped: Option<Tick>,
}

/// How a try of an effect has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Succeeded,
    Failed,
    Retryable,
    Unknown,
}

/// A step's error, as a handler got it.
#[derive(Debug)]
pub struct StepError {
    pub call: usize,
    pub step: String,
    pub tick: Tick,
    pub ending: Ending,
}

#[derive(Debug)]
pub struct UndoTry {
    pub call: usize,
    pub step: String,
    /// The value that it was given, which is the index of an effect.
    pub effect: usize,
    pub key: String,
    pub tick: Tick,
    /// When it succeeded.
    pub succeeded: Option<Tick>,
}

#[derive(Debug)]
pub struct Wait {
    pub call: usize,
    pub name: String,
    pub at: Instant,
    /// Only an event has one.
    pub token: Option<String>,
    /// Absent if the round went no further.
    pub end: Option<WaitEnd>,
}

#[derive(Debug)]
pub struct WaitEnd {
    pub tick: Tick,
    pub at: Instant,
    /// An event's value, which is the index of its sending. `None` if the time was over.
    pub value: Option<usize>,
}

/// One try to deliver a value of its own to an event.
#[derive(Debug)]
pub struct Sending {
    pub call: usize,
    pub event: String,
    pub sent: Tick,
    pub receipt: Receipt,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Receipt {
    Accepted,
    /// The store failed, or the replica died.
    Uncertain,
    AlreadyDelivered,
    Closed,
    Unknown,
}

impl Steps {
    fn has_value(&self, event: &Wait) -> bool {
        self.sendings.iter().any(|it| (it.call, &it.event, it.receipt) == (event.call, &event.name, Receipt::Accepted))
    }
}

impl Record {
    /// Whether the last wait that the call has come to is at an event that has taken no value.
    pub fn awaits_a_sender(&self, call: usize) -> bool {
        let last = self.steps.waits.iter().rfind(|wait| wait.call == call);
        last.is_some_and(|wait| wait.token.is_some() && wait.end.is_none() && !self.steps.has_value(wait))
    }

    /// The effects of a call that have succeeded and have an undo, of which no try has succeeded. Each has its index.
    pub fn steps_not_undone(&self, call: usize, script: &Script) -> impl Iterator<Item = (usize, &Effect)> {
        let is_undone = move |step: &str| {
            self.steps.undos.iter().any(|undo| undo.call == call && undo.step == step && undo.succeeded.is_some())
        };
        let finished =
            self.effects.iter().enumerate().filter(move |(_, it)| it.call == call && it.succeeded().is_some());
        finished.filter(move |(_, effect)| script.has_undo_of(&effect.name) && !is_undone(&effect.name))
    }

    /// A step that is yet to be undone, going by how its call is listed.
    pub fn undo_owed(&self, call: usize, listed: &Call, script: &Script) -> Option<&Effect> {
        use CallOutcome::*;
        let mut left = self.steps_not_undone(call, script);
        let owed = match listed.outcome()? {
            Failed | Cancelled | Revoked if self.returned_failures.iter().any(|(of, _)| *of == call) => None,
            Failed | Refused | Cancelled | Revoked | Abandoned => left.next(),
            // A step whose value was never recorded is the operator's to see to.
            Settled if self.oversight.settlements_of(call).all(|it| it.undoes) => {
                left.find(|(index, _)| self.steps.values_given.contains(index))
            }
            _ => None,
        };
        owed.map(|(_, effect)| effect)
    }
}

impl Effect {
    /// When it succeeded, if it did.
    pub fn succeeded(&self) -> Option<Tick> {
        self.ended.filter(|(_, ending)| *ending == Ending::Succeeded).map(|(tick, _)| tick)
    }
}

impl fmt::Display for Steps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Values given: {:?}. Time skipped at {:?}.", self.values_given, self.time_skipped)?;
        self.errors_given.iter().try_for_each(|error| writeln!(f, "{error:?}"))?;
        self.undos.iter().try_for_each(|undo| writeln!(f, "{undo:?}"))?;
        self.waits.iter().try_for_each(|wait| writeln!(f, "{wait:?}"))?;
        self.sendings.iter().enumerate().try_for_each(|(index, sending)| writeln!(f, "{index}: {sending:?}"))
    }
}
