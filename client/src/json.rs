//! JSON that stays text until it is read.

use std::{
    borrow::Cow,
    fmt,
    sync::{Arc, LazyLock},
};

use regex::{Captures, Regex};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{DeserializeOwned, MapAccess, Visitor},
};
use serde_json::{Value, value::RawValue};

use crate::error::start_of;

/// A JSON value, as its sender wrote it: with its order of keys, its escapes and its numbers of any length. It
/// serializes as that text, and is cheap to clone.
///
/// ```
/// # use mrtr_client::Json;
/// let result: Json = r#"{"z": 1.10, "rows": 123456789012345678901234567890}"#.parse()?;
/// assert_eq!(result.get("z").unwrap().text(), "1.10");
/// assert_eq!(result.with("z", true).text(), r#"{"z":true,"rows":123456789012345678901234567890}"#);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone)]
pub struct Json(Arc<RawValue>);

impl Json {
    /// Writes `value` as JSON.
    pub fn new(value: impl Serialize) -> serde_json::Result<Self> {
        serde_json::value::to_raw_value(&value).map(Self::from)
    }

    /// For the client's own values, whose keys are all strings.
    pub(crate) fn of(value: impl Serialize) -> Self {
        Self::new(value).expect("the value is JSON")
    }

    pub(crate) fn object<K: Serialize, V: Serialize>(members: impl IntoIterator<Item = (K, V)>) -> Self {
        Self::of(Members(members.into_iter().collect()))
    }

    /// The text itself.
    pub fn text(&self) -> &str {
        self.0.get()
    }

    /// Whether it is an object.
    pub fn is_object(&self) -> bool {
        self.text().starts_with('{')
    }

    /// Enough of the text to recognise it by, for an error.
    pub(crate) fn start(&self) -> String {
        start_of(self.text().as_bytes())
    }

    pub(crate) fn is_array(&self) -> bool {
        self.text().starts_with('[')
    }

    pub(crate) fn is_null(&self) -> bool {
        self.text() == "null"
    }

    /// The member of an object with this key, unless it is `null`. Of two with one key, the last counts.
    pub fn get(&self, key: &str) -> Option<Self> {
        self.members().get(key)
    }

    /// The items of an array, or none.
    pub fn items(&self) -> Vec<Self> {
        serde_json::from_str(self.text()).unwrap_or_default()
    }

    /// A copy of an object in which `key` has this value, or is left out for `null`. The other members keep their text
    /// and their order. Anything but an object counts as an empty one.
    #[must_use]
    pub fn with(&self, key: &str, value: impl Into<Self>) -> Self {
        let (mut members, value) = (self.members().0, value.into());
        let place = members.iter().position(|(name, _)| name.is(key)).unwrap_or(members.len());
        members.retain(|(name, _)| !name.is(key));
        if !value.is_null() {
            members.insert(place, (Key(Self::of(key)), &*value.0));
        }
        // serde_json writes no raw key, and a key can hold half a character, which no `String` can.
        let members: Vec<_> = members.iter().map(|(name, value)| format!("{}:{value}", name.0)).collect();
        format!("{{{}}}", members.join(",")).parse().expect("members make an object")
    }

    /// Reads it as a `T`. Half of a surrogate pair, which JavaScript writes when it cuts text, is read as U+FFFD.
    pub fn read<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(&without_half_characters(self.text()))
    }

    pub(crate) fn string(&self) -> Option<String> {
        self.read().ok()
    }

    /// Finds every member in one pass over the text.
    pub(crate) fn members(&self) -> Members<Key, &RawValue> {
        serde_json::from_str(self.text()).unwrap_or(Members(Vec::new()))
    }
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

/// A member's key, with its quotes.
#[derive(Deserialize)]
#[serde(transparent)]
pub(crate) struct Key(Json);

impl Key {
    pub fn name(&self) -> String {
        self.0.string().unwrap_or_default()
    }

    fn is(&self, name: &str) -> bool {
        let text = self.0.text();
        if text.contains('\\') { self.name() == name } else { &text[1..text.len() - 1] == name }
    }
}

/// An object's members, in their order.
pub(crate) struct Members<K, V>(pub Vec<(K, V)>);

impl Members<Key, &RawValue> {
    pub fn get(&self, key: &str) -> Option<Json> {
        let (_, value) = self.0.iter().rfind(|(name, _)| name.is(key))?;
        Some(Json::from(*value)).filter(|value| !value.is_null())
    }

    pub fn string(&self, key: &str) -> Option<String> {
        self.get(key)?.string()
    }
}

impl<K: Serialize, V: Serialize> Serialize for Members<K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl<'de> Deserialize<'de> for Members<Key, &'de RawValue> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<Key, &'de RawValue> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

impl From<Box<RawValue>> for Json {
    fn from(raw: Box<RawValue>) -> Self {
        Self(raw.into())
    }
}

impl From<&RawValue> for Json {
    fn from(raw: &RawValue) -> Self {
        raw.to_owned().into()
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self::of(value)
    }
}

impl From<&str> for Json {
    /// A JSON string. To read JSON from text, use `parse`.
    fn from(text: &str) -> Self {
        Self::of(text)
    }
}

impl From<bool> for Json {
    fn from(truth: bool) -> Self {
        Self::of(truth)
    }
}

impl<T: Into<Json>> From<Option<T>> for Json {
    fn from(value: Option<T>) -> Self {
        value.map_or_else(|| Self::of(()), Into::into)
    }
}

impl std::str::FromStr for Json {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(deserializer).map(Self::from)
    }
}

/// Two are equal if their texts are.
impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl Eq for Json {}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(text: &str) -> Json {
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
