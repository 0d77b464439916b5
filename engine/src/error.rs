use std::fmt;

use rmcp::model::{ErrorCode, ErrorData};
use serde_json::Value;

use crate::json::RawJson;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// What handlers, resolvers and steps return.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The error of a handler, resolver or step.
///
/// One made with [`Error::new`] is shown to the client as written. One that `?` converts goes to
/// the trace, and the client gets a plain message with the call's id; see
/// [`ServerBuilder::map_error`](crate::ServerBuilder::map_error).
///
/// ```
/// # use mrtr::{Error, Result};
/// fn read_report(name: &str) -> Result<String> {
///     if name.contains('/') {
///         return Err(Error::new("A report's name has no slash.")); // shown
///     }
///     Ok(std::fs::read_to_string(name)?) // masked
/// }
/// assert!(read_report("no such file").unwrap_err().downcast_ref::<std::io::Error>().is_some());
/// ```
///
/// Since every error converts into it, it cannot itself implement [`std::error::Error`].
pub struct Error(pub(crate) Repr);

pub(crate) enum Repr {
    Shown(Box<Failure>),
    Masked(Cause),
}

impl Error {
    /// An error whose message is written for the client.
    pub fn new(message: impl Into<String>) -> Self {
        Failure::new(message).into_error()
    }

    /// Says that the resource which a template was asked for does not exist.
    pub fn not_found() -> Self {
        Failure::new("Resource not found").code(ErrorCode::RESOURCE_NOT_FOUND).into_error()
    }

    /// A JSON-RPC error object, such as another server's. The client gets it as one, even from a tool, whose other
    /// errors are results. Anything but such an object is masked, like an error that `?` has converted.
    ///
    /// A step's error is recorded as its code and message alone, so make this one outside the step.
    pub fn from_json(error: &RawJson) -> Self {
        error.read::<ErrorData>().map_or_else(Into::into, |error| Failure::from(error).into_error())
    }

    /// Says that nothing has taken effect, and that another try may succeed, as when a service is busy. The message is
    /// written for the client. [`Context::step_with_retries`](crate::Context::step_with_retries) makes that try.
    pub fn retryable(message: impl Into<String>) -> Self {
        Failure { kind: FailureKind::Retryable, ..Failure::new(message) }.into_error()
    }

    /// For a step or a handler that cannot tell whether its effect has happened, as when a service has timed out.
    ///
    /// If the handler passes it on, the client gets the message, and is told that the outcome is unknown. So are
    /// operators and the audit, and a [repeat](crate::Tool::notice_repeats) of the call gets a warning.
    ///
    /// ```
    /// # use mrtr::{Error, Result};
    /// # async fn pay() -> std::io::Result<String> { Ok(String::new()) }
    /// async fn refund() -> Result<String> {
    ///     pay().await.map_err(|_| Error::outcome_unknown("The bank did not reply."))
    /// }
    /// ```
    pub fn outcome_unknown(message: impl Into<String>) -> Self {
        Failure { kind: FailureKind::OutcomeUnknown, ..Failure::new(message) }.into_error()
    }

    /// Whether it was made with [`retryable`](Self::retryable). A step's error says so in every round.
    pub fn is_retryable(&self) -> bool {
        self.kind() == Some(FailureKind::Retryable)
    }

    /// Whether it was made with [`outcome_unknown`](Self::outcome_unknown), or is that of a step of which an earlier
    /// try may have taken effect. A step's error says so in every round.
    pub fn is_outcome_unknown(&self) -> bool {
        self.kind() == Some(FailureKind::OutcomeUnknown)
    }

    /// An error that `?` has converted has no kind.
    pub(crate) fn kind(&self) -> Option<FailureKind> {
        if let Repr::Shown(failure) = &self.0 { Some(failure.kind) } else { None }
    }

    /// The error that `?` converted, if it has this type.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        match &self.0 {
            Repr::Shown(_) => None,
            Repr::Masked(cause) => cause.downcast_ref(),
        }
    }

    pub(crate) fn from_panic(payload: &(dyn std::any::Any + Send)) -> Self {
        let text = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
        format!("panicked: {}", text.unwrap_or("no message")).into()
    }
}

impl<E: Into<Cause>> From<E> for Error {
    fn from(cause: E) -> Self {
        Self(Repr::Masked(cause.into()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Repr::Shown(failure) => f.write_str(&failure.message),
            Repr::Masked(cause) => cause.fmt(f),
        }
    }
}

/// The message and its causes, as `fn main() -> Result<()>` should print them.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")?;
        if let Repr::Masked(cause) = &self.0 {
            for source in std::iter::successors(cause.source(), |source| source.source()) {
                write!(f, ": {source}")?;
            }
        }
        Ok(())
    }
}

/// A call's failure, in words for the client. It becomes a tool error for a tool, and otherwise a JSON-RPC error.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Failure {
    pub(crate) message: String,
    pub(crate) code: ErrorCode,
    pub(crate) data: Option<Value>,
    pub(crate) kind: FailureKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    Plain,
    /// The failure is sent as a JSON-RPC error, even from a tool.
    JsonRpc,
    Retryable,
    OutcomeUnknown,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), code: ErrorCode::INTERNAL_ERROR, data: None, kind: FailureKind::Plain }
    }

    pub(crate) fn code(self, code: ErrorCode) -> Self {
        Self { code, ..self }
    }

    pub(crate) fn data(self, data: Value) -> Self {
        Self { data: Some(data), ..self }
    }

    pub(crate) fn into_error(self) -> Error {
        Error(Repr::Shown(Box::new(self)))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

impl From<ErrorData> for Failure {
    fn from(ErrorData { code, message, data }: ErrorData) -> Self {
        Self { message: message.into(), code, data, kind: FailureKind::JsonRpc }
    }
}

impl From<Failure> for ErrorData {
    fn from(failure: Failure) -> Self {
        Self::new(failure.code, failure.message, failure.data)
    }
}

/// What is wrong with a server, tool, prompt or resource as it was put together.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BuildError(pub(crate) String);

/// A server could not start, reach its store, or switch a tool.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ServerError(pub(crate) String);
