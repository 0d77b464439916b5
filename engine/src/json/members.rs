//! An object's members, each of which stays text.

use std::{borrow::Cow, fmt};

use serde::{
    Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{RawJson, raw::read, text};

/// The members of a [`RawJson`] object, in their order. Those that are not changed keep their text.
///
/// ```
/// let params: mrtr::RawJson = r#"{"name": "pay", "cents": 1.50, "trace": true}"#.parse()?;
/// let members = params.members().retain(|key| key != "trace").with("name", "refund");
/// assert_eq!(members.to_json().text(), r#"{"name":"refund","cents":1.50}"#);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RawMembers<'a>(Vec<Member<'a>>);

#[derive(Clone, Debug)]
struct Member<'a> {
    /// With its quotes and escapes, since a key can hold half a character, which no `String` can.
    key: Cow<'a, str>,
    value: Part<'a>,
}

#[derive(Clone, Debug)]
enum Part<'a> {
    Found(&'a RawValue),
    Given(RawJson),
}

impl Member<'_> {
    fn new(key: &str, value: RawJson) -> Self {
        Self { key: text(&key).into(), value: Part::Given(value) }
    }

    fn name(&self) -> Cow<'_, str> {
        match self.key.contains('\\') {
            true => read::<String>(&self.key).unwrap_or_default().into(),
            false => self.key[1..self.key.len() - 1].into(),
        }
    }

    fn text(&self) -> &str {
        match &self.value {
            Part::Found(value) => value.get(),
            Part::Given(value) => value.text(),
        }
    }

    fn value(&self) -> RawJson {
        match &self.value {
            Part::Found(value) => (*value).into(),
            Part::Given(value) => value.clone(),
        }
    }
}

impl<'a> RawMembers<'a> {
    pub(super) fn of(json: &'a str) -> Self {
        serde_json::Deserializer::from_str(json).deserialize_map(Gathering).unwrap_or_default()
    }

    pub(super) fn of_distinct<K: AsRef<str>, V: Into<RawJson>>(members: impl IntoIterator<Item = (K, V)>) -> Self {
        Self(members.into_iter().map(|(key, value)| Member::new(key.as_ref(), value.into())).collect())
    }

    fn find(&self, key: &str) -> Option<&Member<'a>> {
        self.0.iter().rfind(|member| member.name() == key).filter(|member| member.text() != "null")
    }

    /// The member with this key, unless it is `null`. Of two with one key, the last counts.
    pub fn get(&self, key: &str) -> Option<RawJson> {
        self.find(key).map(Member::value)
    }

    /// The JSON text of that member.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.find(key).map(Member::text)
    }

    /// That member's text, if it is a JSON string.
    pub fn string(&self, key: &str) -> Option<String> {
        read(self.text(key)?).ok()
    }

    /// Every key and value, repeats and `null` included.
    pub fn iter(&self) -> impl Iterator<Item = (String, RawJson)> {
        self.0.iter().map(|member| (member.name().into(), member.value()))
    }

    /// Gives `key` this value, or leaves it out for `null`.
    pub fn with(mut self, key: &str, value: impl Into<RawJson>) -> Self {
        let (place, value) = (self.0.iter().position(|member| member.name() == key), value.into());
        if place.is_some() {
            self = self.retain(|name| name != key);
        }
        if !value.is_null() {
            self.0.insert(place.unwrap_or(self.0.len()), Member::new(key, value));
        }
        self
    }

    /// Keeps the members whose keys pass the test.
    pub fn retain(mut self, mut keeps: impl FnMut(&str) -> bool) -> Self {
        self.0.retain(|member| keeps(&member.name()));
        self
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The object that they make.
    pub fn to_json(&self) -> RawJson {
        let length: usize = self.0.iter().map(|member| member.key.len() + member.text().len() + 2).sum();
        let mut json = String::with_capacity(length.max(1) + 1);
        json.push('{');
        for (index, member) in self.0.iter().enumerate() {
            json.extend([if index == 0 { "" } else { "," }, &member.key, ":", member.text()]);
        }
        json.push('}');
        RawValue::from_string(json).expect("members make an object").into()
    }
}

struct Gathering;

impl<'a> Visitor<'a> for Gathering {
    type Value = RawMembers<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::with_capacity(8);
        while let Some((key, value)) = map.next_entry::<&RawValue, _>()? {
            members.push(Member { key: key.get().into(), value: Part::Found(value) });
        }
        Ok(RawMembers(members))
    }
}
