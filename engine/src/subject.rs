//! What a call is a call of.

use std::{sync::Arc, time::Duration};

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
    /// How long a question waits for its answer, and a reply is kept.
    pub ttl: Duration,
    pub tasking: Tasking,
    /// How long its calls are kept after each round, once they are tasks.
    pub task_ttl: Duration,
    /// The names of its resolvers' and guards' questions, which its handler may not use.
    pub reserved_names: Vec<String>,
}

/// Whether a call becomes a task before its handler starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tasking {
    No,
    ForEveryClient,
    /// A client without the extension is refused.
    WithExtension,
}

impl Terms {
    pub fn is_task(&self) -> bool {
        self.tasking != Tasking::No
    }

    /// The longest that a call's log is kept after a round.
    pub fn longest_ttl(&self) -> Duration {
        if self.is_task() { self.ttl.max(self.task_ttl) } else { self.ttl }
    }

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

#[cfg(test)]
impl Terms {
    /// Of a tool `t` with no settings.
    pub fn plain() -> Self {
        Self {
            item: Item { kind: ItemKind::Tool, name: "t".into(), listing: serde_json::json!({}) },
            revision: None,
            resumable: false,
            notices_repeats: false,
            keeps_result: true,
            ttl: Duration::from_secs(600),
            tasking: Tasking::No,
            task_ttl: Duration::from_secs(600),
            reserved_names: Vec::new(),
        }
    }
}
