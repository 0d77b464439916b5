use std::fmt;

use rmcp::model;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::json::{self, RawJson};

/// A tool, prompt or resource as it is listed: what guards, predicates and observers see.
#[derive(Debug)]
pub struct Item {
    pub(crate) kind: ItemKind,
    pub(crate) name: String,
    pub(crate) listing: Value,
    /// Whether it is an upstream's, behind `mrtr proxy`. Its questions and steps are then the proxy's own business.
    pub(crate) is_proxied: bool,
}

/// What an [`Item`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum ItemKind {
    Tool,
    Prompt,
    Resource,
    ResourceTemplate,
}

impl Item {
    /// What it is.
    pub fn kind(&self) -> ItemKind {
        self.kind
    }

    /// The name of a tool or prompt, the URI of a resource, or a template.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name that people see.
    pub fn title(&self) -> Option<&str> {
        self.listing["title"].as_str()
    }

    /// What it is for.
    pub fn description(&self) -> Option<&str> {
        self.listing["description"].as_str()
    }

    /// An entry of its `_meta`.
    pub fn meta(&self, key: &str) -> Option<&Value> {
        self.listing["_meta"].get(key)
    }

    /// Whether it is a tool that is marked read-only.
    pub fn is_read_only(&self) -> bool {
        self.listing["annotations"]["readOnlyHint"] == true
    }

    /// Whether it is a tool that may destroy something. As in the specification, one with no
    /// annotation may.
    pub fn is_destructive(&self) -> bool {
        let marked = self.listing["annotations"]["destructiveHint"].as_bool();
        self.kind == ItemKind::Tool && marked.unwrap_or(!self.is_read_only())
    }

    /// Its entry in a list, as the protocol's types write it.
    pub(crate) fn listed(&self) -> RawJson {
        fn through<T: DeserializeOwned + Serialize>(listing: &Value) -> RawJson {
            json::raw(&T::deserialize(listing).expect("an item's listing is made to the specification")).into()
        }

        match self.kind {
            ItemKind::Tool => through::<model::Tool>(&self.listing),
            ItemKind::Prompt => through::<model::Prompt>(&self.listing),
            ItemKind::Resource => through::<model::Resource>(&self.listing),
            ItemKind::ResourceTemplate => through::<model::ResourceTemplate>(&self.listing),
        }
    }

    pub(crate) fn mime_type(&self) -> Option<&str> {
        self.listing["mimeType"].as_str()
    }
}

/// As errors name it: ``tool `delete_rows` ``.
impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            ItemKind::Tool => "tool",
            ItemKind::Prompt => "prompt",
            ItemKind::Resource | ItemKind::ResourceTemplate => "resource",
        };
        write!(f, "{kind} `{}`", self.name)
    }
}
