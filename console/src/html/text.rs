//! Text that came from a call, written so that all of it is seen and none of it is markup.
//!
//! What cannot be seen becomes a `<mark>`. Nothing else on a page has that style, so typing `U+202E` does not
//! imitate one.

use std::{
    fmt::{self, Display, Formatter},
    ops::Range,
    sync::LazyLock,
};

use askama::filters::{Escaper, Html, HtmlSafe};
use mrtr_engine::is_invisible;
use regex::Regex;

use super::{changes::Change, count};

/// Longer gaps could pass for the end of the text, so they are counted and not drawn.
const MOST_BLANK_LINES: usize = 2;
const WIDEST_GAP: usize = 40;

/// This must match the tab size in the style sheet.
const TAB_WIDTH: usize = 4;

/// More combining characters than any writing puts on one letter. They would be drawn over their neighbours.
static PILE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\p{Mark}{7,}").expect("the pattern is valid"));

#[derive(Clone, Copy)]
pub struct Text<'a> {
    text: &'a str,
    has_lines: bool,
    is_code: bool,
    changes: &'a [Change],
}

impl<'a> Text<'a> {
    /// A user, a tool or the like. A line break or a tab in one is marked.
    pub fn name(text: &'a str) -> Self {
        Self { text, has_lines: false, is_code: false, changes: &[] }
    }

    /// A message or a reason, which keeps its lines.
    pub fn lines(text: &'a str) -> Self {
        Self { text, has_lines: true, is_code: false, changes: &[] }
    }

    /// For text that a program may read, such as SQL. Its lines are numbered, so that the wrapped end of a comment
    /// does not pass for a clause. Hebrew and Arabic words do not move the digits and operators between them.
    pub fn code(self) -> Self {
        Self { is_code: true, ..self }
    }

    /// Colours these parts, which are in order.
    pub(super) fn with(self, changes: &'a [Change]) -> Self {
        Self { changes, ..self }
    }

    fn kind(&self, character: char) -> Kind {
        match character {
            '\n' | '\t' if !self.has_lines => Kind::Invisible,
            ' ' | '\n' | '\t' => Kind::Space,
            _ if is_invisible(character) => Kind::Invisible,
            _ if self.is_code && is_right_to_left(character) => Kind::RightToLeft,
            _ => Kind::Visible,
        }
    }

    /// Where the run of this kind at the start of `text` ends.
    fn end_of_run(&self, text: &str, kind: Kind) -> usize {
        let joins_words = |at: usize| {
            let next = text[at..].strip_prefix(' ').and_then(|rest| rest.chars().next());
            kind == Kind::RightToLeft && next.is_some_and(|next| self.kind(next) == kind)
        };
        let end = text.char_indices().find(|&(at, character)| self.kind(character) != kind && !joins_words(at));
        end.map_or(text.len(), |(at, _)| at)
    }

    fn write_line_number(&self, f: &mut Formatter<'_>, line: usize) -> fmt::Result {
        if self.is_code && self.has_lines { write!(f, "<span>{line:4}</span>") } else { Ok(()) }
    }

    /// Writes a run of white space that starts on the line numbered `line`.
    fn write_space(&self, f: &mut Formatter<'_>, run: &str, line: usize) -> fmt::Result {
        let breaks = run.matches('\n').count();
        if breaks > MOST_BLANK_LINES + 1 {
            write!(f, "\n<mark>{} blank lines</mark>\n", breaks - 1)?;
            self.write_line_number(f, line + breaks)?;
            return write_gap(f, run.rsplit('\n').next().unwrap_or_default());
        }
        for (index, gap) in run.split('\n').enumerate() {
            if index > 0 {
                f.write_str("\n")?;
                self.write_line_number(f, line + index)?;
            }
            write_gap(f, gap)?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Visible,
    RightToLeft,
    Space,
    Invisible,
}

/// Whether a character is in one of the blocks that Unicode keeps for right-to-left scripts.
fn is_right_to_left(character: char) -> bool {
    matches!(
        u32::from(character),
        0x590..=0x8ff | 0xfb1d..=0xfdff | 0xfe70..=0xfeff | 0x10800..=0x10fff | 0x1e800..=0x1efff
    )
}

impl HtmlSafe for Text<'_> {}

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        // Without a direction of its own, one Hebrew or Arabic letter at the start would turn a statement around.
        f.write_str("<bdi dir=\"ltr\">")?;
        let (mut rest, mut line, mut changes, mut open) = (self.text, 1, self.changes, None);
        self.write_line_number(f, line)?;
        while let Some(first) = rest.chars().next() {
            let kind = self.kind(first);
            let (run, after) = rest.split_at(self.end_of_run(rest, kind));
            // A run is coloured whole, so that no colour splits what would be one mark.
            let (start, end) = (self.text.len() - rest.len(), self.text.len() - after.len());
            changes = &changes[changes.partition_point(|(part, _)| part.end <= start)..];
            let covers = |part: &Range<usize>| {
                if kind == Kind::Space { part.start <= start && end <= part.end } else { part.start < end }
            };
            switch(f, &mut open, changes.first().filter(|(part, _)| covers(part)).map(|(_, tag)| *tag))?;
            match kind {
                Kind::Visible => write_visible(f, run)?,
                Kind::RightToLeft => write!(f, "<bdi>{}</bdi>", fmt::from_fn(|f| write_visible(f, run)))?,
                Kind::Space => self.write_space(f, run, line)?,
                Kind::Invisible => write_code_points(f, run)?,
            }
            (rest, line) = (after, line + run.matches('\n').count());
        }
        switch(f, &mut open, None)?;
        f.write_str("</bdi>")
    }
}

fn switch(f: &mut Formatter<'_>, open: &mut Option<&'static str>, next: Option<&'static str>) -> fmt::Result {
    if *open != next {
        open.iter().try_for_each(|tag| write!(f, "</{tag}>"))?;
        next.iter().try_for_each(|tag| write!(f, "<{tag}>"))?;
    }
    *open = next;
    Ok(())
}

fn write_visible(f: &mut Formatter<'_>, run: &str) -> fmt::Result {
    let mut written = 0;
    for pile in PILE.find_iter(run) {
        Html.write_escaped_str(&mut *f, &run[written..pile.start()])?;
        write_code_points(f, pile.as_str())?;
        written = pile.end();
    }
    Html.write_escaped_str(f, &run[written..])
}

/// A whole run is one mark, so that a million such characters are not a million elements.
fn write_code_points(f: &mut Formatter<'_>, run: &str) -> fmt::Result {
    let mut characters = run.chars().peekable();
    let mut before = "<mark>";
    while let Some(character) = characters.next() {
        write!(f, "{before}U+{:04X}", u32::from(character))?;
        let repeats = std::iter::from_fn(|| characters.next_if_eq(&character)).count();
        if repeats > 0 {
            write!(f, "×{}", repeats + 1)?;
        }
        before = " ";
    }
    f.write_str("</mark>")
}

fn write_gap(f: &mut Formatter<'_>, gap: &str) -> fmt::Result {
    let tabs = gap.matches('\t').count();
    let spaces = gap.len() - tabs;
    if spaces + tabs * TAB_WIDTH <= WIDEST_GAP {
        return f.write_str(gap);
    }
    let parts = [(spaces, "space"), (tabs, "tab")].into_iter().filter(|(number, _)| *number > 0);
    let parts: Vec<_> = parts.map(|(number, noun)| count(number as u64, noun)).collect();
    write!(f, "<mark>{}</mark>", parts.join(" and "))
}

#[cfg(test)]
mod tests {
    use super::Text;

    fn inside(text: Text<'_>) -> String {
        text.to_string().strip_prefix("<bdi dir=\"ltr\">").unwrap().strip_suffix("</bdi>").unwrap().into()
    }

    #[test]
    fn ordinary_writing_is_left_alone() {
        for text in ["", "東京 हिन्दी שלום café", "SELECT 1\n\n\n\tFROM  t\n"] {
            assert_eq!(inside(Text::lines(text)), text);
        }
    }

    #[test]
    fn a_typed_mark_is_not_a_mark() {
        assert_eq!(inside(Text::lines("a\u{202e}b")), "a<mark>U+202E</mark>b");
        assert_eq!(inside(Text::lines("<mark>U+202E</mark>")), "&#60;mark&#62;U+202E&#60;/mark&#62;");
    }

    #[test]
    fn a_run_of_invisible_characters_is_one_mark_that_lists_them() {
        let text = format!("{}\u{e0041}\0", "\u{200b}".repeat(500));
        assert_eq!(inside(Text::lines(&text)), "<mark>U+200B×500 U+E0041 U+0000</mark>");
    }

    #[test]
    fn a_pile_of_combining_characters_is_listed() {
        assert_eq!(inside(Text::name(&format!("e{}<", "\u{336}".repeat(7)))), "e<mark>U+0336×7</mark>&#60;");
    }

    #[test]
    fn the_lines_of_code_keep_their_numbers_across_a_gap() {
        let shown = "<span>   1</span>a\n<span>   2</span>\n<span>   3</span> b\n<mark>4 blank lines</mark>\n<span>   8</span>c";
        assert_eq!(inside(Text::lines("a\n\n b\n\n\n\n\nc").code()), shown);
    }

    #[test]
    fn right_to_left_words_in_code_are_isolated_from_what_is_between_them() {
        assert_eq!(
            inside(Text::name("\u{5d0} \u{5d1} - 1 \u{5d2}").code()),
            "<bdi>\u{5d0} \u{5d1}</bdi> - 1 <bdi>\u{5d2}</bdi>"
        );
    }

    #[test]
    fn a_name_stays_on_its_line() {
        assert_eq!(inside(Text::name("ada\n\tbea")), "ada<mark>U+000A U+0009</mark>bea");
    }

    #[test]
    fn a_long_gap_is_counted() {
        let cases = [
            ("\n".repeat(4), "\n<mark>3 blank lines</mark>\n"),
            (" \t\n".repeat(200) + "  ", "\n<mark>199 blank lines</mark>\n  "),
            (" ".repeat(41), "<mark>41 spaces</mark>"),
            (format!("\n {}", "\t".repeat(10)), "\n<mark>1 space and 10 tabs</mark>"),
        ];
        for (gap, shown) in cases {
            assert_eq!(inside(Text::lines(&format!("a{gap}b"))), format!("a{shown}b"));
        }
    }
}
