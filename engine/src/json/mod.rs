//! JSON as values, by their meaning: without key order, and with `3.0` as `3`. [`RawJson`] keeps the text instead.

mod exact;
#[doc(hidden)]
mod lazy;
mod members;
mod raw;
mod scan;
mod short;
#[doc(hidden)]
mod size;

use serde::de::DeserializeOwned;
use serde_json::{Number, Value, value::RawValue};
use smallvec::SmallVec;

pub use self::{
    exact::{hash_long_numbers, repeated_key},
    lazy::Lazy,
    members::{RawMembers, params_in},
    raw::RawJson,
    short::{SHORTEST, printable, shortened, shortened_arguments},
    size::{Excess, count_values},
};

pub type Digest = [u8; 16];

/// Hashes a sequence of parts, each with its length so that no two sequences give the same bytes. Stored logs hold
/// these digests, so the bytes fed to the hash are part of the format. The input is short, so it is gathered and hashed
/// in one call.
#[doc(hidden)]
#[expect(missing_debug_implementations, reason = "it can hold a secret")]
pub struct Hasher(SmallVec<[u8; 256]>);

impl Hasher {
    pub fn new(purpose: &str) -> Self {
        let mut hasher = Self(SmallVec::new());
        hasher.part(purpose);
        hasher
    }

    /// A hasher whose digest needs the secret. The secret is only a prefix, which is safe because BLAKE3 has no length
    /// extension.
    pub fn keyed(purpose: &str, secret: &[u8; 16]) -> Self {
        let mut hasher = Self::new(purpose);
        hasher.part(secret);
        hasher
    }

    fn header(&mut self, tag: u8, len: usize) {
        let [a, b, c, d] = (len as u32).to_le_bytes();
        self.0.extend_from_slice(&[tag, a, b, c, d]);
    }

    pub fn part(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.header(b's', bytes.as_ref().len());
        self.0.extend_from_slice(bytes.as_ref());
        self
    }

    pub fn json(&mut self, value: &Value) -> &mut Self {
        match value {
            Value::Null => self.header(b'0', 0),
            Value::Bool(truth) => self.header(b'b', usize::from(*truth)),
            Value::Number(number) => {
                self.header(b'n', 0);
                self.part(whole(number).as_ref().unwrap_or(number).to_string());
            }
            Value::String(text) => _ = self.part(text),
            Value::Array(items) => {
                self.header(b'a', items.len());
                for item in items {
                    self.json(item);
                }
            }
            Value::Object(object) => {
                self.header(b'o', object.len());
                let mut members: SmallVec<[_; 8]> = object.iter().collect();
                members.sort_unstable_by_key(|(key, _)| *key);
                for (key, member) in members {
                    self.part(key).json(member);
                }
            }
        }
        self
    }

    pub fn finish(&self) -> Digest {
        *blake3::hash(&self.0).as_bytes().first_chunk().expect("a hash has 32 bytes")
    }
}

/// The integer that a number is, unless it has a fraction or is a float too large to be exact.
pub fn whole(number: &Number) -> Option<Number> {
    const EXACT: f64 = (1u64 << 53) as f64;
    match number.as_f64() {
        Some(float) if number.is_f64() => (float.fract() == 0.0 && float.abs() < EXACT).then(|| (float as i64).into()),
        _ => Some(number.clone()),
    }
}

/// JSON Schema counts `3.0` as an integer, and serde does not.
pub fn drop_zero_fractions(value: &mut Value) {
    match value {
        Value::Number(number) => *number = whole(number).unwrap_or_else(|| number.clone()),
        Value::Array(items) => items.iter_mut().for_each(drop_zero_fractions),
        Value::Object(object) => object.values_mut().for_each(drop_zero_fractions),
        _ => {}
    }
}

/// Deserializes, with an error that names the field.
pub fn decode<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    T::deserialize(value).or_else(|_| {
        serde_path_to_error::deserialize(value).map_err(|error| match error.path().iter().len() {
            0 => error.inner().to_string(),
            _ => format!("`{}`: {}", error.path(), error.inner()),
        })
    })
}

/// The JSON text of a value whose serialization cannot fail.
pub fn text(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("wire types and JSON values serialize")
}

/// As [`text`], to be put inside other JSON.
pub fn raw(value: &impl serde::Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect("wire types and JSON values serialize")
}
