//! What a request gets back, and how that is kept for its duplicates.

mod result;

use rmcp::model::{CallToolResult, ErrorCode, ErrorData};

pub use self::result::CallResult;
use crate::{
    ask::InputRequests,
    error::{Failure, FailureKind},
    json::{self, RawJson},
    log::format::{Kept, Method},
    subject::Subject,
};

pub enum Reply {
    Final(Final),
    /// With no requests, a URL question still awaits its completion.
    InputRequired {
        handle: String,
        requests: InputRequests,
    },
    /// Only for a client with the Tasks extension.
    Task(Box<TaskReport>),
}

/// A task, as the extension shows it.
#[derive(Debug)]
pub struct TaskReport {
    pub id: String,
    pub status: TaskStatus,
    pub message: Option<String>,
    pub created_unix_ms: u64,
    pub updated_unix_ms: u64,
    /// The time to live, counted from the task's creation.
    pub ttl_ms: u64,
}

#[derive(Debug)]
pub enum TaskStatus {
    Working,
    /// The open questions, under keys that are never used again.
    InputRequired(InputRequests),
    Completed(CallResult),
    Failed(ErrorData),
    Cancelled,
}

impl std::fmt::Debug for Reply {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Reply").finish_non_exhaustive()
    }
}

/// A reply that asks nothing: a JSON-RPC result of the request's method, or a JSON-RPC error.
#[derive(Clone, Debug)]
pub enum Final {
    Result(CallResult),
    Error(ErrorData),
}

impl Final {
    /// A tool's failure is a result, so that the model reads it.
    pub(crate) fn of_failure(subject: &Subject, failure: Failure) -> Self {
        match subject.terms.method() {
            _ if failure.kind == FailureKind::JsonRpc => Self::Error(failure.into()),
            Method::CallTool if failure.code != ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY => {
                Self::tool_error(failure.message)
            }
            Method::ReadResource if failure.code == ErrorCode::RESOURCE_NOT_FOUND => {
                Self::Error(failure.data(serde_json::json!({"uri": subject.target})).into())
            }
            _ => Self::Error(failure.into()),
        }
    }

    pub(crate) fn tool_error(message: String) -> Self {
        Self::Result(CallResult::tool_error(message))
    }

    /// A tool's result with no content. It is used where the engine adds the text afterwards, or where nobody reads the
    /// result.
    pub(crate) fn empty(is_error: bool) -> Self {
        Self::Result(if is_error { CallToolResult::error(Vec::new()) } else { CallToolResult::default() }.into())
    }

    /// The reply with the engine's note after its own words.
    pub(crate) fn followed_by(mut self, note: Option<&str>) -> Self {
        match (&mut self, note) {
            (Self::Result(result), Some(note)) => result.append_text(note),
            (Self::Error(error), Some(note)) => error.message = format!("{} {note}", error.message).into(),
            (_, None) => {}
        }
        self
    }

    pub(crate) fn is_failure(&self) -> bool {
        matches!(self, Self::Error(_) | Self::Result(CallResult { is_error: true, .. }))
    }

    /// Its text, or its error's message.
    pub(crate) fn words(&self) -> String {
        match self {
            Self::Result(result) => result.texts().join("\n"),
            Self::Error(error) => error.message.to_string(),
        }
    }

    pub(crate) fn hash(&self) -> [u8; 32] {
        match self {
            Self::Result(result) => blake3::hash(result.json.text().as_bytes()).into(),
            Self::Error(error) => blake3::hash(json::text(error).as_bytes()).into(),
        }
    }

    /// The reply as the log keeps it: whole if `fits` accepts its size, and otherwise as a marker.
    pub(crate) fn to_kept(&self, fits: impl FnOnce(usize) -> bool) -> Kept {
        let kept = match self {
            Self::Result(result) => fits(result.json.text().len()).then(|| Kept::Result(result.json.text().into())),
            Self::Error(error) => Some(json::text(error)).filter(|json| fits(json.len())).map(Kept::Error),
        };
        kept.unwrap_or_else(|| self.to_marker())
    }

    pub(crate) fn to_marker(&self) -> Kept {
        Kept::Marker { failed: self.is_failure() }
    }

    pub(crate) fn is_kept_success(kept: &Kept) -> bool {
        match kept {
            Kept::Result(json) => Self::parse_result(json).is_ok_and(|reply| !reply.is_failure()),
            Kept::Error(_) => false,
            Kept::Marker { failed } => !failed,
        }
    }

    /// Rebuilds a reply from the log. For a marker, `not_kept` makes the reply, given whether the call failed.
    pub(crate) fn of_kept(kept: &Kept, not_kept: impl FnOnce(bool) -> Self) -> serde_json::Result<Self> {
        match kept {
            Kept::Result(json) => Self::parse_result(json),
            Kept::Error(json) => serde_json::from_str(json).map(Self::Error),
            Kept::Marker { failed } => Ok(not_kept(*failed)),
        }
    }

    fn parse_result(json: &str) -> serde_json::Result<Self> {
        match json.parse::<RawJson>()? {
            result if result.is_object() => Ok(Self::Result(result.into())),
            _ => Err(serde::de::Error::custom("a result is an object")),
        }
    }
}

impl From<Final> for Reply {
    fn from(reply: Final) -> Self {
        Self::Final(reply)
    }
}
