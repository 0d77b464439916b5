//! JSON that stays text until it is read.

use std::{
    borrow::Cow,
    fmt,
    ops::Range,
    sync::{Arc, LazyLock},
};

use regex::{Captures, Regex};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, value::RawValue};

use super::scan;

/// A JSON value, as its sender wrote it: with its order of keys, its escapes and its numbers of any length. It
/// serializes as that text. Its clones and its parts share the text, and keep all of it.
///
/// ```
/// # use mrtr::RawJson;
/// let result: RawJson = r#"{"z": 1.10, "rows": 123456789012345678901234567890}"#.parse()?;
/// assert_eq!(result.get("z").unwrap().text(), "1.10");
/// assert_eq!(result.with("z", true).text(), r#"{"z":true,"rows":123456789012345678901234567890}"#);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone)]
pub struct RawJson {
    /// Always valid JSON. Its parts share it.
    whole: Arc<String>,
    place: Range<usize>,
}

impl RawJson {
    /// Writes `value` as JSON.
    pub fn new(value: impl Serialize) -> serde_json::Result<Self> {
        serde_json::value::to_raw_value(&value).map(Self::from)
    }

    /// `text` must be one valid JSON value, with no space around it.
    pub(super) fn of_valid(text: String) -> Self {
        Self { place: 0..text.len(), whole: text.into() }
    }

    /// A part that shares this text. `place` is relative to [`text`](Self::text).
    pub(super) fn part(&self, place: Range<usize>) -> Self {
        Self { whole: self.whole.clone(), place: self.place.start + place.start..self.place.start + place.end }
    }

    /// The text itself.
    pub fn text(&self) -> &str {
        &self.whole[self.place.clone()]
    }

    /// Whether it is an object.
    pub fn is_object(&self) -> bool {
        self.text().starts_with('{')
    }

    /// Whether it is an array.
    pub fn is_array(&self) -> bool {
        self.text().starts_with('[')
    }

    /// Whether it is `null`.
    pub fn is_null(&self) -> bool {
        self.text() == "null"
    }

    /// The items of an array, or none.
    pub fn items(&self) -> Vec<Self> {
        scan::parts(self.text()).take_while(|_| self.is_array()).map(|item| self.part(item)).collect()
    }

    /// Reads it as a `T`. Half of a surrogate pair, which JavaScript writes when it cuts text, is read as U+FFFD.
    pub fn read<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        read(self.text())
    }

    /// The text of a JSON string.
    pub fn string(&self) -> Option<String> {
        string(self.text()).map(Into::into)
    }
}

pub(super) fn string(text: &str) -> Option<Cow<'_, str>> {
    let inside = text.strip_prefix('"')?.strip_suffix('"')?;
    if inside.contains('\\') { read::<String>(text).ok().map(Into::into) } else { Some(inside.into()) }
}

fn read<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(&without_half_characters(text))
}

fn without_half_characters(text: &str) -> Cow<'_, str> {
    // An escaped backslash and a whole pair are matched first, so that only a lone half reaches the group.
    const ESCAPES: &str =
        r"\\\\|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|(\\u[dD][89a-fA-F][[:xdigit:]]{2})";
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new(ESCAPES).expect("the pattern is valid"));
    if !text.contains("\\ud") && !text.contains("\\uD") {
        return text.into();
    }
    PATTERN.replace_all(text, |found: &Captures| found.get(1).map_or(&found[0], |_| "\\ufffd").to_owned())
}

impl From<Box<RawValue>> for RawJson {
    fn from(raw: Box<RawValue>) -> Self {
        Self::of_valid(Box::<str>::from(raw).into())
    }
}

impl From<&RawValue> for RawJson {
    fn from(raw: &RawValue) -> Self {
        Self::of_valid(raw.get().into())
    }
}

impl From<Value> for RawJson {
    fn from(value: Value) -> Self {
        Self::from(&value)
    }
}

impl From<&Value> for RawJson {
    fn from(value: &Value) -> Self {
        Self::of_valid(super::text(value))
    }
}

impl From<&RawJson> for RawJson {
    fn from(json: &Self) -> Self {
        json.clone()
    }
}

impl From<&str> for RawJson {
    /// A JSON string. To read JSON from text, use `parse`.
    fn from(text: &str) -> Self {
        Self::of_valid(super::text(&text))
    }
}

impl From<bool> for RawJson {
    fn from(truth: bool) -> Self {
        Self::of_valid(truth.to_string())
    }
}

impl<T: Into<RawJson>> From<Option<T>> for RawJson {
    fn from(value: Option<T>) -> Self {
        static NULL: LazyLock<RawJson> = LazyLock::new(|| RawValue::NULL.into());
        value.map_or_else(|| NULL.clone(), Into::into)
    }
}

macro_rules! from_integers {
    ($($integer:ty)*) => {$(
        impl From<$integer> for RawJson {
            fn from(number: $integer) -> Self {
                Self::of_valid(number.to_string())
            }
        }
    )*};
}

from_integers!(i32 i64 u32 u64 usize);

/// An array.
impl FromIterator<RawJson> for RawJson {
    fn from_iter<I: IntoIterator<Item = Self>>(items: I) -> Self {
        let items = Vec::from_iter(items);
        Self::of_valid(format!("[{}]", items.iter().map(Self::text).collect::<Vec<_>>().join(",")))
    }
}

impl std::str::FromStr for RawJson {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> serde_json::Result<Self> {
        // To read a `RawValue` would pass over the text twice.
        serde_json::from_str::<IgnoredAny>(text).map(|_| Self::of_valid(text.trim_ascii().into()))
    }
}

impl Serialize for RawJson {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(self.text()).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RawJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(deserializer).map(Self::from)
    }
}

/// Two are equal if their texts are.
impl PartialEq for RawJson {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl Eq for RawJson {}

impl fmt::Display for RawJson {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

impl fmt::Debug for RawJson {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(text: &str) -> RawJson {
        text.parse().unwrap()
    }

    #[test]
    fn a_change_to_one_member_leaves_the_others_as_they_were_written() {
        let deep = "[".repeat(500) + &"]".repeat(500);
        let others = format!(r#""\u0062":1e999,"\ud83d":{deep},"c":{{ "y": "\u00e9", "x": -0.0 }}"#);
        let changed = json(&format!(r#"{{"a":1,{others},"\u0061":2}}"#)).with("a", "new");
        assert_eq!(changed.text(), format!(r#"{{"a":"new",{others}}}"#));
        assert_eq!(changed.with("a", None::<bool>).text(), format!("{{{others}}}"));
        assert_eq!(changed.get("b").unwrap().text(), "1e999");
    }

    #[test]
    fn it_is_one_whole_value_without_the_space_around_it() {
        assert_eq!(json(" \r\n[1, 2]\t").text(), "[1, 2]");
        for text in ["", "{", "1 2", r#"{"a":1,}"#, r#""\x""#, "\"\n\"", "\u{c}1"] {
            assert!(text.parse::<RawJson>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn half_a_character_is_read_as_the_replacement_and_nothing_else_changes() {
        for (text, read) in [
            (r#""cut \ud83d""#, "cut \u{fffd}"),
            (r#""\uDE00\ud83d\ud83d\uDE00""#, "\u{fffd}\u{fffd}😀"),
            (r#""\\ud83d \ud7ff""#, "\\ud83d \u{d7ff}"),
        ] {
            assert_eq!(json(text).read::<String>().unwrap(), read);
        }
    }
}
