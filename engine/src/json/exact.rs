//! Finds what is lost when JSON text is parsed into a `Value`. That matters where the value is checked but the text is
//! passed on.

use std::{collections::BTreeSet, fmt, sync::LazyLock};

use regex::{Captures, Regex};
use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};

use super::Hasher;

/// Adds to a digest each number in the text that may have more digits than a float holds, and where it stands. Digits
/// in a string can be among them. The order of an object's members makes no difference.
pub fn hash_long_numbers(hasher: &mut Hasher, text: &str) {
    static LONG: LazyLock<Regex> = LazyLock::new(|| Regex::new("[0-9.]{16,}").expect("the pattern is valid"));
    let mut numbers: Vec<_> = LONG.find_iter(text).map(|found| found.as_str()).collect();
    if numbers.is_empty() {
        return;
    }
    numbers.sort_unstable();
    numbers.iter().for_each(|number| _ = hasher.part(number));
    // A stand-in has 15 digits, which parse exactly, and is still long enough to end a `\u` escape in a string.
    let stand_in = |found: &Captures| format!("1{:014}", numbers.partition_point(|number| *number < &found[0]));
    match serde_json::from_str(&LONG.replace_all(text, stand_in)) {
        Ok(with_stand_ins) => hasher.json(&with_stand_ins),
        Err(_) => hasher.part(text),
    };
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
