/// Everything that can come of a question. As a parameter, it takes the place of
/// [`Resolve<T>`](crate::Resolve) where the handler should run whatever the answer.
///
/// ```
/// # use mrtr::{Confirmed, Outcome};
/// async fn publish(approval: Outcome<Confirmed>) -> &'static str {
///     match approval {
///         Outcome::Accepted(_) => "Published",
///         Outcome::Unsupported => "Saved as a draft: this client cannot confirm",
///         _ => "Saved as a draft",
///     }
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "the question may have been refused"]
#[non_exhaustive]
pub enum Outcome<T> {
    /// The answer, the fallback, or a value that the resolver knew without asking.
    Accepted(T),
    /// The client declined, or chose "No" in a confirmation. Some hosts decline unseen.
    Declined,
    /// The client dismissed the question.
    Cancelled,
    /// A reviewer rejected it, or a URL question's page refused it, for this reason. That may be empty.
    Rejected(String),
    /// The [deadline](crate::Elicit::within) of a question or an event has passed, a legacy client did not answer
    /// within the time to live, or a review expired.
    TimedOut,
    /// The client cannot be asked this question.
    Unsupported,
    /// A legacy client answered with a JSON-RPC error, whose message this is.
    ClientError(String),
    /// Answers stayed invalid, for this reason.
    Invalid(String),
}

impl<T> Outcome<T> {
    /// The value, if there is one.
    pub fn accepted(self) -> Option<T> {
        match self {
            Self::Accepted(value) => Some(value),
            _ => None,
        }
    }

    /// Transforms the value, and keeps any other case.
    pub fn map<U>(self, transform: impl FnOnce(T) -> U) -> Outcome<U> {
        match self {
            Self::Accepted(value) => Outcome::Accepted(transform(value)),
            Self::Declined => Outcome::Declined,
            Self::Cancelled => Outcome::Cancelled,
            Self::Rejected(reason) => Outcome::Rejected(reason),
            Self::TimedOut => Outcome::TimedOut,
            Self::Unsupported => Outcome::Unsupported,
            Self::ClientError(message) => Outcome::ClientError(message),
            Self::Invalid(reason) => Outcome::Invalid(reason),
        }
    }
}
