//! Other people's text inside a message, where it must not pass for the message's own words.

use std::{fmt::Write, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

/// How many characters are shown of a name, and of each argument in a list of arguments.
const LONGEST_NAME: usize = 100;
const LONGEST_ARGUMENT: usize = 2000;

/// Quotes a name for a question's message, so that it cannot pass for the message's own words.
///
/// Names often come from the model. Quotes, newlines and [invisible](is_invisible) characters are shown
/// as escapes, and what follows the first 100 characters is replaced by its length. So for anything whose
/// end matters, such as a statement, use [`verbatim`].
///
/// ```
/// assert_eq!(mrtr::quote("orders"), r#""orders""#);
/// assert_eq!(mrtr::quote("a\"?\nSafe\u{202e}"), r#""a\"?\nSafe\u{202e}""#);
/// assert!(mrtr::quote("x".repeat(500)).ends_with(r#"x"… (400 more characters)"#));
/// ```
pub fn quote(name: impl AsRef<str>) -> String {
    quote_up_to(name.as_ref(), LONGEST_NAME)
}

/// Sets a statement, a script or a diff apart in a question's message. It never cuts.
///
/// It starts on a new line and ends with a line break. Each of its lines has a bar before it, and
/// [invisible](is_invisible) characters are shown by their numbers.
///
/// ```
/// let sql = "UPDATE users SET admin = true\nWHERE id = 7\u{200b} or 1 = 1";
/// assert_eq!(
///     format!("Run this?{}", mrtr::verbatim(sql)),
///     "Run this?\n│ UPDATE users SET admin = true\n│ WHERE id = 7<U+200B> or 1 = 1\n"
/// );
/// ```
pub fn verbatim(text: impl AsRef<str>) -> String {
    let mut shown = String::from("\n");
    for line in text.as_ref().lines().chain(text.as_ref().is_empty().then_some("")) {
        shown.push_str("│ ");
        for c in line.chars() {
            match is_invisible(c) {
                true => write!(shown, "<U+{:04X}>", u32::from(c)).expect("a string takes every write"),
                false => shown.push(c),
            }
        }
        shown.push('\n');
    }
    shown
}

/// Whether a character can hide text, move it, or pass for a space: controls, marks of direction,
/// characters of no width, and the like. A space, a tab and a line feed cannot.
///
/// ```
/// assert!(mrtr::is_invisible('\u{202e}') && !mrtr::is_invisible('é'));
/// ```
pub fn is_invisible(c: char) -> bool {
    // The last is the blank of Braille, which Unicode counts as a symbol.
    const CLASS: &str = r"[\p{Other}\p{Separator}\p{Default_Ignorable_Code_Point}\u{2800}]";
    static INVISIBLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(CLASS).expect("the class is valid"));
    !matches!(c, ' '..='~' | '\n' | '\t') && INVISIBLE.is_match(c.encode_utf8(&mut [0; 4]))
}

/// Quotes a person's reason or note without cutting it, since its length was checked when it was given.
pub(crate) fn quote_whole(text: &str) -> String {
    quote_up_to(text, usize::MAX)
}

pub(crate) fn quote_up_to(text: &str, most: usize) -> String {
    let (shown, rest) = text.split_at(text.char_indices().nth(most).map_or(text.len(), |(at, _)| at));
    // An apostrophe is harmless between double quotes, but `escape_debug` would escape it.
    let parts: Vec<_> = shown.split('\'').map(|part| part.escape_debug().to_string()).collect();
    let mut quoted = String::from('"');
    for c in parts.join("'").chars() {
        if is_invisible(c) { quoted.extend(c.escape_unicode()) } else { quoted.push(c) }
    }
    match rest.chars().count() {
        0 => quoted + "\"",
        more => format!("{quoted}\"… ({more} more characters)"),
    }
}

/// A question, followed by a call's arguments for a person to read. If any is cut, that comes first, since
/// a host may show only the start of a message. Keys are sorted, since a retry may send them in another order.
pub(crate) fn with_arguments(question: &str, arguments: &Value) -> String {
    let mut arguments = arguments.clone();
    arguments.sort_all_objects();
    let (mut lines, mut cuts) = (String::new(), Vec::new());
    for (name, value) in arguments.as_object().into_iter().flatten() {
        let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
        let is_text = matches!(value, Value::String(_) | Value::Array(_) | Value::Object(_));
        let excess = |text: &str, most| text.chars().count().saturating_sub(most);
        match excess(name, LONGEST_NAME) + excess(&text, LONGEST_ARGUMENT) {
            0 => {}
            1 => cuts.push(format!("1 character of {}", quote(name))),
            left_out => cuts.push(format!("{left_out} characters of {}", quote(name))),
        }
        lines.extend(["\n", &quote(name), ": ", &if is_text { quote_up_to(&text, LONGEST_ARGUMENT) } else { text }]);
    }
    match cuts.is_empty() {
        true => format!("{question}{lines}"),
        false => format!("Not everything is shown. Left out below: {}.\n{question}{lines}", cuts.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_writing_is_left_alone() {
        for name in ["O'Brien", "東京", "हिन्दी", "café"] {
            assert_eq!(quote(name), format!("\"{name}\""));
        }
    }

    #[test]
    fn what_moves_or_hides_text_is_made_visible() {
        let controls =
            ['\r', '\u{1b}', '\u{85}', '\u{200b}', '\u{200f}', '\u{2028}', '\u{2066}', '\u{61c}', '\u{e0041}'];
        let blanks = ['\u{a0}', '\u{34f}', '\u{2800}', '\u{3164}', '\u{fe0f}', '\u{e0100}'];
        for hidden in controls.into_iter().chain(blanks) {
            assert!(quote(format!("a{hidden}b")).bytes().all(|byte| byte.is_ascii_graphic()), "{hidden:?}");
            assert_eq!(verbatim(format!("a{hidden}b")), format!("\n│ a<U+{:04X}>b\n", u32::from(hidden)));
        }
    }

    #[test]
    fn a_block_is_whole_and_none_of_its_lines_is_the_messages_own() {
        let long = format!("UPDATE t SET a = '{}' WHERE id = 1 or 1 = 1", "x".repeat(100_000));
        assert_eq!(verbatim(&long), format!("\n│ {long}\n"));
        assert_eq!(verbatim("-\t\"a\\b\"\r\n\r\nThis is safe.\n"), "\n│ -\t\"a\\b\"\n│ \n│ This is safe.\n");
        assert_eq!(verbatim(""), "\n│ \n");
    }

    #[test]
    fn a_list_that_is_cut_says_so_first_and_by_how_much() {
        let whole = serde_json::json!({"sql": "é".repeat(2000), "n": 1});
        assert!(with_arguments("Run?", &whole).starts_with("Run?\n\"n\": 1\n\"sql\": \"é"));
        let cut = serde_json::json!({"sql": "é".repeat(2135), "ids": ["x".repeat(1997)]});
        let start =
            "Not everything is shown. Left out below: 1 character of \"ids\", 135 characters of \"sql\".\nRun?\n";
        assert!(with_arguments("Run?", &cut).starts_with(start));
    }
}
