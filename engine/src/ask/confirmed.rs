//! What a handler gets of a confirmation.

use std::any::TypeId;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Answerable, answer::AnswerJson};
use crate::json;

/// Proof that a confirmation was approved, with the facts that were approved, and any
/// [fields](crate::Elicit::with_fields) that were filled in.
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
pub struct Confirmed<F = (), T = ()> {
    facts: F,
    fields: T,
    approvers: Vec<String>,
}

impl<F> Confirmed<F> {
    /// An approval that nobody was asked for: where there is nothing to lose, or in a test.
    pub fn unasked(facts: F) -> Self {
        Self { facts, fields: (), approvers: Vec::new() }
    }

    /// The same approval, as if these fields had been filled in.
    pub fn with_fields<T>(self, fields: T) -> Confirmed<F, T> {
        Confirmed { facts: self.facts, fields, approvers: self.approvers }
    }
}

impl<F, T> Confirmed<F, T> {
    /// What was approved.
    pub fn facts(&self) -> &F {
        &self.facts
    }

    /// What was approved.
    pub fn into_facts(self) -> F {
        self.facts
    }

    /// What was filled in beside the yes.
    pub fn fields(&self) -> &T {
        &self.fields
    }

    /// The users who approved it in a [review](crate::Elicit::reviewed_by), in the order of their votes.
    /// There are none if it was not reviewed.
    pub fn approvers(&self) -> &[String] {
        &self.approvers
    }
}

impl<F: DeserializeOwned + Send + 'static, T: DeserializeOwned + Send + 'static> Answerable for Confirmed<F, T> {
    /// The JSON is the facts or, if there are fields, a list of the two.
    fn decode(AnswerJson(value, approvers): AnswerJson<'_>) -> Result<Self, String> {
        let has_fields = TypeId::of::<T>() != TypeId::of::<()>();
        let (facts, fields) = if has_fields { (&value[0], &value[1]) } else { (value, &Value::Null) };
        Ok(Self { facts: json::decode(facts)?, fields: json::decode(fields)?, approvers: approvers.into() })
    }
}
