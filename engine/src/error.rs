use std::fmt;

use rmcp::model::{ErrorCode, ErrorData};
use serde_json::Value;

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

/// A call's bad end, in words for the client: a tool error for a tool, otherwise a JSON-RPC error.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Failure {
    pub(crate) message: String,
    pub(crate) code: ErrorCode,
    pub(crate) data: Option<Value>,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), code: ErrorCode::INTERNAL_ERROR, data: None }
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
