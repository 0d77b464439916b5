//! All that an operator is shown of one call.

use serde_json::Value;

use super::{Call, Happening, Review, named};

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

    /// Every review that the call has had, oldest first. Once its result is no longer kept, only the last four.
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
