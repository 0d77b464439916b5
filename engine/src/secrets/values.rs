//! Masking a call's secrets where an author's text or facts repeat them.
//!
//! The model chooses a secret's value, and could choose the name of the table that it is dropping. So a value is never
//! masked if it also occurs in what is shown of the call.

use std::{
    borrow::Cow,
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
    sync::LazyLock,
};

use regex::{Captures, Regex};
use serde_json::Value;

use super::{MASK, Places};
use crate::{
    json::{self, RawJson},
    quote::quote,
};

/// A value with fewer characters is too likely to be in a text for another reason.
const SHORTEST: usize = 8;

pub struct SecretValues {
    /// Every string and number in a secret. The longest come first, since one may contain another.
    secrets: Vec<Secret>,
    /// The call's target, and every key, string and number outside the secrets.
    shown: Vec<String>,
}

struct Secret {
    value: String,
    is_long: bool,
    /// As [`quote`], `{:?}` and JSON write it between their quotation marks, and as it is.
    spellings: BTreeSet<String>,
}

impl Secret {
    fn new(value: String) -> Self {
        let quoted = [quote(&value), format!("{value:?}"), json::text(&value)];
        let escaped = quoted.iter().map(|quoted| quoted[1..quoted.len() - 1].to_owned());
        let spellings = escaped.chain([value.clone()]).collect();
        Self { is_long: value.chars().count() >= SHORTEST, spellings, value }
    }
}

impl SecretValues {
    /// `parts` are the call's arguments and any extras, each with the places of its secrets.
    pub fn new(target: &str, parts: impl IntoIterator<Item = (RawJson, Option<Places>)>) -> Self {
        let (mut removed, mut secrets, mut shown) = (Vec::new(), Vec::new(), vec![target.to_owned()]);
        for (json, places) in parts {
            let rest = places.map(|places| places.mask(&json, &mut removed)).unwrap_or(json);
            let mut keys = Vec::new();
            gather(&rest, &mut keys, &mut shown);
            shown.append(&mut keys);
        }
        removed.iter().for_each(|secret| gather(secret, &mut Vec::new(), &mut secrets));
        shown.retain(|text| text != MASK);
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        Self { secrets: secrets.into_iter().map(Secret::new).collect(), shown }
    }

    /// A question's message, in which only a long secret is masked, and only where it is the whole of a quotation.
    pub fn mask_message<'a>(&self, message: &'a str) -> Cow<'a, str> {
        // Quotation marks are paired from the start of each line. A search for the quoted secret would also find the
        // author's own words between one quotation's end and the next one's start.
        static QUOTATION: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#""((?:[^"\\\n]|\\.)*)""#).expect("the pattern is valid"));
        let long = self.secrets.iter().filter(|secret| secret.is_long);
        let by_spelling: HashMap<_, _> =
            long.flat_map(|secret| secret.spellings.iter().map(move |spelling| (spelling.as_str(), secret))).collect();
        QUOTATION.replace_all(message, |quotation: &Captures| match by_spelling.get(&quotation[1]) {
            Some(secret) if !self.is_shown(secret, &quotation[1]) => quote(MASK),
            _ => quotation[0].to_owned(),
        })
    }

    /// Text that nobody approves, such as a denial's reason. A long secret is masked wherever it stands, and a short
    /// one where it is quoted or is the whole text.
    pub fn scrub_text(&self, text: &mut String) {
        for secret in &self.secrets {
            for spelling in &secret.spellings {
                if !text.contains(spelling) || self.is_shown(secret, spelling) {
                    continue;
                }
                *text = match secret.is_long || text == spelling {
                    true => text.replace(spelling, MASK),
                    false => text.replace(&format!("\"{spelling}\""), &quote(MASK)),
                };
            }
        }
    }

    /// [Scrubs](Self::scrub_text) every key, string and number.
    pub fn scrub(&self, value: Value) -> Value {
        let scrubbed = |mut text: String| {
            self.scrub_text(&mut text);
            text
        };
        match value {
            Value::String(text) => scrubbed(text).into(),
            Value::Number(number) if scrubbed(number.to_string()).contains(MASK) => MASK.into(),
            Value::Array(items) => items.into_iter().map(|item| self.scrub(item)).collect(),
            Value::Object(members) => members.into_iter().map(|(key, one)| (scrubbed(key), self.scrub(one))).collect(),
            other => other,
        }
    }

    /// The spelling is looked for too, since an author may have put another argument in a text unescaped.
    fn is_shown(&self, secret: &Secret, spelling: &str) -> bool {
        self.shown.iter().any(|text| text.contains(&secret.value) || text.contains(spelling))
    }
}

/// Adds the keys at any depth to `keys`, and the strings and numbers to `values`.
fn gather(json: &RawJson, keys: &mut Vec<String>, values: &mut Vec<String>) {
    for (key, member) in json.members().iter() {
        keys.push(key);
        gather(&member, keys, values);
    }
    json.items().iter().for_each(|item| gather(item, keys, values));
    let is_number = json.text().starts_with(|first: char| first == '-' || first.is_ascii_digit());
    values.extend(if is_number { Some(json.to_string()) } else { json.string().filter(|text| !text.is_empty()) });
}
