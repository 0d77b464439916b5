//! The tools that one connection has listed.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use mrtr::{Checker, RawJson, quote, upstream::SharedTool};
use mrtr_client::{Client, Error};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use super::translate::METHOD_NOT_FOUND;
use crate::policy::{Policy, Subject, explain::Listed};

/// Not every server announces its changes.
const RECENT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Catalog {
    latest: Mutex<Option<Arc<Listing>>>,
    /// When the upstream last gave reason to think that its list has changed.
    outdated_at: Mutex<Option<Instant>>,
    /// Held while the list is read, so that requests which all want it share a reading.
    reading: tokio::sync::Mutex<()>,
}

pub struct Listing {
    asked_at: Instant,
    /// By the upstream's hint, if it gives one, and for no longer than a list counts as recent.
    fresh_for: Duration,
    /// The size of its definitions.
    pub bytes: usize,
    definitions: Vec<Arc<Definition>>,
    places: HashMap<String, usize>,
}

pub struct Definition {
    pub name: String,
    pub json: RawJson,
    /// A digest of all of it, to which approvals, grants and repeats are bound.
    pub revision: String,
    is_marked_read_only: bool,
    /// Made at its first call under this policy.
    pub tool: Mutex<Option<(Arc<Policy>, SharedTool)>>,
    /// Made when a call first needs an approval. There is none for a schema that cannot be compiled.
    checker: OnceLock<Option<Checker>>,
}

#[derive(Clone, Copy)]
pub enum Freshness {
    Recent,
    Old,
    Outdated,
}

impl Catalog {
    pub fn latest(&self) -> Option<(Arc<Listing>, Freshness)> {
        let listing = self.latest.lock().clone()?;
        let freshness = match *self.outdated_at.lock() {
            Some(outdated_at) if outdated_at > listing.asked_at => Freshness::Outdated,
            _ if listing.asked_at.elapsed() > RECENT => Freshness::Old,
            _ => Freshness::Recent,
        };
        Some((listing, freshness))
    }

    pub fn outdate(&self) {
        *self.outdated_at.lock() = Some(Instant::now());
    }

    pub fn forget(&self) {
        self.latest.lock().take();
    }

    pub async fn read(&self, client: &Client, since: Instant) -> Result<Arc<Listing>, Error> {
        let _reading = self.reading.lock().await;
        let earlier = self.latest.lock().clone();
        if let Some(listing) = earlier.as_ref().filter(|listing| listing.asked_at >= since) {
            return Ok(listing.clone());
        }
        let asked_at = Instant::now();
        let tools = match client.list_tools().await {
            Err(Error::Refused(error)) if error.members().text("code") == Some(METHOD_NOT_FOUND) => Default::default(),
            tools => tools?,
        };
        let define = |tool: &mrtr_client::Tool| {
            let known = earlier.as_ref().and_then(|earlier| earlier.get(tool.name()));
            known
                .filter(|known| known.json == *tool.definition())
                .cloned()
                .unwrap_or_else(|| Definition::of(tool.name(), tool.definition().clone()).into())
        };
        let definitions: Vec<_> = tools.usable().iter().filter(|tool| !tool.name().is_empty()).map(define).collect();
        let places = definitions.iter().enumerate().map(|(place, tool)| (tool.name.clone(), place)).collect();
        let bytes = definitions.iter().map(|tool| tool.json.text().len()).sum();
        let fresh_for = tools.fresh_for().map_or(RECENT, |hint| hint.min(RECENT));
        Ok(self.latest.lock().insert(Listing { asked_at, fresh_for, bytes, definitions, places }.into()).clone())
    }
}

impl Listing {
    pub fn age(&self) -> Duration {
        self.asked_at.elapsed()
    }

    pub fn is_fresh(&self) -> bool {
        self.asked_at.elapsed() < self.fresh_for
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Definition>> {
        self.places.get(name).map(|place| &self.definitions[*place])
    }

    /// In the upstream's order.
    pub fn definitions(&self) -> impl Iterator<Item = &Definition> {
        self.definitions.iter().map(|definition| &**definition)
    }
}

impl Definition {
    pub fn of(name: &str, json: RawJson) -> Self {
        let hint = json.get("annotations").and_then(|annotations| annotations.read::<Value>().ok());
        Self {
            name: name.into(),
            revision: digest_of(&json, sort_sets),
            is_marked_read_only: hint.is_some_and(|annotations| annotations["readOnlyHint"] == true),
            tool: Mutex::default(),
            checker: OnceLock::new(),
            json,
        }
    }

    /// Calls of format 1 have the digest with each set in the order in which it was listed.
    pub fn has_revision(&self, revision: &str) -> bool {
        self.revision == revision || digest_of(&self.json, |_| {}) == revision
    }

    /// Why a call with these arguments could only fail. The upstream may take a number as text, so that counts as
    /// fitting.
    pub fn obstacle(&self, arguments: &Value) -> Option<String> {
        const MOST_VALUES: usize = 100_000;
        let name = quote(&self.name);
        if self
            .json
            .get("execution")
            .is_some_and(|it| it.members().string("taskSupport").as_deref() == Some("required"))
        {
            return Some(format!(
                "{name} runs only as a task of protocol 2025-11-25, which the proxy cannot start, so it was not run. \
                 Trying again will not help."
            ));
        }
        let checker = self.checker.get_or_init(|| Checker::of_upstream(&self.json.get("inputSchema")?.read().ok()?));
        let why: String = checker.as_ref()?.misfit(arguments, MOST_VALUES)?.chars().take(500).collect();
        Some(format!("Invalid arguments for {name}, so nobody was asked and it was not run: {why}"))
    }

    pub fn subject(&self) -> Subject<'_> {
        Subject { name: &self.name, is_marked_read_only: self.is_marked_read_only }
    }

    pub fn describe(&self) -> Listed {
        let properties = self.json.get("inputSchema").and_then(|schema| schema.get("properties"));
        let arguments = properties.map(|properties| properties.members().iter().map(|(name, _)| name).collect());
        Listed { name: self.name.clone(), is_marked_read_only: self.is_marked_read_only, arguments }
    }
}

/// Two processes of one server can write the same definition in two orders.
fn digest_of(definition: &RawJson, prepare: fn(&mut Value)) -> String {
    let sorted = definition.read().map(|mut value: Value| {
        value.sort_all_objects();
        ["inputSchema", "outputSchema"].into_iter().for_each(|key| value.get_mut(key).into_iter().for_each(prepare));
        value.to_string()
    });
    blake3::hash(sorted.as_deref().unwrap_or(definition.text()).as_bytes()).to_hex()[..32].into()
}

/// Sorts the lists in a schema whose order means nothing. Values such as a default are left as they are.
fn sort_sets(schema: &mut Value) {
    for (keyword, part) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), part) {
            ("default" | "const" | "examples", _) => {}
            ("required" | "enum" | "type", Value::Array(set)) => set.sort_by_cached_key(Value::to_string),
            ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(sort_sets)
            }
            (keyword, Value::Array(parts)) => {
                parts.iter_mut().for_each(sort_sets);
                if matches!(keyword, "anyOf" | "oneOf" | "allOf") {
                    parts.sort_by_cached_key(Value::to_string);
                }
            }
            (_, part) => sort_sets(part),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Stored calls and remembered approvals are bound to it.
    #[test]
    fn a_revision_is_the_digest_of_the_definition_with_its_keys_and_sets_sorted() {
        let definition = json!({"name": "t", "inputSchema": {"required": ["b", "a"], "default": {"enum": [2, 1]}}});
        let sorted = r#"{"inputSchema":{"default":{"enum":[2,1]},"required":["a","b"]},"name":"t"}"#;
        assert_eq!(Definition::of("t", definition.into()).revision, blake3::hash(sorted.as_bytes()).to_hex()[..32]);
    }
}
