//! What a request gets back, and how that is kept for its duplicates.

use rmcp::model::{
    CacheScope, CallToolResult, ContentBlock, ErrorCode, ErrorData, GetPromptResult, InputRequests, ReadResourceResult,
};

use super::{Call, CallId};
use crate::{
    content::ResourceContent,
    error::Failure,
    items::Returned,
    json,
    log::{
        Handle,
        format::{Kept, Method},
        state::Closed,
    },
};

#[doc(hidden)]
pub enum Reply {
    Done(Output),
    /// With no requests, a URL question still awaits its completion.
    Input {
        handle: String,
        requests: InputRequests,
    },
}

impl std::fmt::Debug for Reply {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Reply").finish_non_exhaustive()
    }
}

#[derive(Debug, serde::Serialize)]
#[serde(untagged)]
#[doc(hidden)]
pub enum Output {
    Tool(CallToolResult),
    Prompt(GetPromptResult),
    Resource(ReadResourceResult),
}

impl Output {
    /// A tool's failure is a result, so that the model reads it.
    pub fn of_failure(method: Method, failure: Failure) -> Result<Self, ErrorData> {
        if method == Method::CallTool && failure.code != ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY {
            Ok(Self::Tool(CallToolResult::error(vec![ContentBlock::text(failure.message)])))
        } else {
            Err(failure.into())
        }
    }
}

pub(super) fn is_failure(output: &Result<Output, ErrorData>) -> bool {
    matches!(output, Err(_) | Ok(Output::Tool(CallToolResult { is_error: Some(true), .. })))
}

impl Call {
    pub(super) fn failed(&self, failure: Failure) -> Result<Reply, ErrorData> {
        Output::of_failure(self.endpoint.method, failure).map(Reply::Done)
    }

    pub(super) fn outcome_unknown(&self, id: &CallId) -> Result<Reply, ErrorData> {
        self.failed(Failure::new(format!(
            "This call of {} was interrupted after it was answered, so its outcome is unknown: it may or may not have \
             taken effect. It was not run again. Check before you repeat it (call id {}).",
            self.endpoint.item,
            id.as_str()
        )))
    }

    pub(super) fn complete_contents(&self, contents: Vec<ResourceContent>) -> Vec<ResourceContent> {
        contents.into_iter().map(|content| content.or(&self.target, self.endpoint.item.mime_type())).collect()
    }

    pub(super) fn output(&self, result: Result<Returned, Failure>, round: u32) -> Result<Output, ErrorData> {
        match result {
            Ok(Returned::Tool(result)) => Ok(Output::Tool(result)),
            Ok(Returned::Prompt(messages)) => {
                let mut result = GetPromptResult::new(messages.into_iter().map(|message| message.0).collect());
                result.description = self.endpoint.item.description().map(Into::into);
                Ok(Output::Prompt(result))
            }
            Ok(Returned::Resource(contents)) => {
                let contents = self.complete_contents(contents).into_iter().map(ResourceContent::into_wire);
                let mut result = ReadResourceResult::new(contents.collect());
                // What came of an answer is not to be cached at all.
                let shared =
                    round == 0 && !self.endpoint.plan.sees_caller && self.replica.is_same_for_all(&self.request);
                result.cache_scope = Some(if shared { CacheScope::Public } else { CacheScope::Private });
                result.ttl_ms = Some(if round == 0 { self.endpoint.cache_ms } else { 0 });
                Ok(Output::Resource(result))
            }
            Err(failure)
                if failure.code == ErrorCode::RESOURCE_NOT_FOUND && self.endpoint.method == Method::ReadResource =>
            {
                Err(failure.data(serde_json::json!({"uri": self.target})).into())
            }
            Err(failure) => Output::of_failure(self.endpoint.method, failure),
        }
    }

    pub(super) fn keep(&self, output: &Result<Output, ErrorData>, is_returned: bool, log_bytes: usize) -> Kept {
        let marker = Kept::Marker { failed: is_failure(output) };
        if is_returned && !self.endpoint.keeps_result {
            return marker;
        }
        let json = output.as_ref().map_or_else(json::text, json::text);
        // No limit refuses a closing event: a short failure, such as a limit's own, is always kept.
        match self.replica.limits.excess(json.len(), log_bytes) {
            Some(_) if is_returned || json.len() > 4096 => marker,
            _ if output.is_ok() => Kept::Result(json),
            _ => Kept::Error(json),
        }
    }

    /// The reply of a closed round, for a duplicate.
    pub(super) fn kept_reply(&self, closed: &Closed, handle: Handle) -> serde_json::Result<Result<Reply, ErrorData>> {
        Ok(match closed {
            Closed::Suspended { requests } => {
                Ok(Reply::Input { handle: handle.next().to_text(), requests: serde_json::from_str(requests)? })
            }
            Closed::Finished(Kept::Error(json)) => Err(serde_json::from_str(json)?),
            Closed::Finished(Kept::Result(json)) => Ok(Reply::Done(match self.endpoint.method {
                Method::CallTool => Output::Tool(serde_json::from_str(json)?),
                Method::GetPrompt => Output::Prompt(serde_json::from_str(json)?),
                Method::ReadResource => Output::Resource(serde_json::from_str(json)?),
            })),
            Closed::Finished(Kept::Marker { failed }) => self.failed(Failure::new(format!(
                "This call of {} already ran, and {}. Its result went to the first request and was not kept, being \
                 secret or over the size limit. It was not run again.",
                self.endpoint.item,
                if *failed { "failed" } else { "succeeded" }
            ))),
        })
    }
}
