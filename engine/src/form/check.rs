//! Checks an answer against its form. People and hosts spell values loosely, so any unambiguous spelling is accepted,
//! and each other fault is reported with its field.

use std::cmp::Ordering;

use serde_json::{Map, Number, Value};

use super::{Field, FieldKind, Form, Options, is_simple, rules};
use crate::{
    json::whole,
    protocol::ProtocolVersion,
    schema::{boolean_of, number_of},
};

/// More options than this are not listed in a complaint.
const MOST_LISTED: usize = 10;

#[derive(Debug)]
pub struct Invalid {
    /// Names each field at fault, with the reason, and never repeats what was entered.
    pub reason: String,
    pub valid: Map<String, Value>,
}

impl Form {
    /// The answer's known fields, each in its clean spelling or as the ids that it stands for.
    pub fn check(&self, content: &Value, version: ProtocolVersion) -> Result<Map<String, Value>, Invalid> {
        let (mut valid, mut faults) = (Map::new(), Vec::new());
        for field in &self.fields {
            match field.read(content, is_simple(version)) {
                Ok(Some(value)) => _ = valid.insert(field.name.clone(), value),
                Ok(None) if !field.required => {}
                Ok(None) => faults.push(format!("{} is required", field.label())),
                Err(fault) => faults.push(fault),
            }
        }
        if faults.is_empty() && !self.rules.is_empty() {
            faults
                .extend(rules::broken(&self.rules, &valid.clone().into()).map(|demand| format!("the answer {demand}")));
        }
        if !faults.is_empty() {
            return Err(Invalid { reason: faults.join("; "), valid });
        }
        for field in &self.fields {
            if let FieldKind::Many { options: Options { values, ids: Some(ids), .. }, .. } = &field.kind
                && let Some(Value::Array(picked)) = valid.get_mut(&field.name)
            {
                // The order is that of the options, which is all that checkboxes can give.
                let is_picked = |value: &String| picked.iter().any(|option| option == value);
                *picked =
                    values.iter().zip(ids).filter(|(value, _)| is_picked(value)).map(|(_, id)| id.clone()).collect();
            }
        }
        Ok(valid)
    }

    /// One field's clean value, whatever the others hold.
    pub fn field_of(&self, name: &str, content: &Value) -> Option<Value> {
        self.fields.iter().find(|field| field.name == name)?.clean(&content[name]).ok()?
    }
}

impl Field {
    /// Names the field in a complaint. It gives both the title, which the person sees, and the name, which the model
    /// sees.
    fn label(&self) -> String {
        match self.title.as_ref().filter(|title| !title.eq_ignore_ascii_case(&self.name)) {
            Some(title) => format!("`{}` ({title})", self.name),
            None => format!("`{}`", self.name),
        }
    }

    /// The field's clean value in an answer, or `None` if it was left out. A fault names the field.
    pub(super) fn read(&self, content: &Value, simple: bool) -> Result<Option<Value>, String> {
        let ticked = self.ticked_in(content, simple)?;
        let value = ticked.as_ref().unwrap_or(&content[&self.name]);
        self.clean(value).map_err(|demand| format!("{} {demand}", self.label()))
    }

    /// Checks a value and returns its clean spelling, or `None` if the field was left out.
    pub(super) fn clean(&self, value: &Value) -> Result<Option<Value>, String> {
        let absent = match (value, &self.kind) {
            (Value::Null, _) => true,
            (Value::String(text), FieldKind::Text { format: None, .. }) => text.is_empty() && !self.required,
            (Value::String(text), FieldKind::One(options)) if options.values.contains(text) => false,
            (Value::String(text), _) => text.trim().is_empty(),
            _ => false,
        };
        if absent {
            return Ok(None);
        }
        let clean = self.kind.clean(value)?;
        match rules::broken(&self.rules, &clean) {
            Some(demand) => Err(demand.into()),
            None => Ok(Some(clean)),
        }
    }
}

impl FieldKind {
    fn clean(&self, value: &Value) -> Result<Value, String> {
        match self {
            Self::Text { min, max, format } => {
                let text = as_text(value).ok_or("must be text")?;
                let text = if format.is_some() { text.trim().to_owned() } else { text };
                count_within(text.chars().count(), *min, *max, "characters")?;
                Ok(text.into())
            }
            Self::Number { integer, min, max } => {
                let number = as_number(value, *integer)?;
                if let Some(min) = min.as_ref().filter(|min| compare(&number, min).is_lt()) {
                    return Err(format!("must be at least {min}"));
                }
                if let Some(max) = max.as_ref().filter(|max| compare(&number, max).is_gt()) {
                    return Err(format!("must be at most {max}"));
                }
                Ok(number.into())
            }
            Self::Boolean => {
                let truth = value.as_bool().or_else(|| boolean_of(value.as_str()?));
                Ok(truth.ok_or("must be true or false")?.into())
            }
            Self::One(options) => options.pick(value).map(Value::from),
            Self::Many { options, min, max } => {
                let given = match value {
                    Value::Array(items) => items.clone(),
                    Value::String(list) if options.pick(value).is_err() => list.split(',').map(Value::from).collect(),
                    one => vec![one.clone()],
                };
                let mut picked = Vec::new();
                for item in &given {
                    let option = options.pick(item)?;
                    if !picked.contains(&option) {
                        picked.push(option);
                    }
                }
                count_within(picked.len(), *min, *max, "choices")?;
                Ok(picked.into())
            }
        }
    }
}

fn count_within(count: usize, min: Option<u64>, max: Option<u64>, unit: &str) -> Result<(), String> {
    match (min, max) {
        (Some(min), _) if (count as u64) < min => Err(format!("must have at least {min} {unit}")),
        (_, Some(max)) if count as u64 > max => Err(format!("must have at most {max} {unit}")),
        _ => Ok(()),
    }
}

/// Takes an integer as text too, but not a float, whose spelling is lost: `1.10` has already been parsed as `1.1`.
fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) if !number.is_f64() => Some(number.to_string()),
        _ => None,
    }
}

fn as_number(value: &Value, integer: bool) -> Result<Number, String> {
    let number = match value {
        Value::Number(number) => Some(number.clone()),
        Value::String(text) => number_of(text, integer),
        _ => None,
    };
    match integer {
        true => number.as_ref().and_then(whole).ok_or("must be a whole number, in digits without separators".into()),
        false => number.ok_or("must be a number such as 1234.5, without separators".into()),
    }
}

fn compare(left: &Number, right: &Number) -> Ordering {
    match (left.as_i128(), right.as_i128()) {
        (Some(left), Some(right)) => left.cmp(&right),
        _ => left.as_f64().partial_cmp(&right.as_f64()).unwrap_or(Ordering::Equal),
    }
}

impl Options {
    fn pick(&self, value: &Value) -> Result<&str, String> {
        let Some(text) = as_text(value) else { return Err(self.demand()) };
        if let Some(exact) = self.values.iter().find(|option| **option == text) {
            return Ok(exact);
        }
        let typed = text.trim().to_lowercase();
        let title = |index: usize| self.titles.as_ref().map(|titles| &titles[index]);
        let mut alike = self.values.iter().enumerate().filter(|(index, option)| {
            [Some(*option), title(*index)].into_iter().flatten().any(|name| name.to_lowercase() == typed)
        });
        match (alike.next(), alike.next()) {
            (Some((_, only)), None) => Ok(only),
            (Some(_), Some(_)) => Err(format!("matches more than one option, and {}", self.demand())),
            _ => Err(self.demand()),
        }
    }

    fn demand(&self) -> String {
        if self.values.len() > MOST_LISTED {
            return "must be one of the options".into();
        }
        format!("must be one of {}", self.values.iter().map(crate::quote).collect::<Vec<_>>().join(", "))
    }
}
