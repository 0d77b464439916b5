//! One entry in a list of tools.

use mrtr_engine::__private::Annotations;
use serde_json::Value;

use crate::RawJson;

/// A tool, as its server lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tool {
    name: String,
    definition: RawJson,
}

impl Tool {
    pub(crate) fn of(definition: RawJson) -> Option<Self> {
        Some(Self { name: definition.get("name")?.string()?, definition })
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its whole entry in the list.
    pub fn definition(&self) -> &RawJson {
        &self.definition
    }

    pub(crate) fn annotations(&self) -> Annotations {
        let schema = self.definition.get("inputSchema").filter(|schema| schema.text().contains("x-mcp-header"));
        schema.and_then(|schema| schema.read::<Value>().ok()).map(|schema| Annotations::of(&schema)).unwrap_or_default()
    }
}
