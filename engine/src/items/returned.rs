//! What the handler of any kind of item gives.

use rmcp::model::CallToolResult;

use crate::{
    content::{Message, ResourceContent},
    json::RawJson,
};

#[derive(Debug)]
pub enum Returned {
    Tool(CallToolResult),
    Prompt(Vec<Message>),
    Resource(Vec<ResourceContent>),
    /// The whole result of a tool, prompt or resource, as JSON text.
    Raw(RawJson),
}
