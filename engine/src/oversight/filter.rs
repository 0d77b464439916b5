//! Which calls or reviews to list.

use std::str::FromStr;

use serde_json::Value;

use super::{Call, CallOutcome, CallState, OperatorError, Review};
use crate::{
    log::{
        format::{Happened, Summary},
        printable,
    },
    quote::quote_briefly,
};

/// Finds the one that is named, as people type it.
fn one_of<T: Copy + std::fmt::Display>(text: &str, all: &[T]) -> Result<T, OperatorError> {
    let names: Vec<_> = all.iter().map(T::to_string).collect();
    names.iter().position(|name| name.eq_ignore_ascii_case(text.trim())).map(|at| all[at]).ok_or_else(|| {
        let (last, others) = names.split_last().expect("there are several");
        OperatorError::Invalid(format!("{} is not one of {} and {last}", quote_briefly(text), others.join(", ")))
    })
}

impl FromStr for CallState {
    type Err = OperatorError;

    fn from_str(text: &str) -> Result<Self, OperatorError> {
        one_of(text, Self::ALL)
    }
}

impl FromStr for CallOutcome {
    type Err = OperatorError;

    fn from_str(text: &str) -> Result<Self, OperatorError> {
        one_of(text, Self::ALL)
    }
}

/// Which calls to [list](super::Operator::calls). The default is all.
///
/// ```
/// use mrtr::oversight::{CallFilter, CallState};
///
/// let filter = CallFilter::default().state(CallState::Interrupted).tool("refund");
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CallFilter {
    pub(super) state: Option<CallState>,
    pub(super) outcome: Option<CallOutcome>,
    tool: Option<String>,
    user: Option<String>,
    tenant: Option<String>,
    grant: Option<String>,
}

impl CallFilter {
    /// Lists only the calls in this state.
    pub fn state(self, state: CallState) -> Self {
        Self { state: Some(state), ..self }
    }

    /// Lists only the calls with this outcome. `Unknown` gives all that await an operator, interrupted ones included.
    pub fn outcome(self, outcome: CallOutcome) -> Self {
        Self { outcome: Some(outcome), ..self }
    }

    /// Lists only the calls of this tool.
    pub fn tool(self, name: impl Into<String>) -> Self {
        Self { tool: Some(name.into()), ..self }
    }

    /// Lists only this user's calls.
    pub fn user(self, user: impl Into<String>) -> Self {
        Self { user: Some(user.into()), ..self }
    }

    /// Lists only the calls of this tenant's users.
    pub fn tenant(self, tenant: impl Into<String>) -> Self {
        Self { tenant: Some(tenant.into()), ..self }
    }

    /// Lists only the calls that have used the [grant](super::Grant) with this id.
    pub fn grant(self, id: impl Into<String>) -> Self {
        Self { grant: Some(id.into()), ..self }
    }

    pub(super) fn matches_card(&self, call: &Summary) -> bool {
        let has_used = |id: &String| {
            call.history
                .0
                .iter()
                .any(|(_, it)| matches!(it, Happened::Remembered { grant, .. } if printable(grant) == *id))
        };
        let is_by = |user: &String| call.owner.as_ref().is_some_and(|owner| owner.to_principal().is_person(user));
        self.tool.as_ref().is_none_or(|tool| *tool == call.name)
            && self.user.as_ref().is_none_or(is_by)
            && self.tenant.as_deref().is_none_or(|tenant| call.tenant() == Some(tenant))
            && self.grant.as_ref().is_none_or(has_used)
    }

    pub(super) fn matches(&self, call: &Call) -> bool {
        self.state.is_none_or(|state| state == call.state())
            && (self.outcome.is_none() || self.outcome == call.outcome())
    }
}

/// Which reviews to [find](super::Inbox::find). The default is the open ones that the visitor may vote on.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ReviewFilter {
    pub(super) scope: Scope,
    words: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Scope {
    #[default]
    Open,
    Decided,
    Own,
}

impl ReviewFilter {
    /// Gives the closed reviews of the visitor's groups instead.
    pub fn decided(self) -> Self {
        Self { scope: Scope::Decided, ..self }
    }

    /// Gives the reviews of the visitor's own calls instead, open or not.
    pub fn own(self) -> Self {
        Self { scope: Scope::Own, ..self }
    }

    /// Gives only those that have each of these words, in any case, in their server, tool, caller, message or
    /// arguments.
    pub fn search(self, words: &str) -> Self {
        Self { words: words.split_whitespace().map(str::to_lowercase).collect(), ..self }
    }

    pub(super) fn matches(&self, review: &Review) -> bool {
        let caller = review.caller();
        let texts = [
            review.call().server(),
            review.tool(),
            caller.user(),
            caller.client().unwrap_or_default(),
            review.message(),
        ];
        self.words.iter().all(|word| texts.iter().any(|text| has(text, word)) || is_in(review.arguments(), word))
    }
}

fn has(text: &str, word: &str) -> bool {
    text.to_lowercase().contains(word)
}

fn is_in(value: &Value, word: &str) -> bool {
    match value {
        Value::String(text) => has(text, word),
        Value::Array(items) => items.iter().any(|item| is_in(item, word)),
        Value::Object(members) => members.iter().any(|(name, member)| has(name, word) || is_in(member, word)),
        other => other.to_string().contains(word),
    }
}
