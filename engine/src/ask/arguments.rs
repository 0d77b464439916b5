//! A call's arguments, as a person is asked about them.

use std::collections::HashSet;

use crate::{
    json::RawJson,
    quote::{escape_invisible, verbatim},
};

/// An argument that is shown in more bytes than this, or on several lines, comes after the others.
const SHORT: usize = 200;

/// The question, and then the whole of every argument, and of any parameter that the request has beside them.
pub fn with_arguments(question: &str, arguments: &RawJson, extras: Option<&RawJson>) -> String {
    let extras = extras.map(|extras| format!("\nBeside its arguments, the request has:{}", lines(extras)));
    format!("{question}{}{}", lines(arguments), extras.unwrap_or_default())
}

/// The message without those of the arguments that follow `question` in it as [`with_arguments`] would write them.
pub fn without_arguments(message: &str, question: &str, arguments: &RawJson) -> String {
    let Some((before, mut rest)) = message.split_once(question) else { return message.into() };
    let (mut kept, mut listed) = ([before, question].concat(), HashSet::<_>::from_iter(each(arguments)));
    while rest.starts_with("\n\"") {
        let mut ends = rest.match_indices('\n').skip(1).map(|(at, _)| at);
        let argument;
        (argument, rest) = rest.split_at(ends.find(|at| !rest[at + 1..].starts_with('│')).unwrap_or(rest.len()));
        kept += if listed.remove(argument) { "" } else { argument };
    }
    kept + rest
}

/// Nothing is cut. Short arguments come first, since a host may show only the start of a message, and a file's path
/// must not be behind its content. Keys are sorted, since a retry may send them in another order.
fn lines(object: &RawJson) -> String {
    let mut shown = each(object);
    let is_long = |argument: &str| argument.len() > SHORT || argument[1..].contains('\n');
    shown.sort_by(|left, right| (is_long(left), left).cmp(&(is_long(right), right)));
    shown.concat()
}

fn each(object: &RawJson) -> Vec<String> {
    let show = |(key, value): (String, RawJson)| match value.string() {
        // Text with a carriage return stays on one line, since a block would hide the difference between the two kinds
        // of line end.
        Some(lines) if lines.trim_end().contains('\n') && !lines.contains('\r') => {
            format!("\n{}:{}", text(&key), verbatim(lines).trim_end_matches('\n'))
        }
        _ => format!("\n{}: {}", text(&key), on_one_line(&value)),
    };
    object.members().iter().map(show).collect()
}

/// Each argument's name, and the whole of it on one line.
pub(super) fn inline(object: &RawJson) -> Vec<(String, String)> {
    let show = |(key, value): (String, RawJson)| (key.clone(), format!("{}: {}", text(&key), on_one_line(&value)));
    object.members().iter().map(show).collect()
}

/// As JSON, with each number as it was written, and no escape that is not needed.
fn on_one_line(value: &RawJson) -> String {
    if value.is_object() {
        let mut members: Vec<_> = inline(value).into_iter().map(|(_, member)| member).collect();
        members.sort();
        format!("{{{}}}", members.join(", "))
    } else if value.is_array() {
        format!("[{}]", value.items().iter().map(on_one_line).collect::<Vec<_>>().join(", "))
    } else {
        value.string().map_or_else(|| value.to_string(), |string| text(&string))
    }
}

/// As a JSON string, with invisible characters as escapes.
fn text(text: &str) -> String {
    escape_invisible(RawJson::from(text).text())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asked(arguments: &str) -> String {
        with_arguments("Run \"write\"?", &arguments.parse().unwrap(), None)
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
        assert_eq!(asked("null"), "Run \"write\"?");
    }

    #[test]
    fn no_argument_can_pass_for_another_or_hide_its_text() {
        assert_eq!(
            asked(r#"{"sql": "DROP TABLE a;\n\"safe\": true\n", "t\n": {"b": "\u0044\u202e", "a": "1\r\n2"}}"#),
            "Run \"write\"?\n\"t\\n\": {\"a\": \"1\\r\\n2\", \"b\": \"D\\u{202e}\"}\n\"sql\":\n│ DROP TABLE a;\n│ \"safe\": true"
        );
    }

    #[test]
    fn only_what_the_arguments_show_as_well_is_taken_from_a_message() {
        let rest = |written: &str, shown: &str| {
            let message = format!("Careful. {}\n\"a\": 1", asked(written));
            without_arguments(&message, "Run \"write\"?", &shown.parse().unwrap())
        };
        let all = r#"{"a": 1, "file": "x\n\n\"a\": 1\n"}"#;
        assert_eq!(rest(all, all), "Careful. Run \"write\"?\n\"a\": 1");
        assert_eq!(
            rest(r#"{"a": 1, "n": 1.10}"#, r#"{"n": 1.1}"#),
            "Careful. Run \"write\"?\n\"a\": 1\n\"n\": 1.10\n\"a\": 1"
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
