//! Filling in a form from `--set`, and checking it before it is sent.

mod prompt;

use std::{cell::RefCell, collections::BTreeSet};

use mrtr_client::Question;
use serde_json::{Map, Value};

pub use self::prompt::{decide, prompt};
use crate::{
    Stop,
    options::Pair,
    terminal::{self, safe_line},
    values,
};

pub type Content = Map<String, Value>;

/// The values of `--set`, and which of them a form has had a field for.
pub struct Flags<'a> {
    set: &'a [Pair],
    used: RefCell<BTreeSet<String>>,
}

impl<'a> Flags<'a> {
    pub fn new(set: &'a [Pair]) -> Self {
        Self { set, used: RefCell::default() }
    }

    /// The values that `--set` gives for this form's fields.
    pub fn fill(&self, question: &Question) -> Result<Content, Stop> {
        let mut content = Map::new();
        for (name, _) in question.fields() {
            if let Some((name, text)) = self.set.iter().rfind(|(field, _)| field == name) {
                self.used.borrow_mut().insert(name.clone());
                let value =
                    read_field(question, name, text).map_err(|why| Stop::Usage(format!("the field `{name}` {why}")))?;
                content.insert(name.clone(), value);
            }
        }
        Ok(content)
    }

    pub fn report_unused(&self) {
        let named: BTreeSet<_> = self.set.iter().map(|(name, _)| name.clone()).collect();
        for name in named.difference(&self.used.borrow()) {
            terminal::note(&format!("warning: --set {} was not used, since no form had that field", safe_line(name)));
        }
    }
}

fn read_field(question: &Question, name: &str, text: &str) -> Result<Value, String> {
    let form = question.schema().unwrap_or(&Value::Null);
    let value = values::parse(text, &form["properties"][name], form)?;
    check_field(question, name, &value).map(|()| value)
}

/// A form that is no valid schema is left to its server to judge.
fn check_field(question: &Question, name: &str, value: &Value) -> Result<(), String> {
    let Some(validator) = question.schema().and_then(values::validator) else { return Ok(()) };
    let content = serde_json::json!({name: value});
    // Faults at the root are ignored, since they only say that the other fields are missing.
    let fault = validator.iter_errors(&content).find(|fault| !fault.instance_path().as_str().is_empty());
    fault.map_or(Ok(()), |fault| Err(format!("does not fit the form: {fault}")))
}

pub fn missing<'a>(question: &'a Question, content: &Content) -> Vec<&'a str> {
    question.schema().into_iter().flat_map(values::required).filter(|name| !content.contains_key(*name)).collect()
}

/// Adds the defaults that a host would have filled in. Callers first check that no required field is missing, so a
/// default never answers for one.
pub fn with_defaults(question: &Question, mut content: Content) -> Content {
    for (name, schema) in question.fields().filter(|(_, schema)| !schema["default"].is_null()) {
        if check_field(question, name, &schema["default"]).is_ok() {
            content.entry(name).or_insert_with(|| schema["default"].clone());
        }
    }
    content
}

/// The flags that would answer a question.
pub fn flags_for(question: &Question, content: &Content) -> String {
    let mut fields = missing(question, content);
    if fields.is_empty() {
        fields.extend(question.fields().map(|(name, _)| name));
    }
    let flag = |name: &&str| {
        let options: Vec<_> = question.options(name).into_iter().map(|(value, _)| value).take(10).collect();
        safe_line(&format!("--set {name}={}", if options.is_empty() { "VALUE".into() } else { options.join("|") }))
    };
    fields.iter().map(flag).collect::<Vec<_>>().join(" ")
}
