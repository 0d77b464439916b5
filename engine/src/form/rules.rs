//! What a form's schema demands beyond its fields' kinds, bounds and options. Answers are checked against all of it,
//! although no form can show it.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::FieldKind;
use crate::schema::validator_options;

/// The formats that a form can name, and what each asks for.
pub const FORMATS: [(&str, &str); 4] = [
    ("email", "an email address"),
    ("uri", "a URI such as https://example.com"),
    ("date", "a date written as YYYY-MM-DD"),
    ("date-time", "a date and time written as YYYY-MM-DDThh:mm:ssZ"),
];

/// Each keyword that can refuse a field's value.
const ON_FIELDS: [&str; 22] = [
    "allOf",
    "anyOf",
    "const",
    "contains",
    "enum",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "format",
    "if",
    "items",
    "maxItems",
    "maxLength",
    "maximum",
    "minItems",
    "minLength",
    "minimum",
    "multipleOf",
    "not",
    "oneOf",
    "pattern",
    "prefixItems",
    "type",
];

/// Each keyword that can refuse an answer whose fields are all valid. Unknown fields have been dropped by then.
const ON_ANSWERS: [&str; 12] = [
    "$ref",
    "const",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "enum",
    "if",
    "maxProperties",
    "minProperties",
    "not",
    "patternProperties",
    "propertyNames",
];

#[derive(Debug)]
pub struct Rule {
    demand: String,
    validator: jsonschema::Validator,
}

/// What the first rule that the value breaks demands.
pub fn broken<'a>(rules: &'a [Arc<Rule>], value: &Value) -> Option<&'a str> {
    rules.iter().find(|rule| !rule.validator.is_valid(value)).map(|rule| rule.demand.as_str())
}

pub fn is_constraint(keyword: &str) -> bool {
    ON_FIELDS.contains(&keyword)
}

pub fn of_answer(root: &Value) -> Result<Vec<Arc<Rule>>, String> {
    let present = ON_ANSWERS.into_iter().filter(|keyword| root.get(keyword).is_some());
    present.map(|keyword| compile(keyword, root, root).map_err(|why| format!("it {why}"))).collect()
}

/// The rules of one field. The caller must already have unwrapped `$ref` and `null` in `schema` and in its `items`.
pub fn of_field(schema: &Value, kind: &FieldKind, root: &Value) -> Result<Vec<Arc<Rule>>, String> {
    let mut rest = unenforced(schema, kind);
    if let FieldKind::Many { options, .. } = kind {
        let of_items = unenforced(&schema["items"], &FieldKind::One(options.clone()));
        rest.extend((!of_items.is_empty()).then(|| ("items".into(), of_items.into())));
    }
    let rest = Value::from(rest);
    let present = ON_FIELDS.into_iter().filter(|keyword| rest.get(keyword).is_some());
    present.map(|keyword| compile(keyword, &rest, root)).collect()
}

/// The constraints that the kind does not check by itself. Most fields have none, and so need no validator.
fn unenforced(schema: &Value, kind: &FieldKind) -> Map<String, Value> {
    let is_enforced = |keyword: &str, value: &Value| match (keyword, kind) {
        ("type", _) | ("items", FieldKind::Many { .. }) => true,
        // Any other format is only an annotation.
        ("format", _) => !FORMATS.iter().any(|(format, _)| value == format),
        ("minLength" | "maxLength", FieldKind::Text { .. }) | ("minItems" | "maxItems", FieldKind::Many { .. }) => {
            value.is_u64()
        }
        ("minimum", FieldKind::Number { min, .. }) => min.is_some(),
        ("maximum", FieldKind::Number { max, .. }) => max.is_some(),
        // The options come from the first of these, and may be replaced at run time.
        (_, FieldKind::One(_)) => {
            ["enum", "const", "oneOf", "anyOf"].into_iter().find(|source| schema.get(source).is_some()) == Some(keyword)
        }
        _ => false,
    };
    let is_left = |(keyword, value): &(&String, &Value)| {
        let is_companion = ON_FIELDS.iter().any(|other| companions(other).contains(&keyword.as_str()));
        // A schema that is made with `json!` has `null` for a bound that is `None`.
        let is_given = !value.is_null() || *keyword == "const";
        is_given && (is_companion || (is_constraint(keyword) && !is_enforced(keyword, value)))
    };
    schema.as_object().into_iter().flatten().filter(is_left).map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// The keywords that mean something only beside this one.
fn companions(keyword: &str) -> &'static [&'static str] {
    match keyword {
        "if" => &["then", "else"],
        "contains" => &["minContains", "maxContains"],
        _ => &[],
    }
}

fn compile(keyword: &str, schema: &Value, root: &Value) -> Result<Arc<Rule>, String> {
    let keywords = [keyword].into_iter().chain(companions(keyword).iter().copied());
    let mut rule: Value = keywords.filter_map(|keyword| Some((keyword, schema.get(keyword)?.clone()))).collect();
    let value = &rule[keyword];
    let demand = match FORMATS.iter().find(|(format, _)| keyword == "format" && value == format) {
        Some((_, demand)) => format!("must be {demand}"),
        None if keyword == "const" => format!("must be {value}"),
        None if companions(keyword).is_empty() => format!("must satisfy {keyword} {value}"),
        None => format!("must satisfy {rule}"),
    };
    if demand.contains("$ref") {
        // The keywords that a reference can point into are copied along. None of them can refuse a field's value, or an
        // answer whose fields are valid.
        for holder in ["$defs", "definitions", "properties"].into_iter().filter(|holder| root.get(holder).is_some()) {
            rule[holder] = root[holder].clone();
        }
    }
    let validator = validator_options().should_validate_formats(true).build(&rule);
    Ok(Arc::new(Rule { demand, validator: validator.map_err(|error| format!("has an unusable {keyword}: {error}"))? }))
}
