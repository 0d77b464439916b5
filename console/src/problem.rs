//! Each way in which a request is refused, with its status and its words.

use std::fmt::Display;

use http::{HeaderName, HeaderValue, StatusCode, header::ALLOW};
use mrtr_engine::{
    Principal,
    oversight::{OperatorError, ReviewError},
    quote,
};

use crate::SignIn;

pub struct Problem {
    pub status: StatusCode,
    /// The heading of its page.
    pub title: &'static str,
    pub message: String,
    allow: Option<&'static str>,
}

impl Problem {
    fn new(status: StatusCode, title: &'static str, message: impl Into<String>) -> Self {
        Self { status, title, message: message.into(), allow: None }
    }

    pub fn not_signed_in(SignIn { fault, advice, .. }: &SignIn) -> Self {
        let fault = fault.as_ref().map(|fault| sentence(fault) + " ").unwrap_or_default();
        Self::new(StatusCode::UNAUTHORIZED, "You are not signed in", fault + advice)
    }

    pub fn not_as_shown(visitor: &Principal) -> Self {
        let message = format!(
            "Your session had ended, or the page was opened under another name, so nothing was changed. You are now \
             signed in as {}. If you still mean it, do it again.",
            quote(visitor.user())
        );
        Self::new(StatusCode::CONFLICT, "That did not count", message)
    }

    pub fn other_origin() -> Self {
        let message = "This request came from a page of another origin, so nothing was changed. If it came from the \
                       console behind a proxy, the console needs to be told its public origin.";
        Self::new(StatusCode::FORBIDDEN, "Sent from another site", message)
    }

    pub fn not_an_operator() -> Self {
        Self::new(
            StatusCode::FORBIDDEN,
            "For operators only",
            "Only operators can see and change calls, grants and blocks.",
        )
    }

    pub fn no_such_path() -> Self {
        Self::new(StatusCode::NOT_FOUND, "No such page", "The console has nothing at this address.")
    }

    pub fn wrong_method(allow: &'static str) -> Self {
        let message = format!("This address takes only {allow}, so nothing was changed.");
        Self { allow: Some(allow), ..Self::new(StatusCode::METHOD_NOT_ALLOWED, "Nothing was changed", message) }
    }

    pub fn too_large(most_bytes: usize) -> Self {
        let message = format!("The request's body is over {} KiB, so nothing was changed.", most_bytes >> 10);
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "That is too long", message)
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "That was not accepted", message)
    }

    /// The cause can name hosts and keys, so it goes only to the trace.
    fn unavailable(cause: impl Display) -> Self {
        tracing::warn!(%cause, "the console cannot serve a request");
        let message = "The store is not answering. If you were changing something, it may or may not have been \
                       recorded: look again in a moment.";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "Not available just now", message)
    }

    pub fn header(&self) -> Option<(HeaderName, HeaderValue)> {
        self.allow.map(|methods| (ALLOW, HeaderValue::from_static(methods)))
    }
}

impl From<ReviewError> for Problem {
    fn from(error: ReviewError) -> Self {
        let (status, title) = match &error {
            ReviewError::Unknown => (StatusCode::NOT_FOUND, "No such review"),
            ReviewError::Forbidden => (StatusCode::FORBIDDEN, "Not yours to review"),
            ReviewError::OwnCall => (StatusCode::FORBIDDEN, "This is your own call"),
            ReviewError::AlreadyVoted => (StatusCode::CONFLICT, "You have already voted"),
            ReviewError::Outdated => {
                let message = "Someone else has approved since you looked, so your vote was not cast. If you still \
                               mean it, approve again.";
                return Self::new(StatusCode::CONFLICT, "Yours is now the deciding vote", message);
            }
            ReviewError::Closed(_) => (StatusCode::CONFLICT, "This review is closed"),
            ReviewError::Invalid(_) => return Self::invalid(sentence(&error)),
            _ => return Self::unavailable(error),
        };
        Self::new(status, title, sentence(&error))
    }
}

impl From<OperatorError> for Problem {
    fn from(error: OperatorError) -> Self {
        let (status, title) = match &error {
            OperatorError::Unknown => (StatusCode::NOT_FOUND, "Not found"),
            OperatorError::WrongState(_) => (StatusCode::CONFLICT, "The call has moved on"),
            OperatorError::Invalid(_) => return Self::invalid(sentence(&error)),
            _ => return Self::unavailable(error),
        };
        Self::new(status, title, sentence(&error))
    }
}

/// The engine's errors are clauses, as is usual in Rust.
fn sentence(clause: &impl Display) -> String {
    let mut text = clause.to_string();
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    format!("{}.", text.trim_end_matches('.'))
}
