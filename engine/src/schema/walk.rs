//! Finding the schemas inside a schema, and not mistaking data, such as a `default`, for one.

use std::collections::HashSet;

use percent_encoding::percent_decode_str;
use serde_json::Value;

/// Keywords whose value is a schema or a list of schemas.
const HOLDING_SCHEMAS: [&str; 16] = [
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "contentSchema",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];

/// Keywords whose value maps names to schemas.
const NAMING_SCHEMAS: [&str; 6] =
    ["$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"];

/// The schemas directly inside this one, each with its keyword and any name that it has there.
pub fn subschemas(schema: &Value) -> Vec<(&str, Option<&str>, &Value)> {
    let mut found = Vec::new();
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let keyword = keyword.as_str();
        match value {
            Value::Object(named) if NAMING_SCHEMAS.contains(&keyword) => {
                found.extend(named.iter().map(|(name, one)| (keyword, Some(name.as_str()), one)));
            }
            _ if !HOLDING_SCHEMAS.contains(&keyword) => {}
            Value::Array(several) => found.extend(several.iter().map(|one| (keyword, None, one))),
            one => found.push((keyword, None, one)),
        }
    }
    found
}

/// Edits each schema directly inside this one, given its keyword.
pub fn edit_subschemas(schema: &mut Value, mut edit: impl FnMut(&str, &mut Value)) {
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        let keyword = keyword.as_str();
        match value {
            Value::Object(named) if NAMING_SCHEMAS.contains(&keyword) => {
                named.values_mut().for_each(|one| edit(keyword, one));
            }
            _ if !HOLDING_SCHEMAS.contains(&keyword) => {}
            Value::Array(several) => several.iter_mut().for_each(|one| edit(keyword, one)),
            one => edit(keyword, one),
        }
    }
}

/// The schema and every schema inside it. No reference is followed.
pub fn descendants(schema: &Value) -> impl Iterator<Item = &Value> {
    let mut unseen = vec![schema];
    std::iter::from_fn(move || {
        let next = unseen.pop()?;
        unseen.extend(subschemas(next).into_iter().map(|(.., one)| one));
        Some(next)
    })
}

/// The members of a keyword's list, if it has one.
pub fn list<'a>(schema: &'a Value, keyword: &str) -> &'a [Value] {
    schema[keyword].as_array().map_or(&[], Vec::as_slice)
}

/// What the schema's `$ref` points to, if that is a pointer or an anchor in the same document.
pub fn referred<'a>(schema: &Value, root: &'a Value) -> Option<&'a Value> {
    let fragment = percent_decode_str(schema["$ref"].as_str()?.strip_prefix('#')?).decode_utf8().ok()?;
    root.pointer(&fragment).or_else(|| descendants(root).find(|part| part["$anchor"] == *fragment))
}

/// Whether the schema applies again somewhere inside a value that it applies to.
pub fn is_recursive(schema: &Value, root: &Value) -> bool {
    let (mut unseen, mut seen) = (vec![schema], HashSet::new());
    while let Some(next) = unseen.pop() {
        let applied = subschemas(next).into_iter().filter(|(keyword, ..)| !["$defs", "definitions"].contains(keyword));
        for inner in applied.map(|(.., one)| one).chain(referred(next, root)) {
            if std::ptr::eq(inner, schema) {
                return true;
            }
            if seen.insert(std::ptr::from_ref(inner)) {
                unseen.push(inner);
            }
        }
    }
    false
}

/// Whether any part is recursive, or has a reference that cannot be followed to find out.
pub fn may_recurse(root: &Value) -> bool {
    let mut seen = HashSet::new();
    let mut referring = descendants(root)
        .filter(|part| ["$ref", "$dynamicRef", "$recursiveRef"].iter().any(|keyword| part.get(keyword).is_some()));
    referring.any(|part| {
        referred(part, root).is_none_or(|target| seen.insert(std::ptr::from_ref(target)) && is_recursive(target, root))
    })
}
