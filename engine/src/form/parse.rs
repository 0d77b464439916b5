//! From a JSON schema, derived or handwritten, to a form's fields.

use std::sync::Arc;

use serde_json::{Number, Value, json};

use super::{
    Field, FieldKind, Form, Options, SINGLE_FIELD,
    rules::{self, FORMATS},
};

/// A longer first paragraph of a doc comment is a description, not a title.
const LONGEST_TITLE: usize = 60;
const DEEPEST_WRAPPING: usize = 8;
const NOT_FLAT: &str = "is not a string, number, boolean, enum without data, or list of such an enum";

pub fn derived(schema: &Value) -> Result<Arc<Form>, String> {
    if schema["type"] == "object" {
        return Ok(Form::new(fields(schema, true)?, rules::of_answer(schema)?, false));
    }
    let mut only = schema.clone();
    if let Some(only) = only.as_object_mut() {
        only.remove("title");
    }
    let (_, optional) = unwrap(schema, schema, 0)?;
    Ok(Form::new(vec![field(SINGLE_FIELD, &only, schema, !optional, true)?], Vec::new(), true))
}

pub fn raw(schema: &Value) -> Result<Arc<Form>, String> {
    Ok(Form::new(fields(schema, false)?, rules::of_answer(schema)?, false))
}

fn fields(schema: &Value, derived: bool) -> Result<Vec<Field>, String> {
    if ["oneOf", "anyOf", "allOf"].iter().any(|keyword| !schema[keyword].is_null()) {
        return Err("it has alternatives, such as a flattened enum".into());
    }
    let Some(properties) = schema["properties"].as_object() else {
        let is_empty_struct = derived
            && schema["additionalProperties"].as_bool() != Some(true)
            && !schema["additionalProperties"].is_object();
        return if is_empty_struct { Ok(Vec::new()) } else { Err("it has no `properties`".into()) };
    };
    let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
    if let Some(name) = required.iter().find(|name| name.as_str().is_none_or(|name| !properties.contains_key(name))) {
        return Err(format!("it requires {name}, which is not among its properties"));
    }
    let parse = |(name, property): (&String, _)| {
        field(name, property, schema, required.iter().any(|r| r == name), derived)
            .map_err(|why| format!("field `{name}` {why}"))
    };
    properties.iter().map(parse).collect()
}

/// Resolves `$ref`, removes the `null` alternative, and returns whether `null` was allowed. Where the outer and the
/// inner schema have the same keyword, the outer one is shown. An inner constraint that is replaced in this way moves
/// into `allOf`, so that it is still checked.
fn unwrap(schema: &Value, root: &Value, depth: usize) -> Result<(Value, bool), String> {
    let mut outer = schema.as_object().filter(|_| depth < DEEPEST_WRAPPING).ok_or(NOT_FLAT)?.clone();
    let is_null =
        |value: &Value| value.is_null() || value["type"] == "null" || value.get("const") == Some(&Value::Null);
    let mut nullable = false;
    for keyword in ["type", "enum", "anyOf", "oneOf"] {
        if let Some(Value::Array(items)) = outer.get_mut(keyword) {
            let before = items.len();
            items.retain(|item| !(is_null(item) || (keyword == "type" && item == "null")));
            nullable |= items.len() < before;
            if let ("type", [only]) = (keyword, &items[..]) {
                outer[keyword] = only.clone();
            }
        }
    }
    let wrapper = ["anyOf", "allOf"].into_iter().find(|keyword| {
        let choices = outer.get(*keyword).and_then(Value::as_array).map(Vec::as_slice);
        matches!(choices, Some([only]) if only["const"].is_null())
    });
    let inner = match (outer.remove("$ref"), wrapper) {
        (Some(Value::String(path)), _) => path.strip_prefix('#').and_then(|path| root.pointer(path)).cloned(),
        (_, Some(keyword)) => outer.remove(keyword).map(|mut only| only[0].take()),
        _ => return Ok((outer.into(), nullable)),
    };
    let (mut inner, inner_nullable) = unwrap(&inner.ok_or(NOT_FLAT)?, root, depth + 1)?;
    let mut overruled = Vec::new();
    for (keyword, value) in outer {
        let differs = inner.get(&keyword).is_some_and(|own| *own != value);
        if differs && rules::is_constraint(&keyword) {
            overruled.push(json!({&keyword: inner[&keyword]}));
        }
        inner[keyword] = value;
    }
    if !overruled.is_empty() {
        overruled.extend(inner["allOf"].as_array().into_iter().flatten().cloned());
        inner["allOf"] = overruled.into();
    }
    Ok((inner, nullable || inner_nullable))
}

fn field(name: &str, schema: &Value, root: &Value, required: bool, derived: bool) -> Result<Field, String> {
    let (mut schema, _) = unwrap(schema, root, 0)?;
    if schema["type"] == "array" {
        schema["items"] = unwrap(&schema["items"], root, 0)?.0;
    }
    let (title, description) = wording(&schema, derived);
    let kind = kind(&schema)?;
    let rules = rules::of_field(&schema, &kind, root)?;
    let mut field = Field { title, description, required, rules, ..Field::new(name, kind) };
    field.default = schema.get("default").cloned();
    field.drop_unusable_default();
    Ok(field)
}

/// A doc comment arrives as a description. Its first paragraph, if short, becomes the title.
fn wording(schema: &Value, derived: bool) -> (Option<String>, Option<String>) {
    let (title, description) = (schema["title"].as_str(), schema["description"].as_str());
    let (true, Some(comment)) = (derived, description) else {
        return (title.map(Into::into), description.map(Into::into));
    };
    let mut paragraphs: Vec<_> = comment.split("\n\n").map(one_line).collect();
    let title = match title {
        None if paragraphs[0].chars().count() <= LONGEST_TITLE => Some(as_title(&paragraphs.remove(0))),
        title => title.map(Into::into),
    };
    (title, (!paragraphs.is_empty()).then(|| paragraphs.join("\n\n")))
}

fn one_line(paragraph: &str) -> String {
    paragraph.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn as_title(paragraph: &str) -> String {
    one_line(paragraph.strip_suffix('.').unwrap_or(paragraph))
}

fn kind(schema: &Value) -> Result<FieldKind, String> {
    if let Some(options) = options(schema)? {
        return Ok(FieldKind::One(options));
    }
    let count = |keyword: &str| schema[keyword].as_u64().map(|count| count.min(u32::MAX.into()));
    match schema["type"].as_str() {
        Some("string") => Ok(FieldKind::Text {
            min: count("minLength"),
            max: count("maxLength"),
            format: FORMATS.iter().map(|(format, _)| *format).find(|format| schema["format"] == *format),
        }),
        Some("number") => {
            let bound = |keyword: &str| schema[keyword].as_number().cloned();
            Ok(FieldKind::Number { integer: false, min: bound("minimum"), max: bound("maximum") })
        }
        Some("integer") => {
            // The wire has room for an `i64`; a bound beyond that becomes a rule.
            let bound = |keyword: &str, round: fn(f64) -> f64| {
                let rounded = || schema[keyword].as_f64().map(round).filter(|bound| bound.abs() < i64::MAX as f64);
                schema[keyword].as_i64().or_else(|| rounded().map(|bound| bound as i64)).map(Number::from)
            };
            Ok(FieldKind::Number { integer: true, min: bound("minimum", f64::ceil), max: bound("maximum", f64::floor) })
        }
        Some("boolean") => Ok(FieldKind::Boolean),
        Some("array") => {
            let options = options(&schema["items"])?.ok_or(NOT_FLAT)?;
            Ok(FieldKind::Many { options, min: count("minItems"), max: count("maxItems") })
        }
        _ => Err(NOT_FLAT.into()),
    }
}

fn strings(list: &Value) -> Result<Vec<String>, String> {
    serde_json::from_value(list.clone()).map_err(|_| "has options that are not strings".into())
}

fn options(schema: &Value) -> Result<Option<Options>, String> {
    if let Some(values) = schema.get("enum") {
        let titles = schema.get("enumNames").map(strings).transpose()?;
        let enum_names = titles.is_some();
        return Options::new(strings(values)?, titles, enum_names).map(Some);
    }
    if let Some(only) = schema["const"].as_str() {
        return Options::new(vec![only.into()], None, false).map(Some);
    }
    let Some(variants) = schema["oneOf"].as_array().or(schema["anyOf"].as_array()) else { return Ok(None) };
    let (mut values, mut titles) = (Vec::new(), Vec::new());
    for variant in variants {
        // schemars gathers the variants that have no doc comment in one `enum`.
        let comment = variant["description"].as_str().and_then(|comment| comment.split("\n\n").next()).map(as_title);
        let title = variant["title"].as_str().map(String::from).or(comment);
        for value in options(variant)?.ok_or(NOT_FLAT)?.values {
            titles.push(title.clone().unwrap_or_else(|| value.clone()));
            values.push(value);
        }
    }
    let titled = titles != values || variants.iter().any(|variant| variant["title"].is_string());
    Options::new(values, titled.then_some(titles), false).map(Some)
}
