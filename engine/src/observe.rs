//! Typed events, for logs and metrics.

use crate::{item::Item, principal::Principal};

/// Something that happened to a call. It never holds a handle, an argument or an answer's content; for a
/// record of who approved what, see [`audit`](crate::audit).
///
/// ```
/// # use mrtr::{Action, EventKind, Server};
/// let server = Server::builder("shop", "1.0").observe(|event| {
///     if let EventKind::Answered { question, action: Action::Accepted, .. } = event.kind() {
///         eprintln!("{:?} accepted {question} of {}", event.principal(), event.item().name());
///     }
/// });
/// ```
#[derive(Debug)]
pub struct Event<'a> {
    pub(crate) kind: EventKind<'a>,
    pub(crate) call_id: Option<&'a str>,
    pub(crate) item: &'a Item,
    pub(crate) principal: Option<&'a Principal>,
}

impl<'a> Event<'a> {
    /// What happened.
    pub fn kind(&self) -> EventKind<'a> {
        self.kind
    }

    /// The call's id, the same on every replica. A handle that leads to no call has none.
    pub fn call_id(&self) -> Option<&'a str> {
        self.call_id
    }

    /// The tool, prompt or resource that the request named.
    pub fn item(&self) -> &'a Item {
        self.item
    }

    /// Who sent the request. For a vote or an operator's act, that is the reviewer or the operator.
    pub fn principal(&self) -> Option<&'a Principal> {
        self.principal
    }
}

/// What an [`Event`] reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EventKind<'a> {
    /// A question went to the client.
    #[non_exhaustive]
    Asked {
        /// The question's name.
        question: &'a str,
    },
    /// An answer was recorded. An accepted one can still prove invalid or out of date.
    #[non_exhaustive]
    Answered {
        /// The question's name.
        question: &'a str,
        /// What the client did.
        action: Action,
    },
    /// A new answer or approval counted, and was handed to the code that asked.
    #[non_exhaustive]
    Counted {
        /// The question's name.
        question: &'a str,
    },
    /// An answer or approval was dropped, since its question had changed.
    #[non_exhaustive]
    Stale {
        /// The question's name.
        question: &'a str,
    },
    /// An answer did not fit its question.
    #[non_exhaustive]
    Invalid {
        /// The question's name.
        question: &'a str,
    },
    /// A [remembered](crate::Elicit::offer_to_remember) approval stood in for an answer.
    #[non_exhaustive]
    Remembered {
        /// The question's name.
        question: &'a str,
    },
    /// A guard denied the call, or failed.
    Denied,
    /// A call ended while it waited for its client: its time to live was over, or its legacy request had ended.
    Abandoned,
    /// The audit sink would not take a record.
    AuditFailed,
    /// A request came for a round that was already claimed, and ran nothing.
    Duplicate,
    /// A request was turned away before any claim.
    Refused(Refusal),
    /// A running round was silent for a lease, or its log vanished.
    Interrupted,
    /// This replica took over an interrupted round of a resumable tool.
    TakenOver,
    /// The store may have lost part of the call, so nothing ran. The client was asked whether to go
    /// on, or the call was ended.
    InDoubt,
    /// A new call is the same as an earlier one, whose id this event has, and which may have run
    /// without its client learning the result.
    Repeated,
    /// The call has become a [task](crate::Tool::task).
    BecameTask,
    /// One of a task's rounds has started on this replica.
    TaskRoundStarted,
    /// A task's cancellation was recorded. The task may yet succeed.
    TaskCancelled,
    /// A client was given a task's result.
    TaskResultFetched,
    /// A [review](crate::Elicit::reviewed_by) has reached a stage.
    #[non_exhaustive]
    Review {
        /// The question's name.
        question: &'a str,
        /// The review's id.
        review_id: &'a str,
        /// What has become of it.
        stage: ReviewStage,
    },
    /// An operator revoked the call. If it is running, it may yet succeed.
    Revoked,
    /// An operator settled a call whose outcome was unknown.
    Settled,
    /// A try of a step's [undo](crate::Tool::undo) has ended.
    #[non_exhaustive]
    Undo {
        /// The step's name.
        step: &'a str,
        /// Whether it ended with an error.
        failed: bool,
    },
    /// An undo kept failing, or found no replica with its code, so the call awaits an operator.
    UndoGivenUp,
    /// The call ended on this replica.
    #[non_exhaustive]
    Finished {
        /// Whether it ended with an error.
        failed: bool,
    },
}

/// What has become of a review.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReviewStage {
    /// It is in its reviewers' inboxes.
    Opened,
    /// It has another vote. If that decides it, the next event says how.
    Voted,
    /// It has its quorum.
    Approved,
    /// A reviewer said no.
    Rejected,
    /// It had no quorum in time, or its approval was left unused.
    Expired,
    /// Its approvals are void, and a new review has opened in its place.
    Replaced,
}

/// What a client did with a question.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Action {
    /// It answered, or agreed to open a URL.
    Accepted,
    /// It declined, or chose "No" in a confirmation.
    Declined,
    /// It dismissed the question.
    Cancelled,
    /// A legacy client did not answer in time.
    TimedOut,
    /// It sent an error, or something that is no answer.
    Failed,
}

/// Why a request was refused. The client is never told which mismatch it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Refusal {
    /// The handle, or the task's id, is forged, damaged or expired.
    UnknownHandle,
    /// The handle is from a server with another name.
    OtherServer,
    /// The handle is someone else's.
    OtherPrincipal,
    /// The handle is for another tool, prompt or resource.
    OtherItem,
    /// The handle is for another revision.
    OtherRevision,
    /// The handle is for other arguments.
    OtherArguments,
    /// The call's log is damaged, or in a newer format.
    UnreadableLog,
    /// The store could not be reached.
    StoreFailed,
    /// A limit was reached, or the replica is shutting down.
    Limit,
}
