//! A tool's arguments: reading them from the command line, and saying how to write them.

use serde_json::{Map, Value, json};

use super::{
    parse, plain,
    schema::{Variant, variants},
};
use crate::{distinct::distinct, options::Pair};

/// Reads the arguments as the variant of the schema that they fit with the fewest required ones missing. An argument
/// that the schema does not allow is taken for a typing mistake.
pub fn arguments(pairs: &[Pair], schema: &Value) -> Result<Map<String, Value>, String> {
    let variants = variants(schema, schema);
    let fitting =
        variants.iter().filter_map(|variant| Some((variant, read(pairs, std::slice::from_ref(variant), schema).ok()?)));
    let lacking = |(variant, arguments): &(&Variant, Map<_, _>)| {
        variant.required().filter(|name| !arguments.contains_key(*name)).count()
    };
    if let Some((_, arguments)) = fitting.min_by_key(lacking) {
        return Ok(arguments);
    }
    // An argument that no variant allows is reported first. If there is none, each argument is right and their
    // combination is not.
    read(pairs, &variants, schema)?;
    Err(format!("the arguments fit none of the tool's variants:\n {}", usages(schema).join("\n ")))
}

/// Each argument may be of any of these variants.
fn read(pairs: &[Pair], variants: &[Variant], root: &Value) -> Result<Map<String, Value>, String> {
    let known: Vec<_> = variants.iter().flat_map(Variant::properties).collect();
    let others = variants.iter().find_map(|variant| variant.keyword("additionalProperties"));
    let others = match others {
        Some(others) => (others.is_object() || *others == true).then_some(others),
        None => has_no_properties(root).then_some(&Value::Null),
    };
    let mut arguments = Map::new();
    for (written, text) in pairs {
        let json_name = written.strip_suffix(':').filter(|_| known.iter().all(|(name, _)| name != written));
        let name = json_name.unwrap_or(written);
        let mut schemas: Vec<_> = known.iter().filter(|(known, _)| *known == name).map(|(_, schema)| *schema).collect();
        if schemas.is_empty() {
            schemas
                .push(others.ok_or_else(|| format!("the tool has no argument `{name}`; it has: {}", names(&known)))?);
        }
        let value = match json_name {
            Some(_) => serde_json::from_str(text).map_err(|error| format!("must be JSON after `:=` ({error})")),
            None => parse(text, &json!({"anyOf": schemas}), root),
        };
        if arguments.insert(name.into(), value.map_err(|why| format!("the argument `{name}` {why}"))?).is_some() {
            return Err(format!("the argument `{name}` is given twice"));
        }
    }
    Ok(arguments)
}

fn has_no_properties(schema: &Value) -> bool {
    variants(schema, schema).iter().all(|variant| variant.properties().is_empty())
}

fn names(properties: &[(&str, &Value)]) -> String {
    distinct(properties.iter().map(|(name, _)| name.to_string())).join(", ")
}

/// What follows the tool's name in a call of each variant, such as ` id=STRING [limit=INTEGER]`.
pub fn usages(schema: &Value) -> Vec<String> {
    let usage = |variant: &Variant| {
        let argument = |(name, property)| match variant.required().any(|required| required == name) {
            true => format!(" {name}={}", placeholder(property, schema)),
            false => format!(" [{name}={}]", placeholder(property, schema)),
        };
        variant.properties().into_iter().map(argument).collect()
    };
    distinct(variants(schema, schema).iter().map(usage))
}

/// What a usage shows for an argument: its types, or its one value if it is a union's tag.
fn placeholder(property: &Value, root: &Value) -> String {
    let variants = variants(property, root);
    if let [variant] = &variants[..]
        && let [(only, _)] = variant.options()[..]
    {
        return plain(only);
    }
    let types = variants.iter().flat_map(|variant| match variant.types() {
        types if types.is_empty() => variant.options().iter().map(|(value, _)| type_of(value)).collect(),
        types => types,
    });
    let types = distinct(types.filter(|kind| *kind != "null").map(str::to_uppercase));
    if types.is_empty() { "VALUE".into() } else { types.join("|") }
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn given(words: &str, schema: &Value) -> Result<Value, String> {
        let pairs = words
            .split_whitespace()
            .map(|word| word.split_once('=').unwrap())
            .map(|(name, text)| (name.into(), text.into()));
        arguments(&pairs.collect::<Vec<_>>(), schema).map(Value::from)
    }

    fn shapes() -> Value {
        let variant = |kind: &str, size: &str| {
            json!({
                "properties": {"kind": {"const": kind}, "size": {"type": size}, kind: {"type": "boolean"}},
                "required": ["kind", "size"],
            })
        };
        json!({
            "properties": {"note": {"anyOf": [{"type": "null"}, {"type": "string"}]}},
            "oneOf": [{"$ref": "#/$defs/shirt"}, variant("shoe", "integer")],
            "$defs": {"shirt": variant("shirt", "string")},
        })
    }

    #[test]
    fn each_variant_of_a_union_gives_its_own_types() {
        assert_eq!(given("kind=shirt size=42", &shapes()), Ok(json!({"kind": "shirt", "size": "42"})));
        assert_eq!(given("size=42 kind=shoe note=7", &shapes()), Ok(json!({"kind": "shoe", "size": 42, "note": "7"})));
    }

    #[test]
    fn what_fits_no_variant_is_named() {
        for (words, says) in [
            ("kind=hat", r#"`kind` must be one of "shirt", "shoe""#),
            ("kind=shoe colour=red", "no argument `colour`; it has: note, kind, size, shirt, shoe"),
            ("kind=shoe size=large", "none of the tool's variants:\n  [note=STRING] kind=shirt size=STRING"),
            ("kind=shoe shirt=yes", "none of the tool's variants"),
            ("kind=shoe size:=large", "`size` must be JSON"),
        ] {
            let error = given(words, &shapes()).unwrap_err();
            assert!(error.contains(says), "{words}: {error}");
        }
    }

    #[test]
    fn json_after_a_colon_is_sent_as_it_is() {
        let schema = json!({"properties": {"id": {"type": ["string", "integer", "null"]}, "odd:": {"type": "string"}}});
        for (words, expected) in [
            ("id=7", json!({"id": "7"})),
            ("id:=7", json!({"id": 7})),
            ("id:=null", json!({"id": null})),
            ("odd:=7", json!({"odd:": "7"})),
        ] {
            assert_eq!(given(words, &schema), Ok(expected));
        }
    }

    #[test]
    fn a_usage_names_the_types_of_optional_arguments() {
        let optional = |schema| json!({"anyOf": [schema, {"type": "null"}]});
        let schema = json!({
            "properties": {
                "a": optional(json!({"type": "integer"})),
                "b": {"type": ["null", "boolean"]},
                "c": optional(json!({"$ref": "#/$defs/colour"})),
                "d": {"type": ["string", "number"]},
                "e": {},
            },
            "$defs": {"colour": {"enum": ["red", "blue"]}},
        });
        assert_eq!(usages(&schema), [" [a=INTEGER] [b=BOOLEAN] [c=STRING] [d=STRING|NUMBER] [e=VALUE]"]);
    }

    #[test]
    fn a_schema_that_refers_to_itself_many_times_is_still_read() {
        let many = |name: usize| json!({"anyOf": vec![json!({"$ref": format!("#/$defs/{}", (name + 1) % 30)}); 20]});
        let definitions: Map<_, _> = (0..30).map(|name| (name.to_string(), many(name))).collect();
        let schema = json!({"properties": {"a": {"$ref": "#/$defs/0"}}, "$defs": definitions});
        assert_eq!(given("a=1", &schema), Ok(json!({"a": 1})));
    }
}
