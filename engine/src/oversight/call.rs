//! A call as operators see it.

use std::{str::FromStr, time::SystemTime};

use serde_json::Value;

use super::{Happening, OperatorError, Review, named, stored::Stored};
use crate::{log::state::Closed, principal::Principal, quote::quote, reply::Final, timing::system_time};

/// How a [`Call`] stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CallState {
    /// For an answer, for reviewers, or for a poll to start its next round.
    Waiting,
    /// A replica is running one of its rounds.
    Running,
    /// Its round has been silent for a lease. It may or may not have taken effect.
    Interrupted,
    /// It has ended, and its reply is still kept.
    Done,
}

named!(CallState { Waiting: "waiting", Running: "running", Interrupted: "interrupted", Done: "done" });

impl FromStr for CallState {
    type Err = OperatorError;

    fn from_str(text: &str) -> Result<Self, OperatorError> {
        let mut all = [Self::Waiting, Self::Running, Self::Interrupted, Self::Done].into_iter();
        all.find(|state| state.as_str().eq_ignore_ascii_case(text.trim())).ok_or_else(|| {
            OperatorError::Invalid(format!("{} is not one of waiting, running, interrupted and done", quote(text)))
        })
    }
}

/// How a [`Call`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CallOutcome {
    /// With a result that is no error.
    Succeeded,
    /// With an error, or a guard's denial.
    Failed,
    /// A question was refused or timed out, or a review was rejected or expired.
    Refused,
    /// Its client cancelled its task.
    Cancelled,
    /// An operator revoked it.
    Revoked,
    /// It was interrupted, and an operator has said what happened.
    Settled,
    /// It was a repeat of a task, and joined that.
    Joined,
    /// It may or may not have taken effect.
    Unknown,
}

named!(CallOutcome {
    Succeeded: "succeeded",
    Failed: "failed",
    Refused: "refused",
    Cancelled: "cancelled",
    Revoked: "revoked",
    Settled: "settled",
    Joined: "joined",
    Unknown: "unknown",
});

/// Which calls to [list](super::Operator::calls). The default is all.
///
/// ```
/// use mrtr::oversight::{CallFilter, CallState};
///
/// let filter = CallFilter::default().state(CallState::Interrupted).tool("refund");
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CallFilter {
    pub(super) state: Option<CallState>,
    pub(super) tool: Option<String>,
    pub(super) user: Option<String>,
}

impl CallFilter {
    /// Only those in this state.
    pub fn state(self, state: CallState) -> Self {
        Self { state: Some(state), ..self }
    }

    /// Only those of this tool.
    pub fn tool(self, name: impl Into<String>) -> Self {
        Self { tool: Some(name.into()), ..self }
    }

    /// Only this user's.
    pub fn user(self, user: impl Into<String>) -> Self {
        Self { user: Some(user.into()), ..self }
    }
}

/// A stored call, as it stood when it was read. It holds no handle and no task's id.
#[derive(Clone, Debug)]
pub struct Call {
    id: String,
    tool: String,
    caller: Option<Principal>,
    state: CallState,
    outcome: Option<CallOutcome>,
    created_at: SystemTime,
    is_task: bool,
    is_in_doubt: bool,
    is_revoked: bool,
}

fn outcome_of(Stored { log, memory, .. }: &Stored) -> Option<CallOutcome> {
    let (kept, knows_outcome, is_cancelled) = match log.last_reply() {
        Closed::Finished { kept, knows_outcome, is_cancelled } => (kept, *knows_outcome, *is_cancelled),
        Closed::Joined { .. } => return Some(CallOutcome::Joined),
        _ => return None,
    };
    Some(match () {
        () if log.is_settled => CallOutcome::Settled,
        () if Final::is_kept_success(kept) => CallOutcome::Succeeded,
        () if !knows_outcome => CallOutcome::Unknown,
        () if log.revocation.is_some() => CallOutcome::Revoked,
        () if is_cancelled => CallOutcome::Cancelled,
        () if memory.refusal().is_some() => CallOutcome::Refused,
        () => CallOutcome::Failed,
    })
}

impl Call {
    pub(super) fn of(stored: &Stored, state: CallState) -> Self {
        let log = &stored.log;
        Self {
            id: stored.address.to_string(),
            tool: log.header.name.clone(),
            caller: stored.caller.clone(),
            state,
            outcome: outcome_of(stored),
            created_at: system_time(log.header.created_unix_ms),
            is_task: log.task.is_some(),
            is_in_doubt: log.is_in_doubt(),
            is_revoked: log.revocation.is_some(),
        }
    }

    /// Its id in traces, events, audit records and errors. A call that 0.1.0 began, or that was stored only at a
    /// second try, has another there, which its [history](CallDetails::history) gives.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The name of its tool, prompt or resource.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// Whose it is, without scopes or groups.
    pub fn caller(&self) -> Option<&Principal> {
        self.caller.as_ref()
    }

    /// How it stands.
    pub fn state(&self) -> CallState {
        self.state
    }

    /// How it ended, if it is done.
    pub fn outcome(&self) -> Option<CallOutcome> {
        self.outcome
    }

    /// When it was first stored, by that replica's clock.
    pub fn created_at(&self) -> SystemTime {
        self.created_at
    }

    /// Whether it has become a task.
    pub fn is_task(&self) -> bool {
        self.is_task
    }

    /// Whether the store may have lost part of it, so that more may have run than it shows.
    pub fn is_in_doubt(&self) -> bool {
        self.is_in_doubt
    }

    /// Whether an operator has revoked it. If it was running, it may have succeeded all the same.
    pub fn is_revoked(&self) -> bool {
        self.is_revoked
    }
}

/// One call in full. It has no answer's content, no step's value and no result.
#[derive(Clone, Debug)]
pub struct CallDetails {
    pub(super) call: Call,
    pub(super) arguments: Option<Value>,
    pub(super) progress: Option<String>,
    pub(super) questions: Vec<OpenQuestion>,
    pub(super) steps: Vec<StepSummary>,
    pub(super) reviews: Vec<Review>,
    pub(super) history: Vec<Happening>,
}

impl CallDetails {
    /// What a list shows of it.
    pub fn call(&self) -> &Call {
        &self.call
    }

    /// Only a task stores them.
    pub fn arguments(&self) -> Option<&Value> {
        self.arguments.as_ref()
    }

    /// What a running task last reported.
    pub fn progress(&self) -> Option<&str> {
        self.progress.as_deref()
    }

    /// What it is waiting for.
    pub fn questions(&self) -> &[OpenQuestion] {
        &self.questions
    }

    /// Those that are recorded, oldest first. Unless the tool is resumable, a round records its steps only when it
    /// ends with a question.
    pub fn steps(&self) -> &[StepSummary] {
        &self.steps
    }

    /// All that it has had, oldest first.
    pub fn reviews(&self) -> &[Review] {
        &self.reviews
    }

    /// Oldest first.
    pub fn history(&self) -> &[Happening] {
        &self.history
    }
}

/// A question that a call is waiting at.
#[derive(Clone, Debug)]
pub struct OpenQuestion {
    pub(super) name: String,
    pub(super) kind: &'static str,
    pub(super) message: Option<String>,
}

impl OpenQuestion {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// `confirmation`, `form`, `url`, `review`, `doubt`, or `request` for sampling and roots.
    pub fn kind(&self) -> &str {
        self.kind
    }

    /// Its text. That of a call's first round is stored only by a server with an audit sink.
    pub fn message(&self) -> Option<&str> {
        self.message.as_deref()
    }
}

/// A step of a call.
#[derive(Clone, Debug)]
pub struct StepSummary {
    pub(super) name: String,
    pub(super) state: StepState,
}

impl StepSummary {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How it stands.
    pub fn state(&self) -> StepState {
        self.state
    }
}

/// How a step stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StepState {
    /// No result is recorded, so it may or may not have taken effect.
    Started,
    /// It gave a value.
    Succeeded,
    /// It gave an error.
    Failed,
}

named!(StepState { Started: "started", Succeeded: "succeeded", Failed: "failed" });
