//! The ready-made confirmation.

use std::sync::{Arc, LazyLock};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Answerable, Elicit, Question, QuestionKind, answer::AnswerJson};
use crate::{form::Form, json, protocol::ProtocolVersion, quote::quote_up_to};

const CHOICE: &str = "confirm";
pub const TYPED: &str = "typed";

/// Proof that a confirmation was approved, with the facts that were approved.
///
/// ```
/// # use mrtr::{Confirmed, Elicit, Resolve, Result};
/// #[derive(Clone, serde::Serialize, serde::Deserialize)]
/// struct Plan { ids: Vec<u64> }
///
/// async fn approval() -> Result<Elicit<Confirmed<Plan>>> {
///     let plan = Plan { ids: vec![4, 8] };
///     Ok(Elicit::confirm_facts(format!("Delete {} rows?", plan.ids.len()), plan))
/// }
///
/// async fn delete(Resolve(approved): Resolve<Confirmed<Plan>>) -> String {
///     format!("Deleted {:?} and no others", approved.facts().ids)
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Confirmed<F = ()>(F);

impl<F> Confirmed<F> {
    /// An approval that nobody was asked for: where there is nothing to lose, or in a test.
    pub fn unasked(facts: F) -> Self {
        Self(facts)
    }

    /// What was approved.
    pub fn facts(&self) -> &F {
        &self.0
    }

    /// What was approved.
    pub fn into_facts(self) -> F {
        self.0
    }
}

impl<F: DeserializeOwned + Send + 'static> Answerable for Confirmed<F> {
    fn decode(value: AnswerJson<'_>) -> Result<Self, String> {
        json::decode(value.0).map(Self)
    }
}

/// The refusal comes first and nothing is a default, because some hosts submit a form unseen or
/// preselect its first choice.
fn form(typed: Option<&str>) -> Arc<Form> {
    let options = json!([{"const": "no", "title": "No"}, {"const": "yes", "title": "Yes"}]);
    let choice = json!({"type": "string", "title": "Confirm", "oneOf": options});
    let schema = match typed {
        None => json!({"properties": {CHOICE: choice}, "required": [CHOICE]}),
        Some(text) => {
            let typed = json!({"type": "string", "title": format!("Type {} to confirm", quote_up_to(text, 1000))});
            json!({"properties": {CHOICE: choice, TYPED: typed}, "required": [CHOICE, TYPED]})
        }
    };
    Form::from_schema(&schema).expect("the confirmation's schema is a form")
}

static PLAIN: LazyLock<Arc<Form>> = LazyLock::new(|| form(None));

/// A confirmation of the engine's own.
pub fn confirmation(message: String) -> Question {
    Question::new(message, QuestionKind::Confirmation { form: PLAIN.clone(), facts: Value::Null, typed: None })
}

/// Whether an accept's content, as JSON text, is a valid yes to such a confirmation.
pub fn chose_yes(content: &str) -> bool {
    let content = serde_json::from_str(content).unwrap_or_default();
    !chose_no(&content) && PLAIN.check(&content, ProtocolVersion::V2026_07_28).is_ok()
}

pub fn chose_no(content: &Value) -> bool {
    PLAIN.field_of(CHOICE, content).is_some_and(|choice| choice == "no")
}

impl Elicit<Confirmed> {
    /// Asks for a yes or a no. The yes counts only while the message is unchanged.
    pub fn confirm(message: impl Into<String>) -> Self {
        Self::confirm_facts(message, ())
    }
}

impl<F> Elicit<Confirmed<F>> {
    /// Asks for a yes or a no to `facts`, which the handler gets. They pin the answer as
    /// [`pinned_to`](Self::pinned_to) does, unless they are empty, as a marker type is.
    pub fn confirm_facts(message: impl Into<String>, facts: F) -> Self
    where
        F: Serialize,
    {
        let facts = serde_json::to_value(facts).map_err(|error| format!("its facts are not JSON: {error}"));
        Self::ask(message, facts.map(|facts| QuestionKind::Confirmation { form: PLAIN.clone(), facts, typed: None }))
    }

    /// Also has the person type this text, such as the name of what will be destroyed. Only
    /// space around it is forgiven.
    pub fn require_text(self, text: impl Into<String>) -> Self {
        self.edit(|question| {
            let text = text.into().trim().to_owned();
            match &mut question.kind {
                _ if text.is_empty() => return Err("the text that it requires is empty".into()),
                QuestionKind::Confirmation { form: shown, typed, .. } => {
                    (*shown, *typed) = (form(Some(&text)), Some(text))
                }
                _ => return Err("only a confirmation can require text".into()),
            }
            Ok(())
        })
    }
}
