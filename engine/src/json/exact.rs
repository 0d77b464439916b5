//! Finds what is lost when JSON text is parsed into a `Value`. That matters where the value is checked but the text is
//! passed on.

use std::{cell::Cell, collections::BTreeSet, fmt, ops::Range};

use serde::{
    Deserializer,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor},
};

use super::Hasher;

/// Adds to a digest each number in the text that may have more digits than a float holds, and where it stands. Digits
/// in a string can be among them. The order of an object's members makes no difference.
pub fn hash_long_numbers(hasher: &mut Hasher, text: &str) {
    let places = long_numbers(text);
    if places.is_empty() {
        return;
    }
    let mut numbers: Vec<_> = places.iter().map(|place| &text[place.clone()]).collect();
    numbers.sort_unstable();
    numbers.iter().for_each(|number| _ = hasher.part(number));
    let (mut with_stand_ins, mut copied) = (String::with_capacity(text.len()), 0);
    for place in places {
        // A stand-in has 15 digits, which parse exactly, and is still long enough to end a `\u` escape in a string.
        let stand_in = format!("1{:014}", numbers.partition_point(|number| *number < &text[place.clone()]));
        with_stand_ins.extend([&text[copied..place.start], &stand_in]);
        copied = place.end;
    }
    match serde_json::from_str(&(with_stand_ins + &text[copied..])) {
        Ok(with_stand_ins) => hasher.json(&with_stand_ins),
        Err(_) => hasher.part(text),
    };
}

/// Each run of 16 or more digits and points. Such a run covers one of every 16 bytes, so only those are looked at.
fn long_numbers(text: &str) -> Vec<Range<usize>> {
    const LONG: usize = 16;
    let (bytes, mut found, mut at) = (text.as_bytes(), Vec::new(), LONG - 1);
    let is_numeric = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'.');
    while at < bytes.len() {
        let end = at + bytes[at..].iter().take_while(is_numeric).count();
        let start = if end == at { at } else { at - bytes[..at].iter().rev().take_while(is_numeric).count() };
        found.extend(Some(start..end).filter(|run| run.len() >= LONG));
        at = end + LONG;
    }
    found
}

/// A key that an object, at any depth, has twice. Parsers differ in which of the two they take.
pub fn repeated_key(text: &str) -> Option<String> {
    let twice = Cell::new(None);
    DistinctKeys(&twice).deserialize(&mut serde_json::Deserializer::from_str(text)).ok();
    twice.into_inner()
}

/// Stops at the first key that comes twice, and puts it here.
#[derive(Clone, Copy)]
struct DistinctKeys<'a>(&'a Cell<Option<String>>);

impl<'de> DeserializeSeed<'de> for DistinctKeys<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident($($kind:ty)?))*) => {$(
        fn $visit<E>(self $(, _: $kind)?) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for DistinctKeys<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars!(visit_unit() visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let mut keys = BTreeSet::new();
        while let Some(key) = members.next_key::<String>()? {
            if let Some(twice) = keys.replace(key) {
                self.0.set(Some(twice));
                return Err(A::Error::custom("a key comes twice"));
            }
            members.next_value_seed(self)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_long_run_of_digits_is_found_wherever_it_stands() {
        let (pattern, mut random) = (regex::Regex::new("[0-9.]{16,}").unwrap(), fastrand::Rng::with_seed(1));
        for _ in 0..2000 {
            let piece = |_| random.choice(["7", ".", "é", ","]).unwrap().repeat(random.usize(..20));
            let text = String::from_iter((0..8).map(piece));
            assert_eq!(long_numbers(&text), Vec::from_iter(pattern.find_iter(&text).map(|it| it.range())), "{text}");
        }
    }
}
