//! A call as operators see it.

use std::{str::FromStr, time::SystemTime};

use serde_json::Value;

use super::{CallOutcome, CallState, Happening, OperatorError, Review, named};
use crate::{
    driver::Driver,
    log::format::{Owner, Stage},
    principal::Principal,
    quote::quote_briefly,
};

/// Finds the one that is named, as people type it.
fn one_of<T: Copy + std::fmt::Display>(text: &str, all: &[T]) -> Result<T, OperatorError> {
    let names: Vec<_> = all.iter().map(T::to_string).collect();
    names.iter().position(|name| name.eq_ignore_ascii_case(text.trim())).map(|at| all[at]).ok_or_else(|| {
        let (last, others) = names.split_last().expect("there are several");
        OperatorError::Invalid(format!("{} is not one of {} and {last}", quote_briefly(text), others.join(", ")))
    })
}

impl FromStr for CallState {
    type Err = OperatorError;

    fn from_str(text: &str) -> Result<Self, OperatorError> {
        one_of(text, &[Self::Waiting, Self::Running, Self::Interrupted, Self::Done])
    }
}

impl FromStr for CallOutcome {
    type Err = OperatorError;

    fn from_str(text: &str) -> Result<Self, OperatorError> {
        use CallOutcome::*;
        one_of(text, &[Succeeded, Failed, Refused, Cancelled, Revoked, Abandoned, Joined, Settled, Unknown])
    }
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
    Abandoned: "abandoned",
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
    pub(super) outcome: Option<CallOutcome>,
    pub(super) tool: Option<String>,
    pub(super) user: Option<String>,
}

impl CallFilter {
    /// Lists only the calls in this state.
    pub fn state(self, state: CallState) -> Self {
        Self { state: Some(state), ..self }
    }

    /// Lists only the calls with this outcome. `Unknown` gives all that await an operator, interrupted ones included.
    pub fn outcome(self, outcome: CallOutcome) -> Self {
        Self { outcome: Some(outcome), ..self }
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
    arguments: Value,
    state: CallState,
    outcome: Option<CallOutcome>,
    created_at: SystemTime,
    is_task: bool,
    is_in_doubt: bool,
    is_revoked: bool,
}

impl Call {
    pub(super) fn of(driver: &Driver) -> Self {
        let (call, summary) = (&driver.call, driver.summary());
        let stage =
            if driver.runs_here() { summary.state.stage } else { summary.stage_at(driver.now_ms(), call.read_in) };
        let (state, outcome) = match stage {
            Stage::Waiting => (CallState::Waiting, summary.awaits_an_operator().then_some(CallOutcome::Unknown)),
            Stage::Running => (CallState::Running, None),
            Stage::Interrupted => (CallState::Interrupted, Some(CallOutcome::Unknown)),
            Stage::Done(outcome) => (CallState::Done, Some(outcome)),
        };
        Self {
            id: call.address.to_string(),
            tool: summary.name.clone(),
            caller: summary.owner.as_ref().map(Owner::to_principal),
            arguments: serde_json::from_str(&summary.arguments).unwrap_or_default(),
            state,
            outcome,
            created_at: SystemTime::UNIX_EPOCH + std::time::Duration::from_micros(summary.created_us),
            is_task: summary.task().is_some(),
            is_in_doubt: call.is_in_doubt() || summary.task().is_some_and(|task| task.is_at_doubt),
            is_revoked: summary.state.is_revoked,
        }
    }

    /// The call's id, as traces, events, audit records and errors give it.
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

    /// Its arguments, with secrets masked. Beyond about 1,500 bytes, the long ones are texts that have been cut. They
    /// are `null` for a call that was stored in format 1, unless it is a task.
    pub fn arguments(&self) -> &Value {
        &self.arguments
    }

    /// How it stands.
    pub fn state(&self) -> CallState {
        self.state
    }

    /// How it ended, if it is done. It is `Unknown` for every call that awaits an operator, done or not.
    pub fn outcome(&self) -> Option<CallOutcome> {
        self.outcome
    }

    /// When the call was first stored, by the store's clock.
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
    pub(super) can_be_undone: bool,
}

impl CallDetails {
    /// What a list shows of it.
    pub fn call(&self) -> &Call {
        &self.call
    }

    /// The call's [arguments](Call::arguments). A task's are whole for as long as its result is kept.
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

    /// The recorded steps, oldest first. Unless the tool is resumable or has undos, a round records its steps only when
    /// it ends.
    pub fn steps(&self) -> &[StepSummary] {
        &self.steps
    }

    /// Every review that the call has had, oldest first, for as long as its result is kept. Its history has them after
    /// that.
    pub fn reviews(&self) -> &[Review] {
        &self.reviews
    }

    /// Whether it awaits an operator, and has steps that [undos](super::Operator::settle_and_undo) could take back.
    pub fn can_be_undone(&self) -> bool {
        self.can_be_undone
    }

    /// What has happened to the call, oldest first.
    pub fn history(&self) -> &[Happening] {
        &self.history
    }
}

/// A question, a sleep or an event that a call is waiting at.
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

    /// The question's text. A long one of a call's first round is cut, unless the server has an audit sink.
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
    /// Only time, in a [sleep](crate::Context::sleep).
    Sleep,
    /// The value of an [event](crate::Context::event).
    Event,
}

named!(QuestionKind {
    Confirmation: "confirmation",
    Form: "form",
    Url: "url",
    Review: "review",
    Doubt: "doubt",
    Request: "request",
    Sleep: "sleep",
    Event: "event",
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
    /// It may or may not have taken effect: it has no recorded result, or has said that it cannot tell.
    Started,
    /// It gave a value.
    Succeeded,
    /// It gave an error.
    Failed,
    /// It gave a value, and has been [undone](crate::Tool::undo).
    Undone,
}

named!(StepState { Started: "started", Succeeded: "succeeded", Failed: "failed", Undone: "undone" });
