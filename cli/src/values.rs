//! From text on the command line to JSON of the type that a schema names.

use serde_json::{Map, Value};

use crate::options::Pair;

const DEEPEST: usize = 8;

/// The schema, and those that it refers to or is a union of.
fn alternatives<'a>(schema: &'a Value, root: &'a Value, depth: usize) -> Vec<&'a Value> {
    let referred = schema["$ref"].as_str().and_then(|path| root.pointer(path.strip_prefix('#')?));
    let members = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
    let inner = referred.into_iter().chain(members).filter(|_| depth < DEEPEST);
    [schema].into_iter().chain(inner.flat_map(|inner| alternatives(inner, root, depth + 1))).collect()
}

/// Each option's value and title.
fn options<'a>(alternatives: &[&'a Value]) -> Vec<(&'a Value, Option<&'a str>)> {
    let of = |schema: &&'a Value| {
        let schema: &'a Value = schema;
        let listed = schema["enum"].as_array().into_iter().flatten().enumerate();
        let listed = listed.map(move |(index, value)| (value, schema["enumNames"][index].as_str()));
        listed.chain(schema.get("const").map(|value| (value, schema["title"].as_str())))
    };
    alternatives.iter().flat_map(of).collect()
}

pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

pub fn parse(text: &str, schema: &Value, root: &Value) -> Result<Value, String> {
    let alternatives = alternatives(schema, root, 0);
    let types: Vec<_> = alternatives
        .iter()
        .flat_map(|schema| schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice))
        .filter_map(Value::as_str)
        .collect();
    let (trimmed, lower) = (text.trim(), text.trim().to_lowercase());

    let options = options(&alternatives);
    let exact: Vec<_> = options.iter().filter(|(value, _)| plain(value) == text).collect();
    let alike = options.iter().filter(|(value, title)| {
        plain(value).to_lowercase() == lower || title.is_some_and(|title| title.to_lowercase() == lower)
    });
    if let [(only, _)] = if exact.is_empty() { alike.collect() } else { exact }[..] {
        return Ok((*only).clone());
    }
    let is_open = |schema: &&Value| {
        schema["type"] != "null"
            && !schema["type"].is_null()
            && ["enum", "const", "oneOf"].iter().all(|keyword| schema[keyword].is_null())
    };
    if !options.is_empty() && !alternatives.iter().any(is_open) {
        return Err(format!(
            "must be one of {}",
            options.iter().map(|(value, _)| value.to_string()).collect::<Vec<_>>().join(", ")
        ));
    }

    let json = serde_json::from_str::<Value>(trimmed).ok();
    let number = || {
        trimmed.parse::<i64>().map(Value::from).ok().or(json.clone().filter(Value::is_number)).or(trimmed
            .parse::<f64>()
            .ok()
            .filter(|n| n.is_finite())
            .map(Value::from))
    };
    let as_type = |kind: &str| match kind {
        "string" => Some(Ok(text.into())),
        // As a whole number, "1.000" is one in some countries and a thousand in others.
        "integer" if trimmed.rsplit_once('.').is_some_and(|(_, end)| end.len() == 3) => None,
        "integer" => number()
            .and_then(|n| {
                if n.is_f64() {
                    n.as_f64().filter(|n| n.fract() == 0.0 && n.abs() < 9e15).map(|n| (n as i64).into())
                } else {
                    Some(n)
                }
            })
            .map(Ok),
        "number" => number().map(Ok),
        "boolean" => [("true", true), ("yes", true), ("false", false), ("no", false)]
            .iter()
            .find(|(word, _)| *word == lower)
            .map(|(_, truth)| Ok((*truth).into())),
        "null" => (lower == "null" || lower.is_empty()).then_some(Ok(Value::Null)),
        "object" => json.clone().filter(Value::is_object).map(Ok),
        "array" if trimmed.starts_with('[') => json.clone().map(Ok),
        "array" => {
            let items = alternatives.iter().find_map(|schema| schema.get("items")).unwrap_or(&Value::Null);
            Some(
                trimmed
                    .split(',')
                    .filter(|_| !trimmed.is_empty())
                    .map(|item| parse(item.trim(), items, root))
                    .collect(),
            )
        }
        _ => None,
    };
    if types.is_empty() {
        return Ok(json.unwrap_or_else(|| text.into()));
    }
    // Where text is allowed it stays text, so that "007" and "null" arrive as typed.
    let order = ["string", "integer", "number", "boolean", "null", "object", "array"];
    let parsed = order.into_iter().filter(|kind| types.contains(kind)).find_map(as_type);
    parsed.unwrap_or_else(|| {
        Err(format!("must be {}", types.iter().map(|kind| describe(kind)).collect::<Vec<_>>().join(" or ")))
    })
}

fn describe(kind: &str) -> &str {
    match kind {
        "integer" => "a whole number without separators",
        "number" => "a number such as 1234.5",
        "boolean" => "true or false",
        "object" => "a JSON object",
        "array" => "a JSON array, or values between commas",
        other => other,
    }
}

/// A tool's arguments. One that the schema does not name is taken for a slip of the hand.
pub fn arguments(pairs: &[Pair], schema: &Value) -> Result<Map<String, Value>, String> {
    let objects = alternatives(schema, schema, 0);
    let known: Vec<_> = objects.iter().filter_map(|object| object["properties"].as_object()).flatten().collect();
    let others = &schema["additionalProperties"];
    let takes_others = others.is_object() || *others == true || (known.is_empty() && others.is_null());
    let mut arguments = Map::new();
    for (name, text) in pairs {
        let property = known.iter().find(|(known, _)| *known == name).map(|(_, property)| *property);
        let property = property.or(takes_others.then_some(others)).ok_or_else(|| {
            format!(
                "the tool has no argument `{name}`; it has: {}",
                known.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ")
            )
        })?;
        let value = parse(text, property, schema).map_err(|why| format!("the argument `{name}` {why}"))?;
        if arguments.insert(name.clone(), value).is_some() {
            return Err(format!("the argument `{name}` is given twice"));
        }
    }
    Ok(arguments)
}

pub fn required(schema: &Value) -> impl Iterator<Item = &str> {
    schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn typed(text: &str, schema: Value) -> Result<Value, String> {
        parse(text, &schema, &json!({"$defs": {"plan": {"type": "string", "enum": ["free", "pro"]}}}))
    }

    #[test]
    fn text_takes_the_schemas_type() {
        let optional = |schema| json!({"anyOf": [schema, {"type": "null"}]});
        for (text, schema, expected) in [
            ("007", json!({"type": "string"}), json!("007")),
            ("null", json!({"type": ["string", "null"]}), json!("null")),
            (" 30.0 ", json!({"type": "integer"}), json!(30)),
            ("18446744073709551615", json!({"type": "integer"}), json!(u64::MAX)),
            (".5", optional(json!({"type": "number"})), json!(0.5)),
            ("False", json!({"type": "boolean"}), json!(false)),
            ("PRO", optional(json!({"$ref": "#/$defs/plan"})), json!("pro")),
            ("Large", json!({"type": "string", "oneOf": [{"const": "l", "title": "Large"}]}), json!("l")),
            ("1, 2", json!({"type": "array", "items": {"type": "integer"}}), json!([1, 2])),
            (r#"{"a": 1}"#, json!({"type": "object"}), json!({"a": 1})),
            ("plain words", json!({}), json!("plain words")),
        ] {
            assert_eq!(typed(text, schema), Ok(expected), "{text}");
        }
    }

    #[test]
    fn what_is_ambiguous_or_wrong_is_refused() {
        for (text, kind) in [
            ("1,000", "integer"),
            ("1.000", "integer"),
            ("2.5", "integer"),
            ("NaN", "number"),
            ("maybe", "boolean"),
            ("[1", "array"),
        ] {
            assert!(typed(text, json!({"type": kind})).is_err(), "{text}");
        }
        assert_eq!(typed("gold", json!({"$ref": "#/$defs/plan"})), Err(r#"must be one of "free", "pro""#.into()));
    }
}
