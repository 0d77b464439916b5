//! The values that a schema marks as secret, with `writeOnly` or the format `password`.
//!
//! A raw tool's arguments are never checked, so nothing here relies on their being valid: a mark counts in whichever
//! branch of a union or a condition it stands.

use std::collections::{HashMap, HashSet};

use regex::Regex;
use serde_json::Value;

use crate::schema::{descendants, referred, subschemas};

/// Keywords whose schemas describe the same value as the schema that has them.
const IN_PLACE: [&str; 7] = ["allOf", "anyOf", "oneOf", "then", "else", "dependentSchemas", "dependencies"];

/// A schema that has a mark somewhere.
#[derive(Debug)]
pub struct MarkedSchema {
    root: Value,
    /// The keys of every `patternProperties`. One that cannot be compiled is absent, and is taken to match.
    patterns: HashMap<String, Regex>,
}

/// The parts of a schema that may describe one value.
#[derive(Default)]
pub struct Applying<'a> {
    schema: Option<&'a MarkedSchema>,
    parts: Vec<&'a Value>,
}

fn is_marked(part: &Value) -> bool {
    part["writeOnly"] == true || part["format"] == "password"
}

/// It looks under every key, since a `$ref` can point anywhere in its document.
fn has_a_mark(json: &Value) -> bool {
    match json {
        Value::Object(members) => is_marked(json) || members.values().any(has_a_mark),
        Value::Array(items) => items.iter().any(has_a_mark),
        _ => false,
    }
}

fn patterns_of(part: &Value) -> impl Iterator<Item = (&String, &Value)> {
    part["patternProperties"].as_object().into_iter().flatten()
}

impl MarkedSchema {
    pub fn of(schema: &Value) -> Option<Self> {
        let compile = |(pattern, _): (&String, _)| Some((pattern.clone(), Regex::new(pattern).ok()?));
        has_a_mark(schema).then(|| Self {
            root: schema.clone(),
            patterns: descendants(schema).flat_map(patterns_of).filter_map(compile).collect(),
        })
    }

    pub fn root(&self) -> Applying<'_> {
        self.with_all_in_place(vec![&self.root])
    }

    /// These parts, and all that they refer to or combine. Each is taken once, since references can form a cycle.
    fn with_all_in_place<'a>(&'a self, mut unseen: Vec<&'a Value>) -> Applying<'a> {
        let (mut parts, mut seen) = (Vec::new(), HashSet::new());
        while let Some(part) = unseen.pop() {
            if seen.insert(std::ptr::from_ref(part)) {
                let combined = subschemas(part).into_iter().filter(|(keyword, ..)| IN_PLACE.contains(keyword));
                unseen.extend(combined.map(|(.., one)| one).chain(referred(part, &self.root)));
                parts.push(part);
            }
        }
        Applying { schema: Some(self), parts }
    }

    fn of_member<'a>(&self, part: &'a Value, key: &str) -> Vec<&'a Value> {
        let matches = |pattern: &str| self.patterns.get(pattern).is_none_or(|regex| regex.is_match(key));
        let by_pattern = patterns_of(part).filter(|(pattern, _)| matches(pattern)).map(|(_, one)| one);
        let named: Vec<_> = by_pattern.chain(part["properties"].get(key)).collect();
        if named.is_empty() { Vec::from_iter(part.get("additionalProperties")) } else { named }
    }
}

fn of_item(part: &Value, index: usize) -> Option<&Value> {
    match part.get("items") {
        // Drafts before 2020-12 write a tuple this way.
        Some(Value::Array(tuple)) => tuple.get(index).or(part.get("additionalItems")),
        rest => part["prefixItems"].get(index).or(rest),
    }
}

impl Applying<'_> {
    pub fn mark_a_secret(&self) -> bool {
        self.parts.iter().copied().any(is_marked)
    }

    pub fn to_member(&self, key: &str) -> Self {
        let Some(schema) = self.schema else { return Self::default() };
        schema.with_all_in_place(self.parts.iter().flat_map(|part| schema.of_member(part, key)).collect())
    }

    pub fn to_item(&self, index: usize) -> Self {
        let Some(schema) = self.schema else { return Self::default() };
        schema.with_all_in_place(self.parts.iter().filter_map(|part| of_item(part, index)).collect())
    }
}
