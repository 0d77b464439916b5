//! Other people's text inside a message, where it must not pass for the message's own words.

use std::{fmt::Write, sync::LazyLock};

use regex_syntax::hir::{Class, ClassUnicode, HirKind};

/// How many characters of a name an error shows.
const LONGEST_NAME: usize = 100;

/// Quotes a name for a question's message, so that it cannot pass for the message's own words.
///
/// Names often come from the model. Quotes, newlines and [invisible](is_invisible) characters are shown
/// as escapes. It never cuts. For text of several lines, such as a statement, use [`verbatim`].
///
/// ```
/// assert_eq!(mrtr::quote("orders"), r#""orders""#);
/// assert_eq!(mrtr::quote("a\"?\nSafe\u{202e}"), r#""a\"?\nSafe\u{202e}""#);
/// ```
pub fn quote(name: impl AsRef<str>) -> String {
    quote_up_to(name.as_ref(), usize::MAX)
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
    let mut shown = String::with_capacity(text.as_ref().len() + 8) + "\n";
    for line in text.as_ref().lines().chain(text.as_ref().is_empty().then_some("")) {
        shown.push_str("│ ");
        push_marked(&mut shown, line, |shown, c| _ = write!(shown, "<U+{:04X}>", u32::from(c)));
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
    static INVISIBLE: LazyLock<ClassUnicode> =
        LazyLock::new(|| match regex_syntax::parse(CLASS).map(|it| it.into_kind()) {
            Ok(HirKind::Class(Class::Unicode(class))) => class,
            other => unreachable!("the pattern is a class, and not {other:?}"),
        });
    let range_from = || INVISIBLE.ranges().get(INVISIBLE.ranges().partition_point(|range| range.end() < c));
    !matches!(c, ' '..='~' | '\n' | '\t') && range_from().is_some_and(|range| range.start() <= c)
}

/// Appends the text, with `mark` in place of each invisible character.
fn push_marked(shown: &mut String, mut text: &str, mark: impl Fn(&mut String, char)) {
    loop {
        let (plain, rest) = text.split_at(text.bytes().take_while(|byte| matches!(byte, b' '..=b'~')).count());
        shown.push_str(plain);
        let Some(c) = rest.chars().next() else { return };
        if is_invisible(c) {
            mark(shown, c)
        } else {
            shown.push(c)
        }
        text = &rest[c.len_utf8()..];
    }
}

/// Quotes the start of a name, for an error or a report. It is never for text that someone approves.
pub fn quote_briefly(name: impl AsRef<str>) -> String {
    quote_up_to(name.as_ref(), LONGEST_NAME)
}

pub(crate) fn quote_up_to(text: &str, most: usize) -> String {
    let (shown, rest) = text.split_at(text.char_indices().nth(most).map_or(text.len(), |(at, _)| at));
    // An apostrophe is harmless between double quotes, but `escape_debug` would escape it.
    let parts: Vec<_> = shown.split('\'').map(|part| part.escape_debug().to_string()).collect();
    let escaped = escape_invisible(&parts.join("'"));
    match rest.chars().count() {
        0 => format!("\"{escaped}\""),
        more => format!("\"{escaped}\"… ({more} more characters)"),
    }
}

/// The text with each invisible character as an escape.
pub fn escape_invisible(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    push_marked(&mut escaped, text, |escaped, c| escaped.extend(c.escape_unicode()));
    escaped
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
    fn only_a_brief_quotation_is_cut() {
        let long = "é".repeat(500);
        assert_eq!(quote(&long), format!("\"{long}\""));
        assert!(quote_briefly(&long).ends_with("é\"… (400 more characters)"));
    }
}
