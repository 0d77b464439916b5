//! What to colour in arguments that describe a change. Colour only adds to a text, which is always shown whole.

use std::{ops::Range, sync::LazyLock, time::Duration};

use regex::Regex;
use serde_json::{Map, Value};
use similar::{DiffTag, TextDiff};

/// Past these, a text is left plain, so that its page still opens at once.
const LONGEST: usize = 256 << 10;
const MOST_PARTS: usize = 5000;
const LONGEST_SEARCH: Duration = Duration::from_millis(50);

/// The words by which two names make a pair, such as `oldText` and `newText`.
const PAIRS: [(&str, &str); 5] =
    [("old", "new"), ("before", "after"), ("search", "replace"), ("find", "replace"), ("original", "updated")];

static HUNK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^(@@ -\d+(,\d+)? \+\d+(,\d+)? @@|\*\*\* Begin Patch)").expect("the pattern is valid")
});

/// A part of a text, and its element: `del` or `ins`.
pub type Change = (Range<usize>, &'static str);

/// The name of the new text that goes with the old one of this name.
pub fn partner<'a>(name: &str, members: &'a Map<String, Value>) -> Option<&'a str> {
    let (name, is_text) = (name.to_lowercase(), members.get(name)?.is_string());
    let wanted =
        PAIRS.iter().filter(|(old, _)| is_text && name.contains(old)).map(|(old, new)| name.replacen(old, new, 1));
    let texts = || members.iter().filter(|(_, value)| value.is_string()).map(|(name, _)| name.as_str());
    wanted.into_iter().find_map(|wanted| texts().find(|other| other.eq_ignore_ascii_case(&wanted)))
}

/// The words and gaps that only the old text has, and those that only the new one has.
pub fn between(old: &str, new: &str) -> (Vec<Change>, Vec<Change>) {
    if old.len() + new.len() > LONGEST {
        return Default::default();
    }
    let diff = TextDiff::configure().timeout(LONGEST_SEARCH).diff_words(old, new);
    let changed: Vec<_> = diff.ops().iter().filter(|op| op.tag() != DiffTag::Equal).collect();
    let side = |words: &[&str], tag, range: fn(&similar::DiffOp) -> Range<usize>| {
        let mut starts = vec![0];
        words.iter().for_each(|word| starts.push(starts[starts.len() - 1] + word.len()));
        let ranges =
            changed.iter().map(|op| range(op)).filter(|range| !range.is_empty() && changed.len() <= MOST_PARTS);
        ranges.map(|range| (starts[range.start]..starts[range.end], tag)).collect()
    };
    (
        side(&Vec::from_iter(diff.iter_old_slices()), "del", |op| op.old_range()),
        side(&Vec::from_iter(diff.iter_new_slices()), "ins", |op| op.new_range()),
    )
}

/// The removed and the added lines, if the text is a unified diff.
pub fn in_patch(text: &str) -> Vec<Change> {
    let Some(mut at) = HUNK.find(text).map(|first| first.start()) else { return Vec::new() };
    let mut changes = Vec::new();
    for line in text[at..].split('\n') {
        let tag = [('-', "del"), ('+', "ins")].into_iter().find(|(sign, _)| line.starts_with(*sign));
        changes.extend(tag.map(|(_, tag)| (at..at + line.len(), tag)));
        at += line.len() + 1;
    }
    if changes.len() > MOST_PARTS { Vec::new() } else { changes }
}
