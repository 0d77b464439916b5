//! Which arguments are secret, and how they are kept from the people and records that are shown a call.
//!
//! | File | Rules |
//! |---|---|
//! | This one | Which names are secret, and masking the arguments themselves |
//! | `marked.rs` | Which values a schema marks as secret |
//! | `values.rs` | Masking the secrets where an author's text or facts repeat them |

mod marked;
#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::marked::{Applying, MarkedSchema};
pub use self::values::SecretValues;
use crate::json::{self, RawJson};

/// What is shown in place of a secret.
const MASK: &str = "[secret]";

/// A name that ends in one of these leaves no doubt. `token`, `key` and `secret` often say what is acted on, as
/// `secret_key` does in a vault, and an approver must see that.
const SECRET_ENDINGS: [&str; 14] = [
    "password",
    "passwords",
    "passwd",
    "passphrase",
    "apikey",
    "privatekey",
    "secretaccesskey",
    "accesstoken",
    "apitoken",
    "authtoken",
    "bearertoken",
    "refreshtoken",
    "apisecret",
    "clientsecret",
];

/// What makes an item's arguments secret. By default, only the names that leave no doubt do.
#[derive(Debug, Default)]
pub struct Secrets {
    /// The names that the author or the settings gave.
    names: Vec<String>,
    schema: Option<MarkedSchema>,
}

/// Where the secrets are in one JSON value. A task's note holds it as JSON, in which `Whole` is `null`.
#[derive(Debug, PartialEq, Deserialize, Serialize)]
#[serde(untagged)]
pub enum Places {
    Whole,
    /// By a member's key, or an item's index.
    Inside(BTreeMap<String, Places>),
}

impl Secrets {
    pub fn new(names: Vec<String>, input_schema: &Value) -> Self {
        Self { names, schema: MarkedSchema::of(input_schema) }
    }

    /// The places of the secrets, if there are any.
    pub fn in_arguments(&self, arguments: &Value) -> Option<Places> {
        self.inside(arguments, &self.schema.as_ref().map(MarkedSchema::root).unwrap_or_default())
    }

    /// The same for JSON that the input schema does not describe, in which only names count.
    pub fn by_name(&self, value: &Value) -> Option<Places> {
        self.inside(value, &Applying::default())
    }

    /// What a task must store for [`masked`] to find its secrets, unless their names are enough.
    pub fn note(&self, arguments: &Value) -> Option<String> {
        let places = self.in_arguments(arguments)?;
        (Self::default().by_name(arguments).as_ref() != Some(&places)).then(|| json::text(&places))
    }

    fn inside(&self, value: &Value, schemas: &Applying<'_>) -> Option<Places> {
        let mut places = BTreeMap::new();
        for (key, member) in value.as_object().into_iter().flatten() {
            let found = self.at(member, self.is_named(key, member), &schemas.to_member(key));
            places.extend(found.map(|found| (key.clone(), found)));
        }
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            places.extend(self.at(item, false, &schemas.to_item(index)).map(|found| (index.to_string(), found)));
        }
        (!places.is_empty()).then_some(Places::Inside(places))
    }

    fn at(&self, value: &Value, is_named: bool, schemas: &Applying<'_>) -> Option<Places> {
        let is_secret = !value.is_null() && (is_named || schemas.mark_a_secret());
        if is_secret { Some(Places::Whole) } else { self.inside(value, schemas) }
    }

    fn is_named(&self, key: &str, value: &Value) -> bool {
        let ends_in = |ending: &&str| letters(key).rev().take(ending.len()).eq(ending.bytes().rev());
        // A switch such as `reset_password` holds no password, and its approver must see it.
        (!value.is_boolean() && SECRET_ENDINGS.iter().any(ends_in))
            || self.names.iter().any(|name| letters(name).eq(letters(key)))
    }
}

/// A name without its case and separators, so that `apiKey`, `API-KEY` and `api_key` are one.
fn letters(name: &str) -> impl DoubleEndedIterator<Item = u8> {
    name.bytes().filter(|byte| !matches!(byte, b'_' | b'-' | b'.' | b' ')).map(|byte| byte.to_ascii_lowercase())
}

impl Places {
    /// Masks these places, and adds what they held to `removed`. Every other value keeps its text.
    fn mask(&self, json: &RawJson, removed: &mut Vec<RawJson>) -> RawJson {
        let Self::Inside(places) = self else {
            removed.push(json.clone());
            return MASK.into();
        };
        let mut mask_part = |key: &str, part: RawJson| match places.get(key) {
            Some(places) => places.mask(&part, removed),
            None => part,
        };
        if json.is_array() {
            json.items().into_iter().enumerate().map(|(index, item)| mask_part(&index.to_string(), item)).collect()
        } else {
            RawJson::object(json.members().iter().map(|(key, member)| (key.clone(), mask_part(&key, member))))
        }
    }
}

/// The JSON with any secrets masked.
pub fn mask_at(places: Option<&Places>, json: RawJson) -> RawJson {
    match places {
        Some(places) => places.mask(&json, &mut Vec::new()),
        None => json,
    }
}

/// A task's stored arguments as people are shown them, given its [note](Secrets::note) if it has one. It needs no
/// tool. Arguments that cannot be read are `null`, and a note that cannot be read masks them all.
pub fn masked(arguments_json: &str, note: Option<&str>) -> Value {
    let Ok(json) = arguments_json.parse::<RawJson>() else { return Value::Null };
    let noted = note.map(|note| serde_json::from_str(note).unwrap_or(Places::Whole));
    let arguments = mask_at(noted.as_ref(), json).read().unwrap_or_default();
    mask_value(Secrets::default().by_name(&arguments), arguments)
}

/// As [`mask_at`], for JSON that has been parsed.
pub fn mask_value(places: Option<Places>, value: Value) -> Value {
    match places {
        Some(places) => mask_at(Some(&places), value.into()).read().unwrap_or_else(|_| MASK.into()),
        None => value,
    }
}
