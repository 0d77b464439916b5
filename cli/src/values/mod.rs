//! From text on the command line to JSON of the type that a schema names.

mod arguments;
mod schema;

use serde_json::Value;

use self::schema::{Variant, allows, variants};
pub use self::{
    arguments::{arguments, usages},
    schema::{required, validator},
};

pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

pub fn parse(text: &str, schema: &Value, root: &Value) -> Result<Value, String> {
    read(text, schema, root, true)
}

/// `may_split` is false for an item of a list. If items were split at commas again, a schema whose items are the schema
/// itself would recurse for ever.
fn read(text: &str, schema: &Value, root: &Value, may_split: bool) -> Result<Value, String> {
    let variants = variants(schema, root);
    let options: Vec<_> = variants.iter().flat_map(Variant::options).collect();
    if let Some(chosen) = choose(text, &options) {
        return Ok(chosen.clone());
    }
    let open: Vec<_> = variants.iter().filter(|variant| variant.options().is_empty()).collect();
    if open.iter().any(|variant| variant.types().is_empty()) {
        return Ok(serde_json::from_str(text).unwrap_or_else(|_| text.into()));
    }
    // Where text is allowed it stays text, so that "007" and "null" arrive as typed. Only what is plainly a list or an
    // object comes before it.
    let order: &[_] = match serde_json::from_str(text) {
        Ok(Value::Array(_)) => &["array", "string"],
        Ok(Value::Object(_)) => &["object", "string", "array"],
        _ => &["string", "integer", "number", "boolean", "null", "array"],
    };
    let mut readings: Vec<_> = order
        .iter()
        .filter(|kind| may_split || **kind != "array" || text.starts_with('['))
        .flat_map(|kind| {
            open.iter()
                .filter(|variant| variant.types().contains(kind))
                .filter_map(|variant| read_as(kind, text, variant, root))
        })
        .collect();
    if readings.len() > 1 {
        readings.sort_by_cached_key(|reading| !reading.as_ref().is_ok_and(|value| allows(schema, root, value)));
    }
    readings.into_iter().next().unwrap_or_else(|| Err(format!("must be {}", expectation(&options, &open))))
}

/// The option with this value or, failing that, the only one whose value or title is like it.
fn choose<'a>(text: &str, options: &[(&'a Value, Option<&str>)]) -> Option<&'a Value> {
    if let Some((exact, _)) = options.iter().find(|(value, _)| plain(value) == text) {
        return Some(exact);
    }
    let is_alike = |word: &str| word.to_lowercase() == text.trim().to_lowercase();
    let mut alike = options.iter().filter(|(value, title)| is_alike(&plain(value)) || title.is_some_and(is_alike));
    let (first, _) = alike.next()?;
    alike.all(|(other, _)| other == first).then_some(first)
}

fn read_as(kind: &str, text: &str, variant: &Variant, root: &Value) -> Option<Result<Value, String>> {
    let (trimmed, lower) = (text.trim(), text.trim().to_lowercase());
    let json = serde_json::from_str::<Value>(trimmed).ok();
    let number = || {
        let whole = trimmed.parse::<i64>().map(Value::from).ok().or(json.clone().filter(Value::is_number));
        whole.or(trimmed.parse::<f64>().ok().filter(|number| number.is_finite()).map(Value::from))
    };
    let value = match kind {
        "string" => text.into(),
        // As a whole number, "1.000" is one in some countries and a thousand in others.
        "integer" if trimmed.rsplit_once('.').is_some_and(|(_, end)| end.len() == 3) => return None,
        "integer" => match number()? {
            float if float.is_f64() => {
                (float.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 9e15)? as i64).into()
            }
            whole => whole,
        },
        "number" => number()?,
        "boolean" if matches!(&*lower, "true" | "yes") => true.into(),
        "boolean" if matches!(&*lower, "false" | "no") => false.into(),
        "null" if matches!(&*lower, "null" | "") => Value::Null,
        "object" => json.filter(Value::is_object)?,
        "array" if trimmed.starts_with('[') => json?,
        "array" => {
            let items = variant.keyword("items").unwrap_or(&Value::Null);
            let parts =
                if json.as_ref().is_some_and(Value::is_object) { vec![trimmed] } else { trimmed.split(',').collect() };
            return Some(
                parts
                    .iter()
                    .filter(|_| !trimmed.is_empty())
                    .map(|item| read(item.trim(), items, root, false))
                    .collect(),
            );
        }
        _ => return None,
    };
    Some(Ok(value))
}

fn expectation(options: &[(&Value, Option<&str>)], open: &[&Variant]) -> String {
    let mut options: Vec<_> = options.iter().map(|(value, _)| value.to_string()).collect();
    options.dedup();
    let mut kinds: Vec<_> = open
        .iter()
        .flat_map(|variant| variant.types())
        .filter(|kind| options.is_empty() || *kind != "null")
        .map(describe)
        .collect();
    kinds.dedup();
    let listed = format!("one of {}", options.join(", "));
    (!options.is_empty()).then_some(listed.as_str()).into_iter().chain(kinds).collect::<Vec<_>>().join(" or ")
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
            (r#"{"a": 1, "b": 2}"#, json!({"type": "array", "items": {"type": "object"}}), json!([{"a": 1, "b": 2}])),
        ] {
            assert_eq!(typed(text, schema), Ok(expected), "{text}");
        }
    }

    #[test]
    fn each_variant_of_a_union_can_be_written() {
        let tagged = json!({"oneOf": [{"type": "string", "enum": ["All"]}, {"type": "object"}]});
        let one_or_many = json!({"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]});
        let date_or_days = json!({"anyOf": [{"type": "string", "format": "date"}, {"type": "integer"}]});
        let auto_or_size = json!({"anyOf": [{"const": "auto"}, {"type": "integer"}]});
        for (text, schema, expected) in [
            ("all", &tagged, json!("All")),
            (r#"{"Ids": [1]}"#, &tagged, json!({"Ids": [1]})),
            ("a, b", &one_or_many, json!("a, b")),
            (r#"["a", "b"]"#, &one_or_many, json!(["a", "b"])),
            ("2026-01-31", &date_or_days, json!("2026-01-31")),
            ("30", &date_or_days, json!(30)),
            ("auto", &auto_or_size, json!("auto")),
            ("12", &auto_or_size, json!(12)),
        ] {
            assert_eq!(typed(text, schema.clone()), Ok(expected), "{text}");
        }
        assert_eq!(typed("Some", tagged), Err(r#"must be one of "All" or a JSON object"#.into()));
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
