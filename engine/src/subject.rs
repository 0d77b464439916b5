//! What a call is a call of.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    item::{Item, ItemKind},
    json::{Digest, Hasher},
    log::{Handle, format::Method},
};

/// What the engine knows of a tool, prompt or resource, which is nothing of its code.
#[derive(Debug)]
pub struct Terms {
    pub item: Item,
    pub revision: Option<String>,
    pub resumable: bool,
    pub notices_repeats: bool,
    pub keeps_result: bool,
    /// The names of its resolvers' and guards' questions, which its handler may not use.
    pub reserved_names: Vec<String>,
}

impl Terms {
    pub fn method(&self) -> Method {
        match self.item.kind {
            ItemKind::Tool => Method::CallTool,
            ItemKind::Prompt => Method::GetPrompt,
            ItemKind::Resource | ItemKind::ResourceTemplate => Method::ReadResource,
        }
    }
}

/// An item with one request's arguments.
pub struct Subject {
    pub terms: Arc<Terms>,
    /// The name or URI as the request gave it.
    pub target: String,
    pub arguments: Value,
}

impl Subject {
    pub fn digest(&self, handle: &Handle) -> Digest {
        Hasher::keyed("arguments", &handle.secret).part(&self.target).json(&self.arguments).finish()
    }
}
