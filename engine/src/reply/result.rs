//! A call's result. It is written once and then stays text, so a duplicate gets every member that the first request
//! got, known or not.

use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::json;

use crate::json::{self, RawJson};

/// The result of a tool, a prompt or a resource.
#[derive(Clone, Debug)]
pub struct CallResult {
    pub json: RawJson,
    /// Whether it is a tool error.
    pub is_error: bool,
}

impl From<RawJson> for CallResult {
    fn from(json: RawJson) -> Self {
        let is_error = json.members().text("isError") == Some("true");
        Self { json, is_error }
    }
}

impl From<CallToolResult> for CallResult {
    fn from(result: CallToolResult) -> Self {
        Self { json: json::raw(&result).into(), is_error: result.is_error == Some(true) }
    }
}

impl CallResult {
    /// The result of a prompt or a resource, which is never a tool error.
    pub(crate) fn success(result: &impl serde::Serialize) -> Self {
        Self { json: json::raw(result).into(), is_error: false }
    }

    pub(crate) fn tool_error(message: impl Into<String>) -> Self {
        CallToolResult::error(vec![ContentBlock::text(message)]).into()
    }

    /// A tool's content.
    pub(crate) fn blocks(&self) -> Vec<RawJson> {
        self.json.get("content").map(|content| content.items()).unwrap_or_default()
    }

    pub fn texts(&self) -> Vec<String> {
        self.blocks().iter().filter_map(|block| block.get("text")?.string()).collect()
    }

    pub(crate) fn append(&mut self, blocks: Vec<RawJson>) {
        self.json = self.json.with("content", self.blocks().into_iter().chain(blocks).collect::<RawJson>());
    }

    pub(crate) fn append_text(&mut self, text: &str) {
        self.append(vec![json!({"type": "text", "text": text}).into()]);
    }

    pub fn meta(&self, key: &str) -> Option<RawJson> {
        self.json.get("_meta")?.get(key)
    }

    /// Sets a member of `_meta`, or removes it for `None`.
    pub(crate) fn set_meta(&mut self, key: &str, value: Option<&str>) {
        self.json = self.json.with("_meta", RawJson::from(self.json.get("_meta")).with(key, value));
    }
}
