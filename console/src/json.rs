//! JSON that is safe to show as it is.

use std::fmt::Write;

use serde_json::Value;

/// Compact JSON, with the characters that `is_escaped` chooses written as escapes. It must choose none in printable
/// ASCII, so that they occur only inside strings, where an escape means the same.
pub fn escaping(value: &Value, is_escaped: impl Fn(char) -> bool) -> String {
    let compact = value.to_string();
    let mut text = String::with_capacity(compact.len());
    for character in compact.chars() {
        if is_escaped(character) {
            for unit in character.encode_utf16(&mut [0; 2]) {
                write!(text, "\\u{unit:04x}").expect("a string takes any text");
            }
        } else {
            text.push(character);
        }
    }
    text
}
