//! The events of a call's log.

use std::sync::Arc;

use bincode::{Decode, Encode};

use super::{Attempt, EventId, Format1Terms, Format1Vote, ReviewTerms, Vote, Wait};
use crate::{ask::chose_yes, json::Digest, principal::Principal};

/// The number of a store's epoch, which changes whenever the store may have lost writes.
pub type Epoch = u128;

#[derive(Clone, Debug, Encode, Decode)]
pub enum CallEvent {
    /// Opens the log and its first round.
    Created(Header),
    /// Opens the next round. A round that is not `resumable` records no step until it closes, so it can never be taken
    /// over. The lease is only a record: the card has the one that counts.
    Claimed { answers: Vec<(String, Answered)>, resumable: bool, lease_ms: u64 },
    /// The writer of a round that was found interrupted is alive after all.
    Heartbeat,
    /// This entry's attempt is now the round's writer.
    TakenOver { lease_ms: u64 },
    /// With no `StepFinished` after it, the step was dropped or interrupted.
    StepStarted { name: String },
    /// Of a step or a memo.
    StepFinished { name: String, result: Result<String, StoredError> },
    /// The answer no longer counts: its question has `changed`, or else it was invalid.
    Reopened { name: String, changed: bool },
    /// A step has started since this outcome was handed over, so it is final.
    MadeFinal { name: String, outcome: FinalOutcome },
    /// Closes the round with questions. In the write that creates the log `requests` is empty, since no handle leads to
    /// that round's reply.
    Suspended { open: Vec<Open>, requests: String },
    /// Only in format 1, whose upgrade turns it into `Ended`.
    Format1Finished(Kept),
    /// Stands for the claim or takeover of a round that is in doubt. No code runs in that round: the
    /// same append closes it, with the engine's own question or with the call's end.
    Doubted {
        /// Sets what follows apart from whatever followed here before, and was lost.
        branch: Attempt,
        answers: Vec<(String, Answered)>,
    },
    /// Closes the round with no question, and the call is a task from here on.
    BecameTask(TaskHeader),
    /// One answer to a waiting task, which its next claim takes up, or the answer to a question that was asked in
    /// place. Any attempt may write it.
    Answered { name: String, answer: Answered },
    /// No claim, takeover or doubt follows this. Any attempt may write it, and a running round goes on.
    Cancelled,
    /// Only in format 1, whose upgrade turns it into `Ended`.
    Format1Ended { kept: Kept, knows_outcome: bool, is_cancelled: bool },
    /// Closes the round with reviews and no other question, and the call is a task from here on.
    BecameTaskAtReviews(TaskHeader, Vec<Open>),
    /// Only in format 1, whose upgrade turns it into `Voted`.
    Format1Voted { review: u64, vote: Format1Vote },
    /// The review, or its unused approval, was found past its deadline. Any attempt may write it.
    Expired { review: u64 },
    /// Closes the round and the call, which has reached a review and is a repeat of a task.
    Joined {
        /// That task's secret, which only a holder of this call's handle can unseal.
        sealed_secret: [u8; 16],
    },
    /// Closes the call, whether it is waiting or running. Any attempt may write it.
    Ended(End),
    /// The running round's lease is over. Any attempt may write it, and the round's writer may still come back.
    Interrupted {
        /// Whether it is certain that nobody will take the round over.
        is_final: bool,
    },
    /// The result of a round whose call was ended by someone else. Operators get it, and the client does not.
    EndedLate(CallOutcome),
    /// Seals a log of format 1, in this epoch, before it moves. The replicas that wrote it refuse this event.
    Format1Sealed(Option<Epoch>),
    /// Stands for the `StepFinished` of a step or memo that has neither given a value nor plainly failed.
    StepFaulted { name: String, fault: StepFault, error: StoredError },
    /// Any attempt may write it, while the review is open.
    Voted { review: u64, vote: Vote },
    /// Comes just before the event that closes a round. It has the round's sleeps and events, or its questions'
    /// deadlines.
    Waits(Vec<Wait>),
    /// The time of a sleep or an event is over. Any attempt may write it.
    WaitOver { name: String },
    /// An event's value, as JSON. Any attempt may write it, before or while the call waits for it.
    Delivered { event: EventId, value: String },
    /// Only after `Ended`. Any attempt may write it.
    Undo(UndoEvent),
    /// Closes the round with one question, and its writer goes on in the next. With none, it withdraws the last.
    AskedInPlace { open: Vec<Open>, requests: String },
}

/// Each is about the undo of the step that finished last, among those that are still to be undone.
#[derive(Clone, Debug, Encode, Decode)]
pub enum UndoEvent {
    /// The operator who has settled the call wants its steps undone.
    Asked,
    /// This entry's attempt makes a try.
    Started,
    Finished {
        step: String,
        error: Option<String>,
    },
    /// The rest is left to the operators.
    GivenUp,
}

/// How a call has ended.
#[derive(Clone, Debug, Encode, Decode)]
pub struct End {
    pub kept: Kept,
    pub outcome: CallOutcome,
    /// Whether a task's client is told that it was cancelled. Its outcome can be unknown all the same.
    pub is_cancelled: bool,
    /// Whether the handler returned `Ok`, even if that held a tool error. Nothing is undone after that.
    pub is_returned: bool,
    pub account: Account,
}

/// What operators and the audit are told of an ending beside its outcome. Secrets are masked, and long texts are cut.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Account {
    /// The reason, if a guard or a block denied the call.
    pub denial: Option<String>,
    /// The text of any other failure.
    pub error: Option<String>,
    /// The BLAKE3 hash of the reply's JSON, if the call is audited and its reply is no secret.
    pub digest: Option<[u8; 32]>,
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[non_exhaustive]
pub enum CallOutcome {
    /// It ended with a result that is not an error.
    Succeeded,
    /// It ended with an error.
    Failed,
    /// A question was refused or timed out, or a review was rejected or expired.
    Refused,
    /// Its client cancelled its task.
    Cancelled,
    /// An operator revoked it.
    Revoked,
    /// Its outcome was unknown, and an operator has said what happened.
    Settled,
    /// It repeated the call of an existing task, and joined that task.
    Joined,
    /// It may or may not have taken effect.
    Unknown,
    /// It was waiting for its client, which left or did not come back in time.
    Abandoned,
    /// A guard denied it, or an operator had blocked its user or its tool.
    Denied,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct TaskHeader {
    /// As JSON, since a poll brings none.
    pub arguments: String,
    /// How long the log is kept after each round.
    pub ttl_ms: u64,
    /// Only format 1 has one, and nothing reads it.
    pub slot: Option<u64>,
    pub created_unix_ms: u64,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Header {
    /// What the keys of its steps are derived from. It is the call's address, except in some calls of format 1.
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

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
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

impl Open {
    pub fn review(&self) -> Option<&Arc<ReviewTerms>> {
        if let OpenKind::Review(terms) = &self.kind { Some(terms) } else { None }
    }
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
    /// Sampling, roots or a question from JSON, whose whole result is kept.
    Request,
    /// The engine's own confirmation. It shows the arguments, so it is made afresh for each request
    /// and its `requests` are not stored.
    Doubt,
    /// Only in format 1, whose upgrade turns it into `Review`.
    Format1Review(Box<Format1Terms>),
    /// Only a task has one, and then no question of another kind.
    Review(Arc<ReviewTerms>),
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
    /// A URL question's page refused it, for this reason.
    PageRefused(String),
    /// These three are never stored. The fold makes them of a review's votes and expiry.
    Approved {
        review: u64,
        approvers: Vec<String>,
        /// The review's offer not to ask again, if all of them took it.
        taken_offer: Option<(String, u64)>,
    },
    Rejected {
        by: String,
        reason: String,
    },
    Expired {
        was_approved: bool,
    },
}

impl Answered {
    /// To a confirmation of the engine's own.
    pub fn is_yes(&self) -> bool {
        matches!(self, Self::Accepted(content) if chose_yes(content))
    }

    pub fn is_refusal(&self) -> bool {
        !matches!(self, Self::Accepted(_) | Self::Approved { .. } | Self::Consented | Self::Malformed)
    }

    pub fn is_of_reviewers(&self) -> bool {
        matches!(self, Self::Approved { .. } | Self::Rejected { .. } | Self::Expired { .. })
    }
}

#[derive(Clone, Debug, Encode, Decode)]
pub enum FinalOutcome {
    Accepted(String),
    Unsupported,
    Invalid(String),
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct StoredError {
    pub code: i32,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub enum StepFault {
    Retryable,
    OutcomeUnknown,
    /// It succeeded, and its value could not be recorded.
    ValueLost,
}

impl StepFault {
    /// `None` if the step cannot tell.
    pub fn has_succeeded(self) -> Option<bool> {
        (self != Self::OutcomeUnknown).then_some(self == Self::ValueLost)
    }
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
