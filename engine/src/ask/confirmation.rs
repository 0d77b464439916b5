//! The ready-made confirmation: its form, and what an answer to it means.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use serde_json::{Map, Value, json};

use super::Reviewers;
use crate::{
    form::{Form, Invalid, SINGLE_FIELD},
    json::Hasher,
    protocol::ProtocolVersion,
    quote::quote,
    timing::{in_words, milliseconds},
};

pub(super) const CHOICE: &str = "confirm";
pub(super) const TYPED: &str = "typed";
const REMEMBER: &str = "remember";

static PLAIN: LazyLock<Arc<Form>> = LazyLock::new(|| own_form(None, None));

#[derive(Debug)]
pub struct Confirmation {
    /// What is shown: the confirmation's own fields, and then the author's.
    pub(super) form: Arc<Form>,
    own_form: Arc<Form>,
    pub facts: Value,
    pub(super) typed: Option<String>,
    pub(super) fields: Option<Arc<Form>>,
    pub offer: Option<Remembering>,
    pub reviewers: Option<Reviewers>,
    /// The id of the grant that covers it, once the runner has found one.
    pub grant: Option<String>,
}

/// The offer not to ask again.
#[derive(Clone, Debug)]
pub struct Remembering {
    pub key: String,
    pub time: Duration,
    /// Whether it is made in a review. What the client has answered is then not enough for a grant.
    pub is_in_review: bool,
}

impl Remembering {
    pub fn to_stored(&self) -> (String, u64) {
        (self.key.clone(), milliseconds(self.time))
    }
}

/// The refusal comes first and nothing is a default, because some hosts submit a form unseen or
/// preselect its first choice.
fn own_form(typed: Option<&str>, offer: Option<&Remembering>) -> Arc<Form> {
    let mut options = vec![json!({"const": "no", "title": "No"}), json!({"const": "yes", "title": "Yes"})];
    options.extend(offer.map(|Remembering { key, time, .. }| {
        let title = format!("Yes, and don't ask again about {} for {}", quote(key), in_words(*time));
        json!({"const": REMEMBER, "title": title})
    }));
    let choice = json!({"type": "string", "title": "Confirm", "oneOf": options});
    let schema = match typed {
        None => json!({"properties": {CHOICE: choice}, "required": [CHOICE]}),
        Some(text) => {
            let typed = json!({"type": "string", "title": format!("Type {} to confirm", quote(text))});
            json!({"properties": {CHOICE: choice, TYPED: typed}, "required": [CHOICE, TYPED]})
        }
    };
    Form::from_schema(&schema).expect("the confirmation's schema is a form")
}

impl Confirmation {
    pub(super) fn of(facts: Value) -> Self {
        let (form, own_form) = (PLAIN.clone(), PLAIN.clone());
        Self { form, own_form, facts, typed: None, fields: None, offer: None, reviewers: None, grant: None }
    }

    /// Rebuilds the form after a change to the confirmation. Reviewers only vote, so a review drops any typed text, and
    /// any offer to remember unless they answer for the caller.
    pub(super) fn remake(&mut self) -> Result<(), &'static str> {
        if let Some(reviewers) = &self.reviewers {
            let offer = self.offer.take().filter(|_| reviewers.answer_for_caller);
            (self.typed, self.offer) = (None, offer.map(|offer| Remembering { is_in_review: true, ..offer }));
        }
        match (&self.fields, &self.reviewers, &self.offer) {
            (Some(_), Some(_), _) => return Err("it has fields, which reviewers cannot fill in"),
            (Some(_), _, Some(_)) => return Err("it has fields, which a remembered approval cannot fill in"),
            _ => {}
        }
        self.own_form = own_form(self.typed.as_deref(), self.offer.as_ref());
        self.form = self.fields.as_ref().map_or_else(|| self.own_form.clone(), |more| self.own_form.followed_by(more));
        Ok(())
    }

    /// Removes the offer to remember, for a call that cannot have a grant.
    pub fn withdraw_offer(&mut self) {
        self.offer = None;
        self.remake().expect("it was made with more");
    }

    /// Adds the confirmation to a fingerprint. The optional parts are hashed only if present, so that the stored
    /// fingerprints of plain confirmations stay valid.
    pub(super) fn identify(&self, hasher: &mut Hasher) {
        hasher.part("confirmation").json(&self.facts).part(self.typed.as_deref().unwrap_or(""));
        if let Some(fields) = &self.fields {
            hasher.part("fields").part(fields.shape);
        }
        // A review keeps the offer that it has made.
        if let Some(Remembering { key, time, is_in_review: false }) = &self.offer {
            hasher.part("offer").part(key).part(milliseconds(*time).to_le_bytes());
        }
        for (group, quorum) in self.reviewers.iter().flat_map(|reviewers| &reviewers.groups) {
            hasher.part("review").part(group).part(quorum.to_le_bytes());
        }
    }

    /// "No" became a refusal when it was recorded, so a valid choice is a yes. Only the author's fields are
    /// kept for a second try, as keeping the choice would make "Yes" a default.
    pub(super) fn interpret(&self, content: &Value, version: ProtocolVersion) -> Result<Value, Invalid> {
        let own = self.own_form.check(content, version).map_err(|invalid| invalid.reason).and_then(|own| {
            let is_typed = self.typed.as_deref() == own.get(TYPED).and_then(Value::as_str).map(str::trim);
            is_typed.then_some(()).ok_or_else(|| format!("`{TYPED}` is not the text that was asked for"))
        });
        let Some(form) = &self.fields else {
            return own.map(|()| self.facts.clone()).map_err(|reason| Invalid { reason, valid: Map::new() });
        };
        match (own, form.check(content, version)) {
            (Ok(()), Ok(mut fields)) if form.single => Ok(json!([self.facts, fields.remove(SINGLE_FIELD)])),
            (Ok(()), Ok(fields)) => Ok(json!([self.facts, fields])),
            (Ok(()), Err(invalid)) => Err(invalid),
            (Err(reason), Ok(valid)) => Err(Invalid { reason, valid }),
            (Err(own), Err(Invalid { reason, valid })) => Err(Invalid { reason: format!("{own}; {reason}"), valid }),
        }
    }

    /// The author's fields, from what [`interpret`](Self::interpret) gave.
    pub fn fields_in(&self, interpreted: &Value) -> Option<Value> {
        self.fields.as_ref().map(|_| interpreted[1].clone())
    }

    /// The offer to remember, if the answer took it. `content` is a valid answer as JSON text.
    pub fn offer_taken_by(&self, content: &str) -> Option<&Remembering> {
        let choice = || self.own_form.field_of(CHOICE, &serde_json::from_str(content).ok()?);
        self.offer.as_ref().filter(|_| choice().is_some_and(|choice| choice == REMEMBER))
    }
}

/// Whether an accept's content, as JSON text, is a valid yes to the engine's own confirmation.
pub fn chose_yes(content: &str) -> bool {
    let content = serde_json::from_str(content).unwrap_or_default();
    !chose_no(&content) && PLAIN.check(&content, ProtocolVersion::V2026_07_28).is_ok()
}

pub fn chose_no(content: &Value) -> bool {
    PLAIN.field_of(CHOICE, content).is_some_and(|choice| choice == "no")
}
