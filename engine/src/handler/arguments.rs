//! An item's input schema, and the cleaning and check of a client's arguments against it.

use rmcp::model::ErrorCode;
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::Type;
use crate::{error::Failure, item::Item, json, schema::Checker};

#[derive(Clone, Debug)]
pub struct ArgumentsType {
    pub of: Type,
    pub schema: fn() -> Value,
    fits: fn(&Value) -> Result<(), String>,
}

impl ArgumentsType {
    pub fn of<T: DeserializeOwned + JsonSchema + 'static>() -> Self {
        Self {
            of: Type::of::<T>(),
            schema: || schema_for::<T>(SchemaSettings::draft2020_12()),
            fits: |arguments| json::decode::<T>(arguments).map(drop),
        }
    }
}

/// The schema of `T`, without the Rust type's name and without formats such as `uint32`, which validators complain of.
pub fn schema_for<T: JsonSchema>(settings: SchemaSettings) -> Value {
    let drop_number_format = |schema: &mut Schema| {
        let format = schema.get("format").and_then(Value::as_str).unwrap_or_default();
        if ["int", "uint", "float", "double"].contains(&format.trim_end_matches(|c: char| c.is_ascii_digit())) {
            schema.remove("format");
        }
    };
    let settings =
        settings.with(|settings| settings.meta_schema = None).with_transform(RecursiveTransform(drop_number_format));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.to_value()
}

/// How arguments may differ from what their schema says.
#[derive(Clone, Copy)]
pub enum Reading {
    Strict,
    /// Text may be parsed as JSON, as long as the arguments then have at most this many values in all.
    Lenient {
        most_values: usize,
    },
    /// A prompt's arguments and a template's variables can only be text.
    Text,
    /// The arguments are left as they came, for another server to check.
    Raw,
}

pub struct Arguments {
    /// The exact schema, which may not be the listed one.
    pub schema: Value,
    /// Absent if the arguments are raw, and so not checked.
    checker: Option<Checker>,
    /// The `Args` of the handler and of its resolvers.
    types: Vec<ArgumentsType>,
    reading: Reading,
}

fn allows(property: &Value, kind: &str) -> bool {
    property["type"] == kind || property["type"].as_array().is_some_and(|kinds| kinds.iter().any(|one| one == kind))
}

impl Arguments {
    pub fn new(schema: Value, types: Vec<ArgumentsType>, reading: Reading) -> Result<Self, String> {
        if let Reading::Raw = reading {
            return Ok(Self { schema, checker: None, types, reading });
        }
        let is_object = schema.as_object().is_some_and(|schema| schema.get("type").is_none_or(|kind| kind == "object"));
        if !is_object {
            return Err("its arguments must be an object: put them in a struct with named fields".into());
        }
        let checker = Checker::new(&schema).map_err(|why| format!("its input schema is invalid: {why}"))?;
        Ok(Self { schema, checker: Some(checker), types, reading })
    }

    /// Says what a resolver's `Args` has that these arguments lack.
    pub fn lack_for(&self, wanted: &ArgumentsType) -> Option<String> {
        let wanted = (wanted.schema)();
        wanted["properties"].as_object()?.iter().find_map(|(name, property)| {
            let Some(offered) = self.schema["properties"].get(name) else {
                return Some(format!("the argument `{name}`"));
            };
            let kind = offered["type"].as_str().filter(|_| !property["type"].is_null())?;
            let fits = allows(property, kind) || (kind == "integer" && allows(property, "number"));
            (!fits).then(|| format!("the argument `{name}` as {}", property["type"]))
        })
    }

    /// Cleans the arguments into the value that is approved, digested and run. It is idempotent.
    pub fn normalize(&self, mut arguments: Map<String, Value>) -> Value {
        if let Reading::Raw = self.reading {
            return arguments.into();
        }
        if let Reading::Text = self.reading {
            arguments.retain(|name, value| {
                let property = &self.schema["properties"][name];
                let is_scalar = ["integer", "number", "boolean"].iter().any(|kind| allows(property, kind));
                let Some(text) = value.as_str().filter(|_| is_scalar).map(str::trim) else { return true };
                let given = !text.is_empty();
                if let Ok(parsed @ (Value::Number(_) | Value::Bool(_))) = serde_json::from_str(&text.to_lowercase()) {
                    *value = parsed;
                }
                given
            });
        }
        let mut arguments = arguments.into();
        json::drop_zero_fractions(&mut arguments);
        if let (Reading::Lenient { most_values }, Some(checker)) = (self.reading, &self.checker) {
            checker.clean(&mut arguments, most_values);
        }
        arguments
    }

    pub fn check(&self, item: &Item, arguments: &Value) -> Result<(), Failure> {
        // The schema is checked before the Rust types. serde names no field inside a tagged or flattened type, and can
        // take exponential time to refuse a recursive untagged one.
        let fits_types = |()| self.types.iter().try_for_each(|each| (each.fits)(arguments));
        let checked = self.checker.as_ref().map_or(Ok(()), |checker| checker.check(arguments));
        checked.and_then(fits_types).map_err(|why| {
            let why: String = why.chars().take(500).collect();
            Failure::new(format!("Invalid arguments for {item}: {why}")).code(ErrorCode::INVALID_PARAMS)
        })
    }
}
