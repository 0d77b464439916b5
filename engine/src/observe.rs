//! Typed events for audit logs and metrics.

use crate::{item::Item, principal::Principal};

/// Something that happened to a call. It never holds a handle, an argument or an answer's content.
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

    /// Who sent the request.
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
    /// A task's cancellation was recorded. The task may yet succeed.
    Cancelled,
    /// The call ended on this replica.
    #[non_exhaustive]
    Finished {
        /// Whether it ended with an error.
        failed: bool,
    },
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
