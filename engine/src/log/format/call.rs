//! A call's log.

use bincode::{Decode, Encode};
use bytes::Bytes;

use super::{Attempt, Body, Unreadable, encode, encode_skippable, unseal};
use crate::{ask::chose_yes, json::Digest, principal::Principal};

/// The number of a store's epoch, which changes whenever the store may have lost writes.
pub type Epoch = u128;

/// An entry of a call's log.
#[derive(Debug)]
pub enum Entry {
    Event(CallEvent),
    Note(Note),
}

/// What a call's log holds in skippable entries, so that a replica which does not know it still
/// reads the log.
#[derive(Debug)]
pub enum Note {
    /// The `StepFinished` under this name is a memo's, and so stands for no effect.
    Memo(String),
    /// A step has started since this memo's value was handed over, so it is final.
    MemoSettled(String),
    /// The round's writer has stopped, so nobody need wait out its lease.
    LeaseGivenUp,
    /// Nothing of this round, or after it, can have been lost while the store is in this epoch.
    Epoch(Epoch),
    /// The ending that follows cannot say all that has run.
    OutcomeUnknown,
    /// This call repeats an earlier one, and its first question for a person ends with this text.
    Repeats(String),
    /// An identical call has taken this one over, which its result will say.
    Adopted,
    /// When a task last changed, in Unix milliseconds. Only ever shown.
    Time(u64),
    /// A task's pulse was missing in this epoch, and its writer has been given a lease to come back.
    Reprieved(Epoch),
}

impl Entry {
    pub fn encode(&self, attempt: Attempt) -> Bytes {
        let (tag, data): (_, Vec<u8>) = match self {
            Self::Event(event) => return encode(attempt, event),
            Self::Note(Note::Memo(name)) => ("memo", name.as_str().into()),
            Self::Note(Note::MemoSettled(name)) => ("memo-settled", name.as_str().into()),
            Self::Note(Note::LeaseGivenUp) => ("lease-given-up", Vec::new()),
            Self::Note(Note::Epoch(epoch)) => ("epoch", epoch.to_le_bytes().into()),
            Self::Note(Note::OutcomeUnknown) => ("outcome-unknown", Vec::new()),
            Self::Note(Note::Repeats(warning)) => ("repeats", warning.as_str().into()),
            Self::Note(Note::Adopted) => ("adopted", Vec::new()),
            Self::Note(Note::Time(unix_ms)) => ("time", unix_ms.to_le_bytes().into()),
            Self::Note(Note::Reprieved(epoch)) => ("reprieved", epoch.to_le_bytes().into()),
        };
        encode_skippable(attempt, tag, data)
    }

    /// The entry's attempt, and the entry unless it is a note that this replica does not know.
    pub fn decode(entry: &[u8]) -> Result<(Attempt, Option<Self>), Unreadable> {
        let (attempt, body) = unseal(entry)?;
        let text = |data| String::from_utf8(data).map_err(|_| Unreadable::Damaged);
        let entry = match body {
            Body::Event(event) => Some(Self::Event(event)),
            Body::Skippable { tag, data } => match tag.as_str() {
                "memo" => Some(Self::Note(Note::Memo(text(data)?))),
                "memo-settled" => Some(Self::Note(Note::MemoSettled(text(data)?))),
                "lease-given-up" => Some(Self::Note(Note::LeaseGivenUp)),
                "epoch" => Some(Self::Note(Note::Epoch(Epoch::from_le_bytes(array(data)?)))),
                "outcome-unknown" => Some(Self::Note(Note::OutcomeUnknown)),
                "repeats" => Some(Self::Note(Note::Repeats(text(data)?))),
                "adopted" => Some(Self::Note(Note::Adopted)),
                "time" => Some(Self::Note(Note::Time(u64::from_le_bytes(array(data)?)))),
                "reprieved" => Some(Self::Note(Note::Reprieved(Epoch::from_le_bytes(array(data)?)))),
                _ => None,
            },
        };
        Ok((attempt, entry))
    }
}

fn array<const N: usize>(data: Vec<u8>) -> Result<[u8; N], Unreadable> {
    data.try_into().map_err(|_| Unreadable::Damaged)
}

impl From<CallEvent> for Entry {
    fn from(event: CallEvent) -> Self {
        Self::Event(event)
    }
}

impl From<Note> for Entry {
    fn from(note: Note) -> Self {
        Self::Note(note)
    }
}

#[derive(Debug, Encode, Decode)]
pub enum CallEvent {
    /// Opens the log and its first round.
    Created(Header),
    /// Opens the next round. A round that is not `resumable` records no step until it closes, so it
    /// can never be taken over.
    Claimed {
        answers: Vec<(String, Answered)>,
        resumable: bool,
        lease_ms: u64,
    },
    Heartbeat,
    /// This entry's attempt is now the round's writer.
    TakenOver {
        lease_ms: u64,
    },
    /// With no `StepFinished` after it, the step was dropped or interrupted.
    StepStarted {
        name: String,
    },
    /// Of a step or a memo.
    StepFinished {
        name: String,
        result: Result<String, StoredError>,
    },
    /// The answer no longer counts: its question has `changed`, or else it was invalid.
    Reopened {
        name: String,
        changed: bool,
    },
    /// A step has started since this outcome was handed over, so it is final.
    Settled {
        name: String,
        outcome: Settlement,
    },
    /// Closes the round with questions. No handle leads to the first round's reply, so there
    /// `requests` is empty.
    Suspended {
        open: Vec<Open>,
        requests: String,
    },
    /// Closes the round and the call.
    Finished(Kept),
    /// Stands for the claim or takeover of a round that is in doubt. No code runs in that round: the
    /// same append closes it, with the engine's own question or with the call's end.
    Doubted {
        /// Sets what follows apart from whatever followed here before, and was lost.
        branch: Attempt,
        answers: Vec<(String, Answered)>,
    },
    /// Closes the round with no question, and the call is a task from here on.
    BecameTask(TaskHeader),
    /// One answer to a waiting task, which its next claim takes up. Any attempt may write it.
    Answered {
        name: String,
        answer: Answered,
    },
    /// No claim, takeover or doubt follows this. Any attempt may write it, and a running round goes on.
    Cancelled,
    /// Closes a task, whether it is waiting or running. Any attempt may write it.
    Ended {
        kept: Kept,
        knows_outcome: bool,
        /// Whether a cancellation kept it from succeeding.
        is_cancelled: bool,
    },
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct TaskHeader {
    /// As JSON, since a poll brings none.
    pub arguments: String,
    /// How long the log is kept after each round.
    pub ttl_ms: u64,
    /// Which of its principal's slots it holds, if it counts against a limit.
    pub slot: Option<u64>,
    pub created_unix_ms: u64,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Header {
    pub id: [u8; 16],
    /// The secret behind the ids of URL questions.
    pub seed: [u8; 16],
    pub created_unix_ms: u64,
    pub server: String,
    pub principal: Option<Owner>,
    pub method: Method,
    /// For a resource template, the template.
    pub name: String,
    pub revision: Option<String>,
    /// Of the arguments and the URI, keyed by the handle's secret.
    pub arguments: Digest,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Owner {
    pub user: String,
    pub client: Option<String>,
    pub tenant: Option<String>,
}

impl Owner {
    pub fn of(principal: Option<&Principal>) -> Option<Self> {
        principal.map(|p| Self { user: p.user.clone(), client: p.client.clone(), tenant: p.tenant.clone() })
    }

    pub fn to_principal(&self) -> Principal {
        let Self { user, client, tenant } = self.clone();
        Principal::of(user, client, tenant)
    }

    pub fn is(owner: Option<&Self>, principal: Option<&Principal>) -> bool {
        owner.map(|o| (&o.user, &o.client, &o.tenant)) == principal.map(|p| (&p.user, &p.client, &p.tenant))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Method {
    CallTool,
    GetPrompt,
    ReadResource,
}

/// A question that a round left open.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Open {
    pub name: String,
    pub kind: OpenKind,
    /// Whether a refusal ends the call.
    pub required: bool,
    /// What an accept is an accept of.
    pub fingerprint: Digest,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum OpenKind {
    Form,
    Confirmation,
    /// Once `consented` to, it is not sent again, and only its completion is awaited.
    Url {
        id: String,
        consented: bool,
    },
    /// Sampling or roots, whose result has no `action`.
    Request,
    /// The engine's own confirmation. It shows the arguments, so it is made afresh for each request
    /// and its `requests` are not stored.
    Doubt,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Answered {
    Accepted(String),
    /// The client accepted a URL question that is not complete yet.
    Consented,
    Malformed,
    Declined,
    /// "No" in a confirmation.
    ChoseNo,
    Cancelled,
    TimedOut,
    ClientError(String),
}

impl Answered {
    /// To a confirmation of the engine's own.
    pub fn is_yes(&self) -> bool {
        matches!(self, Self::Accepted(content) if chose_yes(content))
    }

    pub fn is_refusal(&self) -> bool {
        !matches!(self, Self::Accepted(_) | Self::Consented | Self::Malformed)
    }
}

#[derive(Clone, Debug, Encode, Decode)]
pub enum Settlement {
    Accepted(String),
    Unsupported,
    Invalid(String),
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct StoredError {
    pub code: i32,
    pub message: String,
}

#[derive(Clone, Debug, Encode, Decode)]
pub enum Kept {
    /// A JSON-RPC `result`.
    Result(String),
    /// A JSON-RPC `error`.
    Error(String),
    /// The result was too large, or not to be kept.
    Marker { failed: bool },
}
