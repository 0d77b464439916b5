//! A few of a call's arguments, for its row in a list: first those that have what is searched for, and then those
//! by which it differs from the rows like it.

use std::{
    borrow::Cow,
    cmp::Reverse,
    fmt::{self, Display, Formatter},
};

use askama::filters::HtmlSafe;
use regex::{Regex, RegexBuilder};
use serde_json::Value;

use super::Text;

/// How many values of a call are compared, and how many are shown.
const MOST_COMPARED: usize = 64;
const MOST_SHOWN: usize = 3;

/// How many bytes of a value are shown, and how many of those come before a difference that is further on.
const WIDTH: usize = 64;
const LEAD: usize = 20;

/// A value that has no parts, with the names that lead to it.
type Leaf<'a> = (String, Cow<'a, str>);

pub struct Brief {
    shown: Vec<(String, String)>,
    has_more: bool,
}

impl Brief {
    /// One for each row, which is a tool and its arguments.
    pub fn of_each<'a>(rows: impl Iterator<Item = (&'a str, &'a Value)>, search: &str) -> Vec<Self> {
        let words = Vec::from_iter(search.split_whitespace().map(regex::escape)).join("|");
        let words = RegexBuilder::new(&words).case_insensitive(true).build().ok().filter(|_| !words.is_empty());
        let with_leaves = |(tool, arguments)| {
            let mut leaves = Vec::new();
            gather(String::new(), arguments, &mut leaves);
            (tool, leaves)
        };
        let rows: Vec<_> = rows.map(with_leaves).collect();
        let alike = |tool: &str| Vec::from_iter(rows.iter().filter(|row| row.0 == tool).map(|(_, leaves)| &leaves[..]));
        rows.iter().map(|(tool, leaves)| Self::of(leaves, &alike(tool), words.as_ref())).collect()
    }

    fn of(leaves: &[Leaf<'_>], rows: &[&[Leaf<'_>]], words: Option<&Regex>) -> Self {
        let rank = |(name, text): &Leaf<'_>| {
            let others = rows.iter().filter_map(|row| row.iter().find(|(other, _)| other == name));
            let others: Vec<_> = others.map(|(_, other)| other).filter(|other| *other != text).collect();
            let shared = others.iter().map(|other| text.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count());
            let found = words.and_then(|words| words.find(text)).map(|found| found.start());
            let shown = (name.clone(), clip(text, found.or_else(|| shared.max()).unwrap_or(0)));
            ((Reverse((found.is_some(), others.len())), (text.contains('\n'), text.len() > WIDTH)), shown)
        };
        let mut ranked: Vec<_> = leaves.iter().map(rank).collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.truncate(MOST_SHOWN);
        ranked.sort_by_key(|((_, bulk), _)| *bulk);
        Self { has_more: leaves.len() > MOST_SHOWN, shown: ranked.into_iter().map(|(_, shown)| shown).collect() }
    }
}

fn gather<'a>(name: String, value: &'a Value, leaves: &mut Vec<Leaf<'a>>) {
    let within =
        |inner: &dyn Display| clip(&format!("{name}{}{inner}", if name.is_empty() { "" } else { "." }), usize::MAX);
    match value {
        _ if leaves.len() == MOST_COMPARED => {}
        Value::Object(members) => {
            members.iter().take(MOST_COMPARED).for_each(|(key, it)| gather(within(key), it, leaves))
        }
        Value::Array(items) => items.iter().zip(1..=MOST_COMPARED).for_each(|(it, at)| gather(within(&at), it, leaves)),
        Value::String(text) => leaves.push((name, text.into())),
        Value::Null if name.is_empty() => {}
        other => leaves.push((name, other.to_string().into())),
    }
}

/// The part of a text that has the byte at `focus`, on one line.
fn clip(text: &str, focus: usize) -> String {
    let start = if focus < WIDTH - LEAD { 0 } else { (focus - LEAD).min(text.len().saturating_sub(WIDTH)) };
    let (start, end) = (text.floor_char_boundary(start), text.floor_char_boundary(start + WIDTH));
    let dots = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", dots(start > 0), text[start..end].replace(['\n', '\r', '\t'], " "), dots(end < text.len()))
}

impl Brief {
    /// Its first value, for a title.
    pub fn gist(&self) -> &str {
        self.shown.first().map_or("", |(_, text)| text)
    }
}

impl HtmlSafe for Brief {}

impl Display for Brief {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.shown.is_empty() {
            return Ok(());
        }
        f.write_str("<span class=\"brief\">")?;
        for (name, text) in &self.shown {
            write!(f, "<span><small>{}</small> <code>{}</code></span> ", Text::name(name), Text::name(text).code())?;
        }
        write!(f, "{}</span>", if self.has_more { "<small>and more</small>" } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Brief;

    #[test]
    fn a_row_shows_where_it_differs_however_far_in_that_is() {
        let start = "é/".repeat(100);
        let call = |end| json!({"a": 1, "b": 2, "c": 3, "d": 4, "z": {"paths": [format!("{start}{end}{start}")]}});
        let calls = [call("orders"), call("users")];
        let rows = Brief::of_each(calls.iter().map(|call| ("t", call)), "");
        let [first, second] = [0, 1].map(|at| rows[at].to_string());
        assert!(first.contains("z.paths.1") && first.contains("/orders") && second.contains("/users"), "{first}");
        assert!(first.contains("and more") && first.len() < 600);
    }
}
