//! A call as operators see it.

use std::{str::FromStr, time::SystemTime};

use serde_json::Value;

use super::{CallState, Happening, OperatorError, Review, named, stored::Stored};
use crate::{log::state::Closed, principal::Principal, quote::quote_briefly, reply::Final, timing::system_time};

impl FromStr for CallState {
    type Err = OperatorError;

    fn from_str(text: &str) -> Result<Self, OperatorError> {
        let mut all = [Self::Waiting, Self::Running, Self::Interrupted, Self::Done].into_iter();
        all.find(|state| state.as_str().eq_ignore_ascii_case(text.trim())).ok_or_else(|| {
            OperatorError::Invalid(format!(
                "{} is not one of waiting, running, interrupted and done",
                quote_briefly(text)
            ))
        })
    }
}

/// How a [`Call`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CallOutcome {
    /// It ended with a result that is not an error.
    Succeeded,
    /// It ended with an error, or a guard denied it.
    Failed,
    /// A question was refused or timed out, or a review was rejected or expired.
    Refused,
    /// Its client cancelled its task.
    Cancelled,
    /// An operator revoked it.
    Revoked,
    /// It was interrupted, and an operator has said what happened.
    Settled,
    /// It repeated the call of an existing task, and joined that task.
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
    /// Lists only the calls in this state.
    pub fn state(self, state: CallState) -> Self {
        Self { state: Some(state), ..self }
    }

    /// Lists only the calls of this tool.
    pub fn tool(self, name: impl Into<String>) -> Self {
        Self { tool: Some(name.into()), ..self }
    }

    /// Lists only this user's calls.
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

    /// The call's id, as traces, events, audit records and errors give it. A call that version 0.1.0 began, or that was
    /// stored only at a second try, has a different id in those places. Its [history](CallDetails::history) gives that
    /// one.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The name of its tool, prompt or resource.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// The principal who made the call, without scopes or groups.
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

    /// When the call was first stored, by the clock of the replica that stored it.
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

    /// The call's arguments, if it is a task. Other calls do not store them.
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

    /// The recorded steps, oldest first. Unless the tool is resumable, a round records its steps only when it ends with
    /// a question.
    pub fn steps(&self) -> &[StepSummary] {
        &self.steps
    }

    /// Every review that the call has had, oldest first.
    pub fn reviews(&self) -> &[Review] {
        &self.reviews
    }

    /// What has happened to the call, oldest first.
    pub fn history(&self) -> &[Happening] {
        &self.history
    }
}

/// A question that a call is waiting at.
#[derive(Clone, Debug)]
pub struct OpenQuestion {
    pub(super) name: String,
    pub(super) kind: QuestionKind,
    pub(super) message: Option<String>,
}

impl OpenQuestion {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it asks for.
    pub fn kind(&self) -> QuestionKind {
        self.kind
    }

    /// The question's text. For a call's first round, only a server with an audit sink stores it.
    pub fn message(&self) -> Option<&str> {
        self.message.as_deref()
    }
}

/// What an [`OpenQuestion`] asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum QuestionKind {
    /// A yes or a no from the caller.
    Confirmation,
    /// The fields of a form.
    Form,
    /// A visit to a web page.
    Url,
    /// The votes of reviewers.
    Review,
    /// Whether to go on with a call that the store may have forgotten part of.
    Doubt,
    /// Something of the client itself: sampling, or its roots.
    Request,
}

named!(QuestionKind {
    Confirmation: "confirmation",
    Form: "form",
    Url: "url",
    Review: "review",
    Doubt: "doubt",
    Request: "request",
});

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
