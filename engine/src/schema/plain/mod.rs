//! Derived schemas in the form that hosts and model APIs accept.
//!
//! A listed input schema only guides the model, since arguments are checked against the exact schema. So keywords that
//! hosts refuse are turned into descriptions. Clients check results against an output schema, so that one keeps its
//! exact meaning.

mod merge;
mod union;

use serde_json::{Map, Value, json};

use self::{
    merge::{add_note, merge, take},
    union::{one_object, union},
};
use super::{
    shape::{Kinds, Shapes},
    walk::{descendants, edit_subschemas, is_recursive, list, referred},
};

/// Types that each use the next several times would otherwise be listed at an exponential size.
const MOST_INLINED: usize = 5000;

/// The name under `$defs` of a recursive root. No Rust type has it.
const ROOT: &str = "the-arguments";

/// Rewrites `true` subschemas as `{}`. The TypeScript 1.x client drops the whole list of tools if it meets one.
pub fn portable_output(mut schema: Value) -> Value {
    spell_out_booleans("", &mut schema);
    // The same client needs `"type": "object"` at the root, while an enum of objects has it only on its variants.
    if Shapes::of(&schema).root().kinds() == Kinds::OBJECT {
        schema["type"] = "object".into();
    }
    schema
}

fn spell_out_booleans(keyword: &str, schema: &mut Value) {
    match schema {
        Value::Bool(true) => *schema = json!({}),
        // Here every host knows `false`, and some demand it.
        Value::Bool(false) if ["additionalProperties", "unevaluatedProperties"].contains(&keyword) => {}
        Value::Bool(false) => *schema = json!({"not": {}}),
        _ => edit_subschemas(schema, spell_out_booleans),
    }
}

/// The plainest schema of an object that means the same to a model.
pub fn plain_input(exact: &Value) -> Value {
    let mut writer = Writer { root: exact, inlining: vec![exact], inlined: 0 };
    let mut plain = json!({"type": "object", "properties": {}});
    merge(&mut plain, writer.plain(exact, true));
    let (mut definitions, mut unseen) = (Map::new(), references_in(&plain));
    while let Some(reference) = unseen.pop() {
        let Some(target) = referred(&json!({"$ref": reference}), exact) else { continue };
        let name = match exact["$defs"].as_object().into_iter().flatten().find(|(_, one)| std::ptr::eq(*one, target)) {
            Some((name, _)) => name.as_str(),
            None if std::ptr::eq(target, exact) => ROOT,
            None => continue,
        };
        if !definitions.contains_key(name) {
            writer.inlining = vec![target];
            let definition = writer.member(target, false);
            unseen.extend(references_in(&definition));
            definitions.insert(name.into(), definition);
        }
    }
    if !definitions.is_empty() {
        plain["$defs"] = definitions.into();
    }
    // The root is listed as an object, and where it recurs it may also be one of an enum's unit variants.
    redirect_root_references(&mut plain);
    spell_out_booleans("", &mut plain);
    plain
}

fn references_in(schema: &Value) -> Vec<Value> {
    descendants(schema).filter_map(|part| part.get("$ref")).cloned().collect()
}

fn redirect_root_references(schema: &mut Value) {
    if schema["$ref"] == "#" {
        schema["$ref"] = format!("#/$defs/{ROOT}").into();
    }
    edit_subschemas(schema, |_, inner| redirect_root_references(inner));
}

struct Writer<'a> {
    root: &'a Value,
    /// The schemas that are being written out in the place of references, outermost first.
    inlining: Vec<&'a Value>,
    inlined: usize,
}

impl<'a> Writer<'a> {
    /// The plain schema of a property or an item. If `is_null_absence`, leaving the member out means the same as
    /// `null`, so `null` is not mentioned.
    fn member(&mut self, schema: &'a Value, is_null_absence: bool) -> Value {
        let mut plain = self.plain(schema, false);
        if plain["type"] == "null" {
            take(&mut plain, "type");
            add_note(&mut plain, "Always null.");
        } else if !is_null_absence && self.names_null(schema) {
            add_note(&mut plain, "May be null.");
        }
        plain
    }

    fn names_null(&self, schema: &Value) -> bool {
        let directly = |schema: &Value| {
            schema["type"] == "null"
                || list(schema, "type").contains(&"null".into())
                || list(schema, "enum").contains(&Value::Null)
        };
        let mut branches = ["anyOf", "oneOf"].into_iter().flat_map(|keyword| list(schema, keyword));
        directly(schema) || branches.any(directly) || referred(schema, self.root).is_some_and(directly)
    }

    /// The result is an object. It has `"type": "null"` only if it allows nothing else.
    fn plain(&mut self, schema: &'a Value, must_be_object: bool) -> Value {
        let Some(keywords) = schema.as_object() else {
            return if *schema == false { json!({"not": {}}) } else { json!({}) };
        };
        // A union or reference beside an object's own keywords, as `#[serde(flatten)]` makes, adds to that object.
        let must_be_object = must_be_object || schema["type"] == "object";
        let mut plain = json!({});
        for (keyword, value) in keywords {
            match (keyword.as_str(), value) {
                ("$defs" | "$ref" | "allOf" | "anyOf" | "oneOf" | "items" | "prefixItems", _) => {}
                ("additionalProperties" | "patternProperties" | "unevaluatedProperties", _) => {}
                ("default", Value::Null) => {}
                ("const", Value::Null) => plain["type"] = "null".into(),
                ("const", only) => plain["enum"] = json!([only]),
                ("enum", Value::Array(values)) => {
                    plain["enum"] = values.iter().filter(|value| !value.is_null()).cloned().collect();
                }
                ("properties", Value::Object(properties)) => plain["properties"] = self.properties(properties, schema),
                _ => plain[keyword] = value.clone(),
            }
        }
        self.add_other_properties(&mut plain, schema);
        self.add_items(&mut plain, schema);
        split_types(&mut plain);
        if let Some(reference) = schema.get("$ref") {
            merge(&mut plain, self.inline(schema, must_be_object).unwrap_or_else(|| json!({"$ref": reference})));
        }
        for part in list(schema, "allOf") {
            merge(&mut plain, self.plain(part, must_be_object));
        }
        for branches in [list(schema, "anyOf"), list(schema, "oneOf")].into_iter().filter(|list| !list.is_empty()) {
            let branches = branches.iter().map(|branch| self.plain(branch, must_be_object)).collect();
            merge(&mut plain, if must_be_object { one_object(branches) } else { union(branches) });
        }
        plain
    }

    /// The plain schema of a reference's target, or `None` if the reference must stay. A recursive type is inlined only
    /// where it is merged into another object, and then only once.
    fn inline(&mut self, schema: &Value, must_be_object: bool) -> Option<Value> {
        let target = referred(schema, self.root)?;
        let is_open = self.inlining.iter().any(|outer| std::ptr::eq(*outer, target));
        if is_open || (!must_be_object && (self.inlined >= MOST_INLINED || is_recursive(target, self.root))) {
            return None;
        }
        self.inlined += 1;
        self.inlining.push(target);
        let plain = self.plain(target, must_be_object);
        self.inlining.pop();
        Some(plain)
    }

    fn properties(&mut self, properties: &'a Map<String, Value>, object: &Value) -> Value {
        let possible = properties.iter().filter(|(_, property)| **property != false);
        let plain = possible.map(|(name, property)| {
            let is_required = list(object, "required").iter().any(|required| required == name);
            (name.clone(), self.member(property, !is_required && property["default"].is_null()))
        });
        plain.collect()
    }

    fn add_other_properties(&mut self, plain: &mut Value, schema: &'a Value) {
        // Once the parts of an object are one, the two keywords mean the same.
        let others = schema.get("additionalProperties").or(schema.get("unevaluatedProperties"));
        let mut allowed = Vec::new();
        for (pattern, values) in schema["patternProperties"].as_object().into_iter().flatten() {
            add_note(plain, &format!("Takes keys that match `{pattern}`."));
            allowed.push(self.member(values, false));
        }
        allowed.extend(others.filter(|others| **others != false).map(|others| self.member(others, false)));
        if !allowed.is_empty() {
            plain["additionalProperties"] = union(allowed);
        } else if others.is_some() {
            plain["additionalProperties"] = false.into();
        }
    }

    fn add_items(&mut self, plain: &mut Value, schema: &'a Value) {
        let mut items: Vec<_> = list(schema, "prefixItems").iter().map(|item| self.member(item, false)).collect();
        if items.iter().any(|item| *item != items[0]) {
            let names: Vec<_> = items.iter().map(|item| item["type"].as_str().unwrap_or("value")).collect();
            add_note(plain, &format!("Its items, in order: {}.", names.join(", ")));
        }
        items.extend(schema.get("items").filter(|items| **items != false).map(|items| self.member(items, false)));
        if !items.is_empty() {
            plain["items"] = union(items);
        } else if schema["type"] == "array" || list(schema, "type").contains(&"array".into()) {
            plain["items"] = json!({});
        }
    }
}

/// Turns a list of types into one type, or a branch for each.
fn split_types(plain: &mut Value) {
    let Some(types) = plain["type"].as_array() else { return };
    match &types.iter().filter(|name| *name != "null").cloned().collect::<Vec<_>>()[..] {
        [] => plain["type"] = "null".into(),
        [only] => plain["type"] = only.clone(),
        several => {
            take(plain, "type");
            let branches = several.iter().map(|name| match name.as_str() {
                Some("array") => json!({"type": name, "items": take(plain, "items")}),
                _ => json!({"type": name}),
            });
            plain["anyOf"] = branches.collect::<Value>();
        }
    }
}
