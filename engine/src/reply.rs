//! What a request gets back, and how that is kept for its duplicates.

use rmcp::model::{CallToolResult, ContentBlock, ErrorCode, ErrorData, GetPromptResult, ReadResourceResult};

use crate::{
    ask::InputRequests,
    error::Failure,
    json,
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
    /// Counted from its creation.
    pub ttl_ms: u64,
}

#[derive(Debug)]
pub enum TaskStatus {
    Working,
    /// By keys that are never used again.
    InputRequired(InputRequests),
    Completed(CallToolResult),
    Failed(ErrorData),
    Cancelled,
}

impl std::fmt::Debug for Reply {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Reply").finish_non_exhaustive()
    }
}

/// A reply that asks nothing: a JSON-RPC result of the request's method, or a JSON-RPC error.
#[derive(Debug, serde::Serialize)]
#[serde(untagged)]
pub enum Final {
    Tool(CallToolResult),
    Prompt(GetPromptResult),
    Resource(ReadResourceResult),
    Error(ErrorData),
}

impl Final {
    /// A tool's failure is a result, so that the model reads it.
    pub(crate) fn of_failure(subject: &Subject, failure: Failure) -> Self {
        match subject.terms.method() {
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
        Self::Tool(CallToolResult::error(vec![ContentBlock::text(message)]))
    }

    pub(crate) fn is_failure(&self) -> bool {
        matches!(self, Self::Error(_) | Self::Tool(CallToolResult { is_error: Some(true), .. }))
    }

    /// As the log keeps it, if `fits` allows its size.
    pub(crate) fn to_kept(&self, fits: impl FnOnce(usize) -> bool) -> Kept {
        match json::text(self) {
            json if !fits(json.len()) => self.to_marker(),
            json if matches!(self, Self::Error(_)) => Kept::Error(json),
            json => Kept::Result(json),
        }
    }

    pub(crate) fn to_marker(&self) -> Kept {
        Kept::Marker { failed: self.is_failure() }
    }

    pub(crate) fn is_kept_success(method: Method, kept: &Kept) -> bool {
        match kept {
            Kept::Result(json) => Self::parse_result(method, json).is_ok_and(|reply| !reply.is_failure()),
            Kept::Error(_) => false,
            Kept::Marker { failed } => !failed,
        }
    }

    /// `not_kept` words a marker, given whether the call failed.
    pub(crate) fn of_kept(
        method: Method,
        kept: &Kept,
        not_kept: impl FnOnce(bool) -> Self,
    ) -> serde_json::Result<Self> {
        match kept {
            Kept::Result(json) => Self::parse_result(method, json),
            Kept::Error(json) => serde_json::from_str(json).map(Self::Error),
            Kept::Marker { failed } => Ok(not_kept(*failed)),
        }
    }

    fn parse_result(method: Method, json: &str) -> serde_json::Result<Self> {
        match method {
            Method::CallTool => serde_json::from_str(json).map(Self::Tool),
            Method::GetPrompt => serde_json::from_str(json).map(Self::Prompt),
            Method::ReadResource => serde_json::from_str(json).map(Self::Resource),
        }
    }
}

impl From<Final> for Reply {
    fn from(reply: Final) -> Self {
        Self::Final(reply)
    }
}
