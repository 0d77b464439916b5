//! Endings: the ways in which a call or a request ends without its handler's result. An ending is a cause and a record
//! of what had run. Only this module turns it into text for a client.

mod causes;
mod steps;
mod words;

pub use self::{
    steps::{list, undo_report},
    words::Addressee,
};
use crate::{
    error::Failure,
    json::shortened,
    log::format::{Answered, Intervention, Unreadable},
    protocol::Capability,
};

pub struct Ending {
    pub cause: Cause,
    pub ran: Ran,
}

/// What of a call had run. Code outside steps is not counted, since it runs in every round.
#[derive(Clone, Debug, PartialEq)]
pub enum Ran {
    Nothing,
    /// At least one step had started. The names are in the order in which they were recorded.
    Steps {
        finished: Vec<String>,
        unfinished: Vec<String>,
    },
    Everything {
        failed: bool,
    },
    /// The inner value is what is recorded, and the store may have lost the record of more.
    AtLeast(Box<Ran>),
    Unknown,
}

impl Ran {
    pub fn is_known(&self) -> bool {
        match self {
            Self::Nothing | Self::Everything { .. } => true,
            Self::Steps { unfinished, .. } => unfinished.is_empty(),
            Self::AtLeast(_) | Self::Unknown => false,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Cause {
    // The call's own code, or its answers, ended it.
    /// A resolver's error, which is shown as it was written.
    ResolverFailed(Failure),
    /// A guard denied or failed, or the server no longer offers the item.
    Denied(Failure),
    /// The handler cannot tell whether its effect has happened.
    OutcomeUnknown(Failure),
    Refused {
        question: String,
        answer: Answered,
    },
    NoValidAnswer {
        question: String,
        reason: String,
    },
    ChangedTooOften {
        question: String,
        most: u32,
        /// In words, what has changed.
        change: String,
    },
    /// The client lacks the capability or, if it is `declared`, its version cannot show the form.
    Unsupported {
        question: String,
        capability: Capability,
        declared: bool,
    },
    /// A legacy call's question was withdrawn.
    Interrupted(Interruption),
    /// The item of a legacy call got another revision while its question was open.
    ItemChanged,
    /// The call has a question, and no place to wait for its answer.
    NoRoomToAsk(NoRoom),
    /// The call was in doubt, and either a question was refused or the doubt was not answered with a yes.
    DoubtNotApproved,
    DoubtUnaskable,
    /// The call was waiting for its client, which left or did not come back in time.
    Abandoned,
    /// The store no longer has a legacy call's log.
    LogLost,
    TaskCancelled {
        /// Whether its handler may have been called.
        has_started: bool,
    },
    Revoked {
        reason: String,
        /// Whether its handler was running.
        was_running: bool,
    },
    /// An operator's account of a call whose outcome was unknown.
    Settled(String),
    /// An audit sink would not take the record of this question's answer, or else of the call.
    AuditFailed(Option<String>),
    /// A task's handler failed after it was told of its replica's shutdown.
    TaskShutDown,
    /// The store failed, and may have stored an unattended task all the same. Holds what a client may know of the
    /// error.
    TaskMayStart(String),
    /// Its caller has reached a limit while the round ran.
    NoRoomForTask(NoRoom),
    ArgumentsOverLimit {
        bytes: usize,
        limit: usize,
    },

    // The call's code has a mistake, or has met a limit.
    Unaskable {
        question: String,
        why: String,
    },
    CannotWait {
        name: String,
        why: String,
    },
    AskedInsideWork {
        question: String,
    },
    /// The question is required now, but an earlier round made final an outcome that is not an answer.
    FinalUnanswered {
        question: String,
    },
    AnswerNoLongerFits {
        question: String,
        why: String,
    },
    NameUsedTwice(String),
    /// The named step, memo or question was reached after its round had ended. Only a spawned task can get this.
    RoundIsOver(String),
    /// A question is open, and these steps can never finish.
    StepsNotPolled {
        steps: Vec<String>,
        question: String,
    },
    StepOverLimit {
        step: String,
        excess: String,
    },
    /// A step or memo has succeeded, and its value cannot be given to the handler.
    ValueLost {
        name: String,
        why: String,
    },
    TooManyRounds(u32),

    // The request ran no code, and the call is as it was.
    NoRoom(NoRoom),
    AnswerOverLimit {
        question: String,
        excess: String,
    },
    /// Here and below, the text is what a client may know of the store's error.
    StoreFailed(String),
    ClaimUnconfirmed(String),
    UnreadableLog(Unreadable),

    // The request cannot say how its round went, and a resend may learn that.
    QuestionNotStored(String),
    TaskNotStored(String),
    RoundNotRecorded(String),
    StoreFailedWhileWaiting(String),
    NoRoomToWait(NoRoom),
    CancelledWhileWaiting,
    ReplicaStopped,

    // The round was run for another request.
    RunnerLost,
    TooManyTakeovers(u32),
    ResultNotKept,
    TaskInterrupted,
    TaskResultNotKept,
}

impl Cause {
    /// The reason, if it is a denial. A guard may quote arguments of any size in it.
    pub fn denial(&self) -> Option<String> {
        if let Self::Denied(denial) = self { Some(shortened(&denial.message, 4 << 10)) } else { None }
    }

    pub fn revoked(revocation: &Intervention, was_running: bool) -> Self {
        Self::Revoked { reason: revocation.text.clone(), was_running }
    }
}

/// Why a replica or a caller has no room for more work.
#[derive(Clone, Copy, Debug)]
pub enum NoRoom {
    ShuttingDown,
    RunningRounds(usize),
    Streams(usize),
    OpenTasks(usize),
    OpenCalls(usize),
    LargeCalls(usize),
    ShareOfRounds(usize),
    ShareOfStreams(usize),
    /// A proxy's upstream has yet to say that it has the call's tool.
    Upstream,
}

/// Why a legacy call stops waiting for an answer.
#[derive(Clone, Debug)]
pub enum Interruption {
    Cancelled,
    ShuttingDown,
    TimedOut,
    /// The call has ended or gone on without the answer, as when an operator revokes it.
    Ended,
    /// The store no longer has the session, so no answer can come.
    SessionLost,
    StoreFailed(String),
}
