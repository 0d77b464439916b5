//! What JSON text would cost as a `Value`, found without parsing it.

use super::scan::end_of_string;

/// A list or an object takes about this many times the memory of any other value.
const CONTAINER: usize = 4;

/// As deep as serde_json goes.
pub const DEEPEST: usize = 127;

/// With some of its features, serde_json reads an object with such a key as other JSON, given as text.
const RESERVED: &str = "$serde_json::private::";

/// Why text is not parsed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Excess {
    #[error("is over the limit of {0} JSON values, where a list or object counts as 4 (Limits::request_values)")]
    Values(usize),
    #[error("is nested deeper than the limit of {DEEPEST} levels")]
    Depth,
    #[error("has a key that starts with {RESERVED:?}, which is reserved")]
    ReservedKey,
}

/// How many values the text holds, if they are at most `limit`. It need not be valid JSON.
pub fn count_values(text: &[u8], limit: usize) -> Result<usize, Excess> {
    let (mut values, mut depth, mut rest, mut last_string) = (1, 0_usize, text, &text[..0]);
    while let Some((byte, after)) = rest.split_first() {
        match byte {
            b'"' => {
                (last_string, rest) = rest.split_at(end_of_string(rest, 0));
                continue;
            }
            b':' if is_reserved(std::mem::take(&mut last_string)) => return Err(Excess::ReservedKey),
            b',' => values += 1,
            b'[' | b'{' if depth == DEEPEST => return Err(Excess::Depth),
            b'[' | b'{' => {
                // The container has already been counted as one value. Its first member has not, since no comma
                // precedes it.
                let is_empty = matches!(after.trim_ascii_start().first(), Some(b']' | b'}'));
                (values, depth) = (values + CONTAINER - usize::from(is_empty), depth + 1);
            }
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        rest = after;
    }
    if values > limit { Err(Excess::Values(limit)) } else { Ok(values) }
}

fn is_reserved(quoted_key: &[u8]) -> bool {
    matches!(quoted_key.get(1), Some(b'$' | b'\\'))
        && serde_json::from_slice::<String>(quoted_key).is_ok_and(|key| key.starts_with(RESERVED))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn weight(value: &Value) -> usize {
        match value {
            Value::Array(items) => CONTAINER + items.iter().map(weight).sum::<usize>(),
            Value::Object(members) => CONTAINER + members.values().map(weight).sum::<usize>(),
            _ => 1,
        }
    }

    fn any_value(random: &mut fastrand::Rng, depth: u8) -> Value {
        let text = |random: &mut fastrand::Rng| -> String {
            (0..random.u8(..6)).filter_map(|_| random.choice("\"\\[]{},:$é\n".chars().collect::<Vec<_>>())).collect()
        };
        match random.u8(..if depth == 0 { 3 } else { 5 }) {
            0 => json!(random.i8(..)),
            1 => json!(text(random)),
            2 => Value::Null,
            3 => (0..random.u8(..4)).map(|_| any_value(random, depth - 1)).collect(),
            _ => (0..random.u8(..4)).map(|_| (text(random), any_value(random, depth - 1))).collect(),
        }
    }

    #[test]
    fn the_count_is_that_of_the_parsed_value_however_it_is_spaced() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let value = any_value(&mut random, 4);
            let weight = weight(&value);
            for text in [format!("{value}"), format!("{value:#}")] {
                assert_eq!(count_values(text.as_bytes(), weight), Ok(weight), "{text}");
                assert_eq!(count_values(text.as_bytes(), weight - 1), Err(Excess::Values(weight - 1)));
                // Text that is cut anywhere holds no more than the whole, but for a list that may have been empty.
                let cut = &text.as_bytes()[..random.usize(..=text.len())];
                assert!(count_values(cut, weight + 1).is_ok(), "{text}");
            }
        }
    }

    #[test]
    fn what_is_not_too_deep_can_be_parsed() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(count_values(nested(DEEPEST).as_bytes(), usize::MAX).is_ok());
        assert!(serde_json::from_str::<Value>(&nested(DEEPEST)).is_ok());
        assert_eq!(count_values(nested(DEEPEST + 1).as_bytes(), usize::MAX), Err(Excess::Depth));
    }

    #[test]
    fn a_key_that_would_turn_text_into_json_is_refused_however_it_is_escaped() {
        for key in [r"$serde_json::private::RawValue", r"\u0024serde_json::priv\u0061te::RawValue"] {
            assert_eq!(count_values(format!(r#"{{"{key}" : "[1]"}}"#).as_bytes(), 99), Err(Excess::ReservedKey));
            assert_eq!(count_values(format!(r#"{{"$ref": "{key}"}}"#).as_bytes(), 99), Ok(5));
        }
    }
}
