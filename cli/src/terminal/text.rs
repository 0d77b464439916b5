//! Text from callers, written so that all of it is seen and none of it passes for the display's own.

use std::sync::LazyLock;

use mrtr::is_invisible;
use regex::{Captures, Regex};
use serde_json::Value;

fn pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// More combining characters than any writing puts on one letter. They would be drawn over their neighbours.
static PILE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\p{Mark}{7,}"));

/// These gaps could pass for the end of the text, or push it off the screen. The limits are the same as on the
/// console's pages.
static WIDE_GAP: LazyLock<Regex> = LazyLock::new(|| pattern(" {41,}"));
static BLANK_LINES: LazyLock<Regex> = LazyLock::new(|| pattern(r"\n(?: *\n){3,}"));

/// Tabs become spaces, since a tab's width would depend on where it stands.
const TAB: &str = "    ";

fn replace_hidden(text: &str, mark: fn(char) -> String) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_invisible(character) { shown += &mark(character) } else { shown.push(character) }
    }
    PILE.replace_all(&shown, |pile: &Captures| pile[0].chars().map(mark).collect::<String>()).into()
}

/// Writes the hidden characters of a JSON string as escapes, which mean the same.
pub fn escape_hidden(string: &str) -> String {
    replace_hidden(string, |hidden| {
        hidden.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
    })
}

/// Writes the hidden characters of prose with the marks of [`mrtr::verbatim`].
fn mark_hidden(text: &str) -> String {
    replace_hidden(text, |hidden| format!("<U+{:04X}>", u32::from(hidden)))
}

/// Replaces each wide gap in JSON with a count of its spaces. JSON doubles a backslash that a caller typed, so no
/// string can imitate this mark.
pub fn count_gaps(json: &str) -> String {
    WIDE_GAP.replace_all(json, |gap: &Captures| format!("\\<{} spaces>", gap[0].len())).into()
}

/// A message or a reason, which keeps its lines.
pub fn lines(text: &str) -> String {
    let text = mark_hidden(&text.replace("\r\n", "\n")).replace('\t', TAB);
    let text = BLANK_LINES
        .replace_all(&text, |gap: &Captures| format!("\n<{} blank lines>\n", gap[0].matches('\n').count() - 1));
    WIDE_GAP.replace_all(&text, |gap: &Captures| format!("<{} spaces>", gap[0].len())).into()
}

/// Prose on one line, with single spaces, so that it cannot pass for columns.
pub fn line(text: &str) -> String {
    mark_hidden(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A user, a tool, an id or the like, whole. One that is more than a plain word is a JSON string, so that its end
/// can be seen.
pub fn name(text: &str) -> String {
    let quoted = count_gaps(&escape_hidden(&Value::from(text).to_string()));
    let is_plain = text.starts_with(char::is_alphanumeric) && !text.contains(' ') && quoted.len() == text.len() + 2;
    if is_plain { text.into() } else { quoted }
}

/// A user, with their client and their tenant.
pub fn caller(user: &str, client: Option<&str>, tenant: Option<&str>) -> String {
    let client = client.map(|client| format!(", through {}", name(client)));
    let tenant = tenant.map(|tenant| format!(", in tenant {}", name(tenant)));
    format!("{}{}{}", name(user), client.unwrap_or_default(), tenant.unwrap_or_default())
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::{lines, name};

    #[test]
    fn ordinary_writing_is_left_alone() {
        for text in ["", "東京 हिन्दी שלום café", "SELECT 1\n\n\n  FROM  t\n"] {
            assert_eq!(lines(text), text);
        }
        for text in ["ada@example.com", "auth0|17", "東京"] {
            assert_eq!(name(text), text);
        }
    }

    #[test]
    fn a_name_that_is_more_than_a_word_is_quoted() {
        let cases = [("", r#""""#), ("-", r#""-""#), ("a b", r#""a b""#), ("a\n\"\u{200b}", r#""a\n\"\u200b""#)];
        for (text, shown) in cases {
            assert_eq!(name(text), shown);
        }
    }

    #[test]
    fn long_gaps_are_counted() {
        assert_eq!(lines(&format!("a{}b", " \t\r\n".repeat(200))), "a     \n<199 blank lines>\nb");
        assert_eq!(lines(&format!("a{}b", " ".repeat(41))), "a<41 spaces>b");
    }

    #[test]
    fn a_pile_of_combining_characters_is_listed() {
        assert_eq!(lines(&format!("e{}", "\u{336}".repeat(7))), format!("e{}", "<U+0336>".repeat(7)));
    }
}
