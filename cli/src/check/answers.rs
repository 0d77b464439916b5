//! How `check` says yes to a form, and how it says no in one.

use mrtr_client::{Answer, Question};
use serde_json::Value;

use super::report::{Early, Verdict};
use crate::{
    form::{self, Content, Flags},
    values,
};

const NO: [&str; 7] = ["no", "n", "false", "deny", "reject", "decline", "abort"];
const DECISIONS: [&str; 6] = ["confirm", "approv", "proceed", "accept", "agree", "sure"];

pub fn approval(question: &Question, flags: &Flags) -> Result<Answer, Early> {
    let mut content = flags.fill(question)?;
    if question.is_confirmation() {
        content.entry("confirm").or_insert("yes".into());
    }
    accept(question, content)
}

/// Accepts the form, with "No" chosen in it.
pub fn no(question: &Question, flags: &Flags) -> Result<Answer, Early> {
    if !offers_no(question) {
        return Err(Early::Found(Verdict::Unknown, "another question came, with no \"No\" to choose".into()));
    }
    let mut content = flags.fill(question)?;
    content.extend(noes(question));
    accept(question, content)
}

pub fn offers_no(question: &Question) -> bool {
    noes(question).next().is_some()
}

/// A field is taken for the decision if it is the form's only one, its only required one, or is named like one. Any
/// other yes-or-no, such as whether to send a copy, is a detail.
fn noes(question: &Question) -> impl Iterator<Item = (String, Value)> {
    let required: Vec<_> = question.schema().into_iter().flat_map(values::required).collect();
    let is_decision = move |name: &str| {
        question.fields().count() == 1
            || required == [name]
            || DECISIONS.iter().any(|word| name.to_lowercase().contains(word))
    };
    question.fields().filter(move |(name, _)| is_decision(name)).filter_map(|(name, schema)| {
        let is_no = |word: &str| NO.contains(&word.to_lowercase().as_str());
        let no = match schema["type"].as_str()? {
            "boolean" => false.into(),
            "string" => {
                question.options(name).into_iter().find(|(value, title)| is_no(value) || is_no(title))?.0.into()
            }
            _ => return None,
        };
        Some((name.into(), no))
    })
}

fn accept(question: &Question, content: Content) -> Result<Answer, Early> {
    if question.schema().is_none() {
        Err(Early::Found(Verdict::Skipped, "the tool asks something that is not a form".into()))
    } else if form::missing(question, &content).is_empty()
        && (!content.is_empty() || question.fields().next().is_none())
    {
        Ok(Answer::accept(Value::from(form::with_defaults(question, content))))
    } else {
        Err(Early::Found(Verdict::Skipped, format!("the form needs {}", form::flags_for(question, &content))))
    }
}
