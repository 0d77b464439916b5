//! A call's arguments, whole, as rows of names and values.

use std::{
    collections::HashSet,
    fmt::{self, Display, Formatter},
};

use askama::filters::HtmlSafe;
use serde_json::{Map, Value};

use super::{
    Text,
    changes::{self, Change},
    count,
};
use crate::json::escaping;

/// A phone has no room to indent further. Deeper rows are all in one column, and each says its level.
const DEEPEST_INDENTED: usize = 6;

/// A longer string gets a box of its own, below its name.
const LONGEST_IN_LINE: usize = 60;

/// A megabyte of arguments can need a million tags, over which a browser would hang. Ordinary statements of that
/// size need fewer than this.
const MOST_TAGS: usize = 60_000;

/// No pairs are looked for among more members than this.
const MOST_PAIRED: usize = 100;

pub struct Arguments<'a>(&'a Value);

impl<'a> Arguments<'a> {
    pub fn new(arguments: &'a Value) -> Self {
        Self(arguments)
    }
}

impl HtmlSafe for Arguments<'_> {}

impl Display for Arguments<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.0.as_object().is_some_and(|members| members.is_empty()) {
            return f.write_str("<p class=\"quiet\">The call has no arguments.</p>");
        }
        let laid_out = fmt::from_fn(|f| match Layout::of(self.0) {
            Layout::Rows => write_rows(f, self.0, 1),
            _ => write_in_line(f, self.0, &[]),
        })
        .to_string();
        if laid_out.matches('<').count() <= MOST_TAGS {
            return write!(f, "<div class=\"arguments\">{laid_out}</div>");
        }
        let json = escaping(self.0, |character| !matches!(character, ' '..='~'));
        f.write_str(
            "<p class=\"caution\">These have too many parts to lay out. Here they are whole, as JSON, with an escape \
             for each character outside printable ASCII.</p>",
        )?;
        write!(f, "<p class=\"arguments\">{}</p>", Text::name(&json))
    }
}

enum Layout<'a> {
    InLine,
    Boxed(&'a str),
    Rows,
}

impl<'a> Layout<'a> {
    fn of(value: &'a Value) -> Self {
        match value {
            Value::String(text) if is_long(text) => Self::Boxed(text),
            Value::Array(items) if !items.iter().all(is_short_scalar) => Self::Rows,
            Value::Object(members) if !members.is_empty() => Self::Rows,
            _ => Self::InLine,
        }
    }
}

fn is_long(text: &str) -> bool {
    text.chars().nth(LONGEST_IN_LINE).is_some() || text.contains('\n')
}

fn is_short_scalar(value: &Value) -> bool {
    match value {
        Value::Array(_) | Value::Object(_) => false,
        Value::String(text) => !is_long(text),
        _ => true,
    }
}

enum Label<'a> {
    Name(&'a str),
    Position(usize),
}

type Row<'a> = (Label<'a>, &'a Value, Vec<Change>);

/// Short values come first, so that a file's path is not behind its content. An old text is followed by its new one.
fn rows_of(members: &Map<String, Value>) -> Vec<Row<'_>> {
    let names = members.keys().filter(|_| members.len() <= MOST_PAIRED);
    let mut pairs: Vec<_> = names.filter_map(|old| Some((old.as_str(), changes::partner(old, members)?))).collect();
    let mut paired = HashSet::new();
    pairs.retain(|(old, new)| !paired.contains(new) && paired.insert(*old) && paired.insert(*new));
    let is_alone = |name: &str| pairs.iter().all(|(old, new)| name != *old && name != *new);
    let mut rows: Vec<_> =
        members.iter().filter(|(name, _)| is_alone(name)).map(|(name, it)| row(Label::Name(name), it)).collect();
    rows.sort_by_key(|(_, value, _)| !matches!(Layout::of(value), Layout::InLine));
    for (old, new) in &pairs {
        let [old_text, new_text] = [old, new].map(|name| members[*name].as_str().unwrap_or_default());
        let (removed, added) = changes::between(old_text, new_text);
        rows.extend([(Label::Name(old), &members[*old], removed), (Label::Name(new), &members[*new], added)]);
    }
    rows
}

fn row<'a>(label: Label<'a>, value: &'a Value) -> Row<'a> {
    (label, value, value.as_str().map(changes::in_patch).unwrap_or_default())
}

fn write_rows(f: &mut Formatter<'_>, parent: &Value, level: usize) -> fmt::Result {
    let members = parent.as_object().into_iter().flat_map(rows_of);
    let items = parent.as_array().into_iter().flatten().zip(1..).map(|(value, at)| row(Label::Position(at), value));
    f.write_str(if level > DEEPEST_INDENTED { "<dl class=\"deep\">" } else { "<dl>" })?;
    for (label, value, changes) in members.chain(items) {
        let layout = Layout::of(value);
        f.write_str(if matches!(layout, Layout::InLine) { "<div class=\"pair\"><dt>" } else { "<div><dt>" })?;
        if level >= DEEPEST_INDENTED {
            write!(f, "<small>level {level}</small> ")?;
        }
        match label {
            Label::Name("") => f.write_str("<i>empty name</i>")?,
            Label::Name(name) => Text::name(name).code().fmt(f)?,
            Label::Position(position) => write!(f, "<i>item {position}</i>")?,
        }
        write_value(f, value, &changes, layout, level)?;
        f.write_str("</div>")?;
    }
    f.write_str("</dl>")
}

/// Ends the row's label, which says how large a large value is, and writes the value.
fn write_value(
    f: &mut Formatter<'_>,
    value: &Value,
    changes: &[Change],
    layout: Layout<'_>,
    level: usize,
) -> fmt::Result {
    match layout {
        Layout::InLine => {
            f.write_str("</dt><dd>")?;
            write_in_line(f, value, changes)?;
        }
        Layout::Boxed(text) => {
            let size = match text.split('\n').count() {
                1 => count(text.chars().count() as u64, "character"),
                lines => count(lines as u64, "line"),
            };
            write!(
                f,
                " <small>text, {size}</small></dt><dd class=\"boxed\">{}",
                Text::lines(text).code().with(changes)
            )?;
        }
        Layout::Rows => {
            if let Some(items) = value.as_array() {
                write!(f, " <small>list of {}</small>", items.len())?;
            }
            f.write_str("</dt><dd class=\"rows\">")?;
            write_rows(f, value, level + 1)?;
        }
    }
    f.write_str("</dd>")
}

/// A string has a background as well as quotation marks, so that a quotation mark inside it does not seem to end it.
fn write_in_line(f: &mut Formatter<'_>, value: &Value, changes: &[Change]) -> fmt::Result {
    match value {
        Value::String(text) if text.is_empty() => f.write_str("<i>empty text</i>"),
        Value::String(text) => write!(f, "<q>{}</q>", Text::name(text).code().with(changes)),
        Value::Array(items) if items.is_empty() => f.write_str("<i>empty list</i>"),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                f.write_str(if index == 0 { "[" } else { ", " })?;
                write_in_line(f, item, &[])?;
            }
            f.write_str("]")
        }
        Value::Object(_) => f.write_str("<i>empty object</i>"),
        Value::Null | Value::Bool(_) | Value::Number(_) => write!(f, "<b>{value}</b>"),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use serde_json::{Value, json};

    use super::Arguments;

    fn html(value: &Value) -> String {
        Arguments::new(&json!({"a": value})).to_string()
    }

    #[test]
    fn values_that_read_alike_are_shown_differently() {
        let values = json!([
            1, "1", [1], ["1"], [[1]], {"1": 1}, {"item 1": [1]}, null, "null", true, "true", "", " ", "empty text",
            [], "[]", {}, "{}", [null], [""], ["a", "b"], ["a\", \"b"], {"": 1}, {"empty name": 1}
        ]);
        let values = values.as_array().unwrap();
        assert_eq!(values.iter().map(html).collect::<HashSet<_>>().len(), values.len());
    }

    #[test]
    fn a_statement_keeps_its_lines_and_says_how_many() {
        let shown = html(&json!("DELETE FROM t\n  WHERE id = 1"));
        assert!(
            shown.contains("text, 2 lines") && shown.contains("FROM t\n<span>   2</span>  WHERE id = 1"),
            "{shown}"
        );
    }

    #[test]
    fn an_old_text_is_followed_by_its_new_one_and_what_differs_is_marked() {
        for (old, new) in [("oldText", "newText"), ("old_string", "new_string"), ("before", "after")] {
            let shown = html(&json!({new: "let  limit = 500; <b>", old: "let limit = 5; <b>", "path": "a.rs"}));
            let at = |part: &str| shown.find(part).unwrap_or_else(|| panic!("{part} in {shown}"));
            assert!(
                at("a.rs") < at("<del> </del>limit = <del>5;</del>")
                    && at("<del>") < at("<ins>  </ins>limit = <ins>500;</ins> &#60;b")
            );
        }
    }

    #[test]
    fn a_unified_diff_is_coloured_and_a_list_with_dashes_is_not() {
        let shown = html(&json!("--- a\n+++ b\n@@ -1,2 +1,2 @@\n same\n-was so\n+is\u{200b} so"));
        assert!(
            shown.contains("<del>-was so</del>") && shown.contains("<ins>+is<mark>U+200B</mark> so</ins>"),
            "{shown}"
        );
        assert_eq!(shown.matches("<del>").count(), 1);
        assert!(!html(&json!("- eggs\n+ ham")).contains("<del>"));
    }

    #[test]
    fn arguments_of_too_many_parts_are_whole_as_json() {
        let shown = html(&json!("<\u{202e}\u{1f600}".repeat(40_000)));
        assert!(shown.contains("too many parts") && shown.contains(&r"&#60;\u202e\ud83d\ude00".repeat(40_000)));
        assert!(shown.matches('<').count() < 10);
    }

    #[test]
    fn rows_that_cannot_be_indented_say_their_level() {
        let shown = html(&(0..126).fold(json!("core"), |inner, _| json!({"a": inner})));
        assert!(shown.contains("level 127</small>") && shown.contains("core") && !shown.contains("level 5<"));
    }
}
