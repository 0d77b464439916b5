//! From a form's fields to the subset of JSON Schema that a protocol version has.

use rmcp::model::ElicitationSchema;
use serde_json::{Map, Value, json, value::RawValue};

use super::{Field, FieldKind, Options};
use crate::json;

pub fn schema(fields: &[Field], simple: bool) -> Box<RawValue> {
    let mut shown = Vec::new();
    for field in fields {
        match field.as_checkboxes().filter(|_| simple) {
            Some(checkboxes) => shown.extend(checkboxes.map(|(_, checkbox)| checkbox)),
            None => shown.push(field.clone()),
        }
    }
    let properties: Map<_, _> = shown.iter().map(|field| (field.name.clone(), property(field, simple))).collect();
    let required: Vec<_> = shown.iter().filter(|field| field.required).map(|field| &field.name).collect();
    let schema = json!({"type": "object", "properties": properties, "required": required});
    let schema: ElicitationSchema =
        serde_json::from_value(schema).expect("a parsed field lowers to one of the specification's shapes");
    json::raw(&schema)
}

fn property(field: &Field, simple: bool) -> Value {
    let mut property = match &field.kind {
        FieldKind::Text { min, max, format } => {
            json!({"type": "string", "minLength": min, "maxLength": max, "format": format})
        }
        FieldKind::Number { integer, min, max } => {
            json!({"type": if *integer { "integer" } else { "number" }, "minimum": min, "maximum": max})
        }
        FieldKind::Boolean => json!({"type": "boolean"}),
        FieldKind::One(options) => match titled(options).filter(|_| !simple && !options.enum_names) {
            Some(titled) => json!({"type": "string", "oneOf": titled}),
            None => json!({"type": "string", "enum": options.values, "enumNames": options.titles}),
        },
        FieldKind::Many { options, min, max } => {
            let items = match titled(options) {
                Some(titled) => json!({"anyOf": titled}),
                None => json!({"type": "string", "enum": options.values}),
            };
            json!({"type": "array", "items": items, "minItems": min, "maxItems": max})
        }
    };
    property["title"] = json!(field.title);
    property["description"] = json!(field.description);
    if !simple || matches!(field.kind, FieldKind::Boolean) {
        let too_large =
            |default: &&Value| matches!(field.kind, FieldKind::Number { integer: true, .. }) && !default.is_i64();
        property["default"] = json!(field.default.as_ref().filter(|default| !too_large(default)));
    }
    if let Some(keywords) = property.as_object_mut() {
        keywords.retain(|_, value| !value.is_null());
    }
    property
}

fn titled(options: &Options) -> Option<Vec<Value>> {
    let pairs = options.values.iter().zip(options.titles.as_ref()?);
    Some(pairs.map(|(value, title)| json!({"const": value, "title": title})).collect())
}
