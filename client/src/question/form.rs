//! What a form holds that its version's subset of JSON Schema does not.

use std::fmt;

use serde_json::Value;

use crate::{ProtocolVersion, Question};

/// Something in a form that its protocol version does not describe; see [`Question::faults`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FormFault {
    description: String,
    is_forbidden: bool,
}

impl FormFault {
    /// Whether the specification forbids it. If not, it is a keyword that the official schema lets through, such as a
    /// `title` at the root, and for which some hosts refuse the whole form.
    pub fn is_forbidden(&self) -> bool {
        self.is_forbidden
    }
}

impl fmt::Display for FormFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

/// # Checking a form
impl Question {
    /// What the form holds that this version does not describe.
    #[doc(hidden)]
    pub fn faults(&self, version: ProtocolVersion) -> Vec<FormFault> {
        let Some(schema) = self.schema() else { return Vec::new() };
        let is_rich = version >= ProtocolVersion::V2025_11_25;
        let mut found = Findings { subject: "the form".into(), faults: Vec::new() };
        let known: &[_] =
            if is_rich { &["$schema", "type", "properties", "required"] } else { &["type", "properties", "required"] };
        found.strangers(schema, known, "");
        if schema["type"] != "object" || !schema["properties"].is_object() {
            found.add("is not an object with `properties`", true);
        }
        for (name, field) in self.fields() {
            found.subject = format!("field `{name}`");
            found.field(field, is_rich);
        }
        found.faults
    }

    /// The descriptions of all its [`faults`](Self::faults), forbidden or not.
    pub fn form_faults(&self, version: ProtocolVersion) -> Vec<String> {
        self.faults(version).iter().map(FormFault::to_string).collect()
    }
}

struct Findings {
    subject: String,
    faults: Vec<FormFault>,
}

impl Findings {
    fn add(&mut self, predicate: &str, is_forbidden: bool) {
        self.faults.push(FormFault { description: format!("{} {predicate}", self.subject), is_forbidden });
    }

    /// Reports each keyword that is not `known`. None of them is forbidden, since the official schemas allow additional
    /// properties everywhere.
    fn strangers(&mut self, schema: &Value, known: &[&str], place: &str) {
        for keyword in schema.as_object().into_iter().flat_map(|schema| schema.keys()) {
            if !known.contains(&keyword.as_str()) {
                self.add(&format!("has `{keyword}`{place}"), false);
            }
        }
    }

    fn field(&mut self, field: &Value, is_rich: bool) {
        let own: &[_] = match field["type"].as_str() {
            Some("string") if field.get("enum").is_some() => &["enum", "enumNames"],
            Some("string") if is_rich && field.get("oneOf").is_some() => &["oneOf"],
            Some("string") => &["minLength", "maxLength", "format"],
            Some("number" | "integer") => &["minimum", "maximum"],
            Some("boolean") => &["default"],
            Some("array") if is_rich => &["minItems", "maxItems", "items"],
            _ => {
                self.add(&field.get("type").map_or("has no type".into(), |kind| format!("has the type {kind}")), true);
                &[]
            }
        };
        let known = [&["type", "title", "description"][..], own, if is_rich { &["default"] } else { &[] }].concat();
        self.strangers(field, &known, "");
        if field.get("default").is_some_and(Value::is_null) {
            self.add("has a null default", known.contains(&"default"));
        }
        let is_known = |format: &&Value| ["email", "uri", "date", "date-time"].iter().any(|known| format == known);
        if let Some(format) = field.get("format").filter(|format| own.contains(&"format") && !is_known(format)) {
            self.add(&format!("has the format {format}"), true);
        }
        if own.contains(&"items") {
            let items = &field["items"];
            self.strangers(
                items,
                if items["anyOf"].is_array() { &["anyOf"] } else { &["type", "enum"] },
                " in its items",
            );
            if !items["anyOf"].is_array() && !items["enum"].is_array() {
                self.add("has items that are not options", true);
            }
        }
        self.options(field, own);
    }

    /// Checks a field's options. A malformed option is forbidden only if the version knows the keyword that lists it.
    fn options(&mut self, field: &Value, own: &[&str]) {
        let listed = |lists: [&'static str; 2]| {
            let lists = [&field[lists[0]], &field["items"][lists[1]]];
            lists.into_iter().filter_map(Value::as_array).flatten()
        };
        let knows_titled = own.contains(&"oneOf") || own.contains(&"items");
        if !listed(["oneOf", "anyOf"]).all(|option| option["const"].is_string() && option["title"].is_string()) {
            self.add("has an option that is not a `const` with a `title`", knows_titled);
        } else if listed(["oneOf", "anyOf"]).any(|option| option.as_object().is_some_and(|option| option.len() > 2)) {
            self.add("has an option that is not a `const` with a `title` alone", false);
        }
        if !listed(["enum", "enum"]).all(Value::is_string) {
            self.add("has an option that is not a string", own.contains(&"enum") || own.contains(&"items"));
        }
    }
}
