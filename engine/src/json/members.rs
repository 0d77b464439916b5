//! An object's members, each of which stays text.

use std::{borrow::Cow, ops::Range};

use super::{RawJson, raw::string, scan, text};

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
    name: Cow<'a, str>,
    /// The key as it was written. It may escape half of a surrogate pair, which `name` cannot hold.
    key: Option<&'a str>,
    value: Part<'a>,
}

#[derive(Clone, Debug)]
enum Part<'a> {
    Found(&'a RawJson, Range<usize>),
    Given(RawJson),
}

impl<'a> Member<'a> {
    fn new(name: &'a str, value: RawJson) -> Self {
        Self { name: name.into(), key: None, value: Part::Given(value) }
    }

    fn text(&self) -> &str {
        match &self.value {
            Part::Found(object, place) => &object.text()[place.clone()],
            Part::Given(value) => value.text(),
        }
    }

    fn value(&self) -> RawJson {
        match &self.value {
            Part::Found(object, place) => object.part(place.clone()),
            Part::Given(value) => value.clone(),
        }
    }

    fn write(&self, json: &mut String) {
        let needs_escapes = || self.name.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\');
        match self.key {
            Some(key) => json.push_str(key),
            None if needs_escapes() => json.push_str(&text(&self.name)),
            None => json.extend(["\"", &self.name, "\""]),
        }
        json.extend([":", self.text()]);
    }
}

impl<'a> RawMembers<'a> {
    pub(super) fn of(object: &'a RawJson) -> Self {
        if !object.is_object() {
            return Self::default();
        }
        let (mut parts, mut members) = (scan::parts(object.text()), Vec::with_capacity(8));
        while let Some((key, place)) = parts.next().zip(parts.next()) {
            let key = &object.text()[key];
            members.push(Member {
                name: string(key).unwrap_or_default(),
                key: Some(key),
                value: Part::Found(object, place),
            });
        }
        Self(members)
    }

    pub(super) fn of_distinct(members: impl Iterator<Item = (&'a str, RawJson)>) -> Self {
        Self(members.map(|(name, value)| Member::new(name, value)).collect())
    }

    fn find(&self, key: &str) -> Option<&Member<'a>> {
        self.0.iter().rfind(|member| member.name == key).filter(|member| member.text() != "null")
    }

    /// The member with this key, unless it is `null`. Of two with one key, the last counts.
    pub fn get(&self, key: &str) -> Option<RawJson> {
        self.find(key).map(Member::value)
    }

    /// The JSON text of the member that [`get`](Self::get) would return.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.find(key).map(Member::text)
    }

    /// The content of the member with this key, if it is a JSON string.
    pub fn string(&self, key: &str) -> Option<String> {
        string(self.text(key)?).map(Into::into)
    }

    /// Every key and value, repeats and `null` included.
    pub fn iter(&self) -> impl Iterator<Item = (String, RawJson)> {
        self.0.iter().map(|member| (member.name.to_string(), member.value()))
    }

    /// Gives `key` this value, or leaves it out for `null`.
    pub fn with(mut self, key: &'a str, value: impl Into<RawJson>) -> Self {
        let (place, value) = (self.0.iter().position(|member| member.name == key), value.into());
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
        self.0.retain(|member| keeps(&member.name));
        self
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The object that they make.
    pub fn to_json(&self) -> RawJson {
        let length: usize = self.0.iter().map(|member| member.name.len() + member.text().len() + 4).sum();
        let mut json = String::with_capacity(length + 2);
        json.push('{');
        for (index, member) in self.0.iter().enumerate() {
            json.push_str(if index == 0 { "" } else { "," });
            member.write(&mut json);
        }
        json.push('}');
        RawJson::of_valid(json)
    }
}

impl RawJson {
    /// An object with these members, in this order.
    pub fn object<K: AsRef<str>, V: Into<Self>>(members: impl IntoIterator<Item = (K, V)>) -> Self {
        let members: Vec<_> = members.into_iter().map(|(key, value)| (key, value.into())).collect();
        RawMembers::of_distinct(members.iter().map(|(key, value)| (key.as_ref(), value.clone()))).to_json()
    }

    /// The member of an object with this key, unless it is `null`. Of two with one key, the last counts.
    pub fn get(&self, key: &str) -> Option<Self> {
        self.members().get(key)
    }

    /// A copy of an object in which `key` has this value, or is left out for `null`. The other members keep their text
    /// and their order. Anything but an object counts as an empty one.
    #[must_use]
    pub fn with(&self, key: &str, value: impl Into<Self>) -> Self {
        self.members().with(key, value).to_json()
    }

    /// The members of an object, to read or change several in one pass over the text. Anything else has none.
    pub fn members(&self) -> RawMembers<'_> {
        RawMembers::of(self)
    }
}

/// The `params` of a message that is known to be valid JSON.
pub fn params_in(message: &str) -> Option<RawJson> {
    RawJson::of_valid(message.trim_ascii().into()).get("params")
}
