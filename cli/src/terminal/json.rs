//! JSON laid out without being parsed, so that its numbers, its order and any depth stay as they were sent.

use std::sync::LazyLock;

use regex::Regex;

use super::text;

/// Deeper lines are not indented further, or they would leave no room for their text.
const DEEPEST_INDENTED: usize = 16;

/// A string, an empty list or object, a sign, or a bare word. Only white space is between these.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""(?:[^"\\]|\\.)*"|\[\s*\]|\{\s*\}|[\[\]{},:]|[^\[\]{},:"\s]+"#).expect("the pattern is valid")
});

pub fn print(json: &str) {
    super::print(&indented(json));
}

/// Takes valid JSON, and gives the same document with a value on each line and nothing hidden in its strings.
pub fn indented(json: &str) -> String {
    let line_break = |depth: usize| format!("\n{}", "  ".repeat(depth.min(DEEPEST_INDENTED)));
    let (mut laid_out, mut depth) = (String::new(), 0);
    for token in TOKEN.find_iter(json).map(|token| token.as_str()) {
        laid_out += &match token {
            "{" | "[" => {
                depth += 1;
                format!("{token}{}", line_break(depth))
            }
            "}" | "]" => {
                depth -= 1;
                format!("{}{token}", line_break(depth))
            }
            "," => format!(",{}", line_break(depth)),
            ":" => ": ".into(),
            string if string.starts_with('"') => text::escape_hidden(string),
            other => other.split_whitespace().collect(),
        };
    }
    laid_out
}

#[cfg(test)]
mod tests {
    use super::indented;

    #[test]
    fn numbers_order_and_repeated_keys_stay_as_they_were_sent() {
        let sent = r#" {"z":123456789012345678901234567890, "a":[1.10,-1e400,{ },[]],"z":null}"#;
        let shown = "{\n  \"z\": 123456789012345678901234567890,\n  \"a\": [\n    1.10,\n    -1e400,\n    {},\n    \
                     []\n  ],\n  \"z\": null\n}";
        assert_eq!(indented(sent), shown);
    }

    #[test]
    fn signs_and_quotation_marks_in_a_string_are_text() {
        assert_eq!(indented(r#"["a\\","\"]}, : {"]"#), "[\n  \"a\\\\\",\n  \"\\\"]}, : {\"\n]");
    }

    #[test]
    fn hidden_characters_become_escapes_that_mean_the_same() {
        assert_eq!(indented("\"a\u{202e}\u{e0041}é\""), r#""a\u202e\udb40\udc41é""#);
    }
}
