//! Cleans values as models and hosts really send them. Where the schema does not allow a string, it is parsed as the
//! value that it spells. Where the schema does not allow `null`, the member is removed.

use serde_json::Value;

use super::shape::{Kinds, Place, Shapes};
use crate::json::{self, Excess, count_values};

/// The prefix of the string that replaces JSON text which cannot be parsed. The reason follows the prefix.
///
/// The schema allows no string at that place, so the check fails and can report the reason. Replacing the text also
/// keeps cleaning idempotent: a second cleaning starts with other limits left, and might have parsed it.
pub const UNREADABLE: &str = "\0unreadable: ";

/// JSON text can hold strings that are JSON text too. Each such layer reads the bytes again, so their number is
/// limited.
const MOST_LAYERS_OF_TEXT: usize = 4;

struct Cleaner {
    most_values: usize,
    spare_values: usize,
    /// `depth` counts the lists and objects around the current value, and `layers_of_text` counts those that were sent
    /// as text.
    depth: usize,
    layers_of_text: usize,
}

pub fn clean(shapes: &Shapes, value: &mut Value, most_values: usize) {
    let values = count_values(json::text(value).as_bytes(), most_values).unwrap_or(most_values);
    Cleaner { most_values, spare_values: most_values - values, depth: 0, layers_of_text: 0 }
        .clean(value, shapes.root());
}

impl Cleaner {
    fn clean(&mut self, value: &mut Value, place: Place<'_>) {
        match &*value {
            Value::Array(_) | Value::Object(_) => self.clean_members(value, place),
            Value::String(text) if !place.allows(value) => {
                let kinds = place.kinds();
                let is_container = match text.trim_start().as_bytes().first() {
                    Some(b'[') => kinds.has(Kinds::ARRAY),
                    Some(b'{') => kinds.has(Kinds::OBJECT),
                    _ => false,
                };
                if is_container {
                    *value = self.parse(text.trim()).unwrap_or_else(|why| format!("{UNREADABLE}{why}").into());
                    self.layers_of_text += 1;
                    self.clean_members(value, place);
                    self.layers_of_text -= 1;
                } else if let Some(scalar) = kinds.scalar_of(text) {
                    *value = scalar;
                }
            }
            _ => {}
        }
    }

    fn clean_members(&mut self, value: &mut Value, mut place: Place<'_>) {
        place.narrow_to(value);
        if place.cases.is_empty() || place.is_open() {
            return;
        }
        self.depth += 1;
        match value {
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.clean(item, place.item(index));
                }
            }
            Value::Object(members) => members.retain(|name, member| {
                let place = place.property(name);
                let is_absent = member.is_null() && !place.allows(member);
                self.clean(member, place);
                !is_absent
            }),
            _ => {}
        }
        self.depth -= 1;
    }

    fn parse(&mut self, text: &str) -> Result<Value, String> {
        if self.layers_of_text == MOST_LAYERS_OF_TEXT {
            return Err(format!("is inside {MOST_LAYERS_OF_TEXT} others, which is too many"));
        }
        // The limit is one higher, since the parsed values replace a string that counted as one.
        let values = count_values(text.as_bytes(), self.spare_values + 1).map_err(|excess| match excess {
            Excess::Values(_) => format!("{}, with the other arguments", Excess::Values(self.most_values)),
            other => other.to_string(),
        })?;
        // The values are not given back if parsing fails below, so that the limit also bounds the work.
        self.spare_values -= values - 1;
        // The depth limit applies to the whole, so the text is checked again as if nested at its real depth.
        let in_place = "[".repeat(self.depth) + text;
        count_values(in_place.as_bytes(), usize::MAX).map_err(|excess| excess.to_string())?;
        let mut value = serde_json::from_str(text).map_err(|error| format!("is not JSON: {error}"))?;
        if has_inexact_float(&value) && has_long_integer(text) {
            return Err("has an integer with more digits than can be kept".into());
        }
        json::drop_zero_fractions(&mut value);
        Ok(value)
    }
}

/// Whether the value holds a float so large that floats cannot represent every integer near it. An integer beyond 64
/// bits is parsed as such a float.
fn has_inexact_float(value: &Value) -> bool {
    match value {
        Value::Number(number) => Kinds::of(value) == Kinds::INTEGER && json::whole(number).is_none(),
        Value::Array(items) => items.iter().any(has_inexact_float),
        Value::Object(members) => members.values().any(has_inexact_float),
        _ => false,
    }
}

/// Whether the text spells out more digits of an integer than a float holds. A number such as `1e30` is as large, but
/// loses none of its written digits.
fn has_long_integer(text: &str) -> bool {
    const EXACT_DIGITS: usize = 15;
    text.split(|c: char| !c.is_ascii_digit() && c != '.').any(|run| run.find('.').unwrap_or(run.len()) > EXACT_DIGITS)
}
