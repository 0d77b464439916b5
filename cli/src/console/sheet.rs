//! The layout of one review or call. Only the display's own words start at the left edge.
//!
//! Lines are wrapped here, since a terminal would continue them at the left edge, where a caller who guessed its
//! width could write a heading.

use std::sync::LazyLock;

use dialoguer::console::Term;
use regex::{Captures, Regex};
use serde_json::value::RawValue;
use unicode_width::UnicodeWidthChar;

use crate::terminal::{json, text};

/// These start a line of a caller's text, and the rest of any line that was broken.
const MARGIN: &str = "  │ ";
const CONTINUED: &str = "  ┆ ";

/// In a JSON string, a line break with any blank lines after it. An escaped backslash is matched too, so that an
/// `n` after it is not taken for a break.
static ESCAPED_BREAK: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\\\\|(?:\\n(?: |\\[rt])*)*\\n").expect("the pattern is valid"));

pub struct Sheet {
    rows: Vec<String>,
    width: usize,
}

impl Sheet {
    /// Takes the width from standard output, or from standard error if the output goes through a pager. With no
    /// terminal, nothing is wrapped.
    pub fn new() -> Self {
        let size = Term::stdout().size_checked().or_else(|| Term::stderr().size_checked());
        Self { rows: Vec::new(), width: size.map_or(usize::MAX, |(_, columns)| columns.into()) }
    }

    /// The value must be one safe line, such as a [`text::name`].
    pub fn fact(&mut self, label: &str, value: &str) {
        self.push(&format!("{:9}", format!("{label}:")), value);
    }

    /// Starts a section. As with a fact, the words must be one safe line.
    pub fn heading(&mut self, words: &str) {
        self.rows.push(String::new());
        self.push("", words);
    }

    /// One safe line under a heading.
    pub fn item(&mut self, words: &str) {
        self.push("  ", words);
    }

    /// Any text, set apart by the margin.
    pub fn quotation(&mut self, text: &str) {
        for line in text::lines(text).lines() {
            self.push(MARGIN, line);
        }
    }

    /// Adds the arguments in full, as JSON. A statement or a script is broken after each `\n`, so that it can be read.
    pub fn arguments(&mut self, arguments: &RawValue) {
        self.heading("Arguments:");
        for line in text::count_gaps(&json::indented(arguments.get())).lines() {
            let broken = ESCAPED_BREAK.replace_all(line, |escape: &Captures| match &escape[0] {
                r"\\" => r"\\".into(),
                line_break => format!("{line_break}\n"),
            });
            for (index, part) in broken.lines().enumerate() {
                self.push(if index == 0 { MARGIN } else { CONTINUED }, part);
            }
        }
    }

    pub fn height(&self) -> usize {
        self.rows.len()
    }

    pub fn text(&self) -> String {
        self.rows.join("\n")
    }

    fn push<'a>(&mut self, mut start: &'a str, mut rest: &'a str) {
        loop {
            let room = self.width.saturating_sub(start.chars().map(most_columns).sum());
            let (row, after) = rest.split_at(end_of_row(rest, room));
            self.rows.push(format!("{start}{row}"));
            if after.is_empty() {
                return;
            }
            (start, rest) = (CONTINUED, after);
        }
    }
}

/// The most columns that a character may take. Terminals disagree about some, and a row that is too short does no harm.
fn most_columns(character: char) -> usize {
    character.width_cjk().unwrap_or(1).max(1)
}

/// A row ends after a word if it can, and takes at least one character however narrow the terminal is.
fn end_of_row(line: &str, room: usize) -> usize {
    let mut columns = 0;
    let overflow = line.char_indices().find(|&(at, character)| {
        columns += most_columns(character);
        at > 0 && columns > room
    });
    let Some((limit, _)) = overflow else { return line.len() };
    line[..limit].rfind(' ').filter(|&space| !line[..space].trim().is_empty()).map_or(limit, |space| space + 1)
}

#[cfg(test)]
mod tests {
    use serde_json::{json, value::to_raw_value};
    use unicode_width::UnicodeWidthStr;

    use super::{CONTINUED, MARGIN, Sheet};

    #[test]
    fn wrapping_fits_the_width_and_loses_nothing() {
        let text = format!("  some words  and {} {} end", "東京".repeat(30), "x".repeat(70));
        for width in [0, 10, 21, 80] {
            let mut sheet = Sheet { rows: Vec::new(), width };
            sheet.quotation(&text);
            assert!(sheet.rows.iter().all(|row| row.width() <= width.max(6)), "{}", sheet.text());
            assert_eq!(sheet.text().replace(&format!("\n{CONTINUED}"), ""), format!("{MARGIN}{text}"));
        }
    }

    #[test]
    fn a_statement_is_broken_at_its_own_lines_and_blank_ones_take_no_room() {
        let mut sheet = Sheet { rows: Vec::new(), width: 80 };
        sheet.arguments(&to_raw_value(&json!({"sql": "-- C:\\new\n \n\n  DROP t"})).unwrap());
        assert_eq!(sheet.rows[3..5], [r#"  │   "sql": "-- C:\\new\n \n\n"#, r#"  ┆   DROP t""#]);
    }
}
