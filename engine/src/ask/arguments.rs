//! What a person is asked: the tool, and the whole of every argument.

use std::fmt::Write;

use mrtr::{RawJson, is_invisible, quote, verbatim};

/// An argument that is shown in more bytes than this, or on several lines, comes after the others.
const SHORT: usize = 200;

/// Nothing is cut. Short arguments come first, since a host may show only the start of a message, and a file's path
/// must not be behind its content. Keys are sorted, since a retry may send them in another order.
pub fn message(tool: &str, arguments: Option<RawJson>) -> String {
    let show = |(key, value): (String, RawJson)| match value.string() {
        // Text with a carriage return stays on one line, since a block would hide the difference between the two kinds
        // of line end.
        Some(lines) if lines.trim_end().contains('\n') && !lines.contains('\r') => {
            format!("\n{}:{}", text(&key), verbatim(lines).trim_end_matches('\n'))
        }
        _ => format!("\n{}: {}", text(&key), on_one_line(&value)),
    };
    let mut shown: Vec<_> = RawJson::from(arguments).members().iter().map(show).collect();
    let is_long = |argument: &str| argument.len() > SHORT || argument[1..].contains('\n');
    shown.sort_by(|left, right| (is_long(left), left).cmp(&(is_long(right), right)));
    format!("Run {}?{}", quote(tool), shown.concat())
}

/// As JSON, with each number as it was written, and no escape that is not needed.
fn on_one_line(value: &RawJson) -> String {
    if value.is_object() {
        let members = value.members();
        let mut members: Vec<_> =
            members.iter().map(|(key, value)| format!("{}: {}", text(&key), on_one_line(&value))).collect();
        members.sort();
        format!("{{{}}}", members.join(", "))
    } else if value.is_array() {
        format!("[{}]", value.items().iter().map(on_one_line).collect::<Vec<_>>().join(", "))
    } else {
        value.string().map_or_else(|| value.to_string(), |string| text(&string))
    }
}

/// In quotes, like [`quote`], but never cut.
fn text(text: &str) -> String {
    RawJson::from(text).text().chars().fold(String::new(), |mut shown, c| {
        match is_invisible(c) {
            true => write!(shown, "{}", c.escape_unicode()).expect("a string takes every write"),
            false => shown.push(c),
        }
        shown
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asked(arguments: &str) -> String {
        message("write", Some(arguments.parse().unwrap()))
    }

    #[test]
    fn every_digit_and_every_character_is_shown() {
        let long = "x".repeat(100_000);
        assert_eq!(
            asked(&format!(r#"{{"a": "{long}", "wei": [123456789012345678901234567890, 1.10], "{long}": null}}"#)),
            format!(
                "Run \"write\"?\n\"wei\": [123456789012345678901234567890, 1.10]\n\"a\": \"{long}\"\n\"{long}\": null"
            )
        );
        assert_eq!(message("write", None), "Run \"write\"?");
    }

    #[test]
    fn no_argument_can_pass_for_another_or_hide_its_text() {
        assert_eq!(
            asked(r#"{"sql": "DROP TABLE a;\n\"safe\": true\n", "t\n": {"b": "\u0044\u202e", "a": "1\r\n2"}}"#),
            "Run \"write\"?\n\"t\\n\": {\"a\": \"1\\r\\n2\", \"b\": \"D\\u{202e}\"}\n\"sql\":\n│ DROP TABLE a;\n│ \"safe\": true"
        );
    }

    #[test]
    fn the_order_and_spacing_of_a_request_change_nothing() {
        assert_eq!(
            asked(r#"{"a":1,"b":{"x":"é","y":2}}"#),
            asked("{\"b\": {\"y\": 2,\n\"x\": \"\\u00e9\"}, \"a\": 1}")
        );
    }
}
