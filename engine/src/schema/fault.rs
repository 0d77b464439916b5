//! Saying where and why a value is invalid.
//!
//! The validator's error for a union names no field inside it, and holds a copy of the value for each branch at each
//! level, which for a recursive schema is exponential. So the shapes are asked first.

use std::fmt;

use serde_json::Value;

use super::{
    Checker,
    clean::UNREADABLE,
    shape::{Case, Kinds, Place},
    validator_options,
};
use crate::json;

/// The validator may copy a value of this many bytes for each branch of its schema.
const CHEAP_TO_COPY: usize = 4096;
const MOST_LISTED: usize = 30;
const LONGEST_NAME: usize = 100;

pub struct Fault {
    /// As in `.orders[2].id`.
    path: String,
    reason: String,
}

impl Fault {
    fn new(reason: impl Into<String>) -> Self {
        Self { path: String::new(), reason: reason.into() }
    }

    fn in_property(mut self, name: &str) -> Self {
        let name: String =
            name.chars().take(LONGEST_NAME).map(|c| if c.is_control() { '\u{fffd}' } else { c }).collect();
        self.path.insert_str(0, &format!(".{name}"));
        self
    }

    fn in_item(mut self, index: usize) -> Self {
        self.path.insert_str(0, &format!("[{index}]"));
        self
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.strip_prefix('.').unwrap_or(&self.path) {
            "" => f.write_str(&self.reason),
            path => write!(f, "`{path}`: {}", self.reason),
        }
    }
}

impl Checker {
    pub(super) fn fault(&self, invalid: &Value) -> Fault {
        let by_validator = || {
            let is_cheap = !self.has_unions || (!self.is_recursive && json::text(invalid).len() <= CHEAP_TO_COPY);
            let error = is_cheap.then(|| self.validator.validate(invalid))?.err()?;
            Some(Fault { path: error.instance_path().as_str().replace('/', "."), reason: error.masked().to_string() })
        };
        find(invalid, self.shapes.root())
            .or_else(by_validator)
            .unwrap_or_else(|| Fault::new("the values do not fit the schema in this combination"))
    }
}

fn find(value: &Value, mut place: Place<'_>) -> Option<Fault> {
    if place.is_open() {
        return None;
    }
    if !place.allows(value) {
        return Some(Fault::new(match value.as_str().and_then(|text| text.strip_prefix(UNREADABLE)) {
            Some(why) => format!("was sent as text, which {why}"),
            None => demand(&place),
        }));
    }
    place.cases.retain(|case| case.allows(value));
    place.narrow_to(value);
    let fitting: Vec<_> = place.cases.iter().copied().filter(|case| own_fault(case, value).is_none()).collect();
    let Some(first) = place.cases.first().filter(|_| fitting.is_empty()).copied() else {
        place.cases = fitting;
        return find_in_members(value, &place);
    };
    // A wrong tag explains more than what one of the variants lacks.
    find_in_members(value, &place).or_else(|| {
        let faults: Vec<_> = place.cases.iter().filter_map(|case| own_fault(case, value)).collect();
        let mut distinct: Vec<_> = faults.iter().map(Fault::to_string).take(MOST_LISTED).collect();
        distinct.dedup();
        if distinct.len() == 1 { own_fault(first, value) } else { Some(Fault::new(distinct.join(", or "))) }
    })
}

fn find_in_members(value: &Value, place: &Place<'_>) -> Option<Fault> {
    match value {
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(index, item)| Some(find(item, place.item(index))?.in_item(index)))
        }
        Value::Object(members) => {
            members.iter().find_map(|(name, member)| Some(find(member, place.property(name))?.in_property(name)))
        }
        _ => None,
    }
}

/// The case's complaint about the value itself, ignoring any fault inside its members.
fn own_fault(case: &Case, value: &Value) -> Option<Fault> {
    if let Some(missing) = case.required.iter().find(|name| value.is_object() && value.get(name).is_none()) {
        return Some(Fault::new(format!("missing field `{missing}`")));
    }
    let (bounds, validator) = case.bounds.as_ref()?;
    let validator = validator.get_or_init(|| validator_options().build(bounds).ok()).as_ref()?;
    Some(Fault::new(validator.validate(value).err()?.masked().to_string()))
}

fn demand(place: &Place<'_>) -> String {
    let unlisted = place.cases.iter().filter(|case| case.values.is_none());
    let kinds = unlisted.fold(Kinds::NONE, |kinds, case| kinds | case.kinds);
    let names = [
        (Kinds::BOOLEAN, "true or false"),
        match kinds.has(Kinds::FRACTION) {
            true => (Kinds::NUMBER, "a number"),
            false => (Kinds::INTEGER, "an integer"),
        },
        (Kinds::STRING, "a string"),
        (Kinds::ARRAY, "an array"),
        (Kinds::OBJECT, "an object"),
    ];
    let values = place.cases.iter().flat_map(|case| case.values.iter().flatten()).filter(|value| !value.is_null());
    let mut allowed: Vec<_> = values.take(MOST_LISTED + 1).map(Value::to_string).collect();
    if allowed.len() > MOST_LISTED {
        allowed = vec!["one of the values that the schema lists".into()];
    }
    allowed.extend(names.iter().filter(|(kind, _)| kinds.has(*kind)).map(|(_, name)| name.to_string()));
    match allowed.is_empty() {
        true if place.cases.is_empty() => "is not expected here".into(),
        true => "must be null".into(),
        false => format!("must be {}", allowed.join(" or ")),
    }
}
