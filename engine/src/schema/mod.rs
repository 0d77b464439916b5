//! JSON Schemas: checking values against them, cleaning values by them, and listing them plainly.

mod clean;
mod fault;
mod plain;
mod shape;
mod spelling;
#[cfg(test)]
mod tests;
mod walk;

use jsonschema::{ValidationOptions, Validator};
use serde_json::Value;

use self::shape::Shapes;
pub use self::{
    plain::{plain_input, portable_output},
    spelling::{boolean_of, number_of},
    walk::{descendants, referred, subschemas},
};

/// Every validator is built from these. By default `jsonschema` fetches a `$ref` from the network or a file as
/// soon as any crate in the user's build turns its features on.
pub fn validator_options() -> ValidationOptions<'static> {
    jsonschema::options().offline()
}

/// A schema, compiled once.
#[doc(hidden)]
#[expect(missing_debug_implementations)]
pub struct Checker {
    /// Only the validator decides what is valid. The shapes guide cleaning and error messages.
    validator: Validator,
    shapes: Shapes,
    /// `has_unions` and `is_recursive` decide whether the validator's own error is cheap enough to ask for; see
    /// `fault.rs`.
    has_unions: bool,
    is_recursive: bool,
}

impl Checker {
    pub fn new(schema: &Value) -> Result<Self, String> {
        Self::with(validator_options(), schema)
    }

    /// For another server's schema. What its formats allow is that server's to say.
    pub fn of_upstream(schema: &Value) -> Option<Self> {
        Self::with(validator_options().should_validate_formats(false), schema).ok()
    }

    fn with(options: ValidationOptions<'_>, schema: &Value) -> Result<Self, String> {
        Ok(Self {
            validator: options.build(schema).map_err(|error| error.to_string())?,
            shapes: Shapes::of(schema),
            has_unions: walk::descendants(schema).any(|part| part.get("anyOf").or(part.get("oneOf")).is_some()),
            is_recursive: walk::may_recurse(schema),
        })
    }

    /// Converts values that were only sent as another type, such as a number as text. Text is parsed only while the
    /// whole has at most `most_values` values.
    pub fn clean(&self, value: &mut Value, most_values: usize) {
        // A valid value is never changed, not even by dropping a `null`. It means what it says, and waiting calls are
        // bound to its digest.
        if !self.validator.is_valid(value) {
            clean::clean(&self.shapes, value, most_values);
        }
    }

    /// What is wrong with a value that does not fit even once it is [cleaned](Self::clean).
    pub fn misfit(&self, value: &Value, most_values: usize) -> Option<String> {
        let mut cleaned = (!self.validator.is_valid(value)).then(|| value.clone())?;
        clean::clean(&self.shapes, &mut cleaned, most_values);
        self.check(&cleaned).err()
    }

    /// The error names the field at fault, and does not repeat its value.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        if self.validator.is_valid(value) { Ok(()) } else { Err(self.fault(value).to_string()) }
    }
}
