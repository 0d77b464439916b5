//! The refusals of a caller who lacks what a tool needs.

use rmcp::model::ErrorCode;
use serde_json::json;

use crate::{error::Failure, protocol::TASKS};

/// The refusal of a caller who lacks some of these scopes.
pub fn lack_of_scopes(tool: &str, scopes: &[String]) -> Failure {
    let noun = if scopes.len() == 1 { "scope" } else { "scopes" };
    Failure::new(format!("The tool `{tool}` needs a token with the {noun} `{}`.", scopes.join("`, `")))
        .code(ErrorCode::INVALID_REQUEST)
        .data(json!({"requiredScopes": scopes}))
}

/// The refusal of a client that has not declared the Tasks extension, for something that `needs` it.
pub fn lack_of_tasks(needs: &str) -> Failure {
    Failure::new(format!(
        "{needs} needs the Tasks extension ({TASKS}) on protocol 2026-07-28, and this client has not declared it."
    ))
    .code(ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY)
    .data(json!({"requiredCapabilities": {"extensions": {TASKS: {}}}}))
}
