//! What a `Value` does not keep of a text. It matters where a value is judged and its text is passed on.

use std::{collections::BTreeSet, fmt, sync::LazyLock};

use regex::Regex;
use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};

/// Every number that may have more digits than a float holds, sorted. Digits in a string can be among them.
pub fn long_numbers(text: &str) -> Vec<&str> {
    static LONG: LazyLock<Regex> = LazyLock::new(|| Regex::new("[0-9.]{16,}").expect("the pattern is valid"));
    let mut numbers: Vec<_> = LONG.find_iter(text).map(|found| found.as_str()).collect();
    numbers.sort_unstable();
    numbers
}

/// A key that an object, at any depth, has twice. Parsers differ in which of the two they take.
pub fn repeated_key(text: &str) -> Option<String> {
    let without_place = |error: String| error.rsplit_once(" at line ").map_or(&*error, |(why, _)| why).to_owned();
    serde_json::from_str::<DistinctKeys>(text).err().map(|error| without_place(error.to_string()))
}

struct DistinctKeys;

impl<'de> Deserialize<'de> for DistinctKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! scalars {
    ($($visit:ident($($kind:ty)?))*) => {$(
        fn $visit<E>(self $(, _: $kind)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for DistinctKeys {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars!(visit_unit() visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while let Some(Self) = items.next_element()? {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self, A::Error> {
        let mut keys = BTreeSet::new();
        while let Some((key, Self)) = members.next_entry::<String, _>()? {
            if let Some(twice) = keys.replace(key) {
                return Err(A::Error::custom(twice));
            }
        }
        Ok(self)
    }
}
