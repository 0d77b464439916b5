use serde::Serialize;
use serde_json::{Value, json};

use crate::Question;

/// What a scripted client does with one question, scripted reviewers with one review, or a sender with one event.
#[derive(Clone, Debug, PartialEq)]
pub struct Answer(pub(crate) Scripted);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Scripted {
    Accept(Value),
    /// A confirmation's choice, by its index, with the typed text if it requires any.
    Choose(usize, Option<String>),
    Complete(Value),
    Result(Value),
    Error(String),
    Silent,
    /// A yes with the fields beside it.
    ChooseWith(Value),
    /// These users' votes: approvals or, with a reason, rejections.
    Votes(Vec<String>, Option<String>),
    /// A refusal of a URL question on its page, with the reason.
    Refuse(String),
    Event(Value),
}

fn to_json(value: impl Serialize) -> Value {
    serde_json::to_value(value).expect("an answer must serialize to JSON")
}

impl Answer {
    /// Approves a confirmation.
    pub fn yes() -> Self {
        Self(Scripted::Choose(1, None))
    }

    /// Approves a confirmation that requires typed text.
    pub fn yes_typing(text: impl Into<String>) -> Self {
        Self(Scripted::Choose(1, Some(text.into())))
    }

    /// Approves a confirmation that has fields, with a struct or JSON object of them.
    pub fn yes_with(fields: impl Serialize) -> Self {
        Self(Scripted::ChooseWith(to_json(fields)))
    }

    /// Approves a confirmation, and takes its offer not to ask again.
    pub fn yes_and_remember() -> Self {
        Self(Scripted::Choose(2, None))
    }

    /// Has these users approve a review, in this order, as members of its groups in the caller's tenant.
    pub fn approved_by(users: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(Scripted::Votes(users.into_iter().map(Into::into).collect(), None))
    }

    /// Has this user reject a review.
    pub fn rejected_by(user: impl Into<String>, reason: impl Into<String>) -> Self {
        Self(Scripted::Votes(vec![user.into()], Some(reason.into())))
    }

    /// Delivers this value to an [event](mrtr::Context::event) that the task waits for.
    pub fn event(value: impl Serialize) -> Self {
        Self(Scripted::Event(to_json(value)))
    }

    /// Chooses "No" in a confirmation.
    pub fn no() -> Self {
        Self(Scripted::Choose(0, None))
    }

    /// Accepts a form with a struct or JSON object of its fields or, if it has only one, with that
    /// field's value. With `()` it agrees to open a URL, and does not complete it.
    pub fn accept(value: impl Serialize) -> Self {
        Self(Scripted::Accept(to_json(value)))
    }

    /// Completes a URL question with this value, as your web route would, and accepts it.
    pub fn complete(value: impl Serialize) -> Self {
        Self(Scripted::Complete(to_json(value)))
    }

    /// Refuses a URL question, as your web route would, and accepts it.
    pub fn refuse_on_page(reason: impl Into<String>) -> Self {
        Self(Scripted::Refuse(reason.into()))
    }

    /// Answers a sampling request with this text.
    pub fn sampled(text: impl Into<String>) -> Self {
        Self::raw(json!({"role": "assistant", "model": "scripted", "content": {"type": "text", "text": text.into()}}))
    }

    /// Answers a request for roots with these URIs.
    pub fn roots(uris: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::raw(json!({"roots": uris.into_iter().map(|uri| json!({"uri": uri.into()})).collect::<Vec<_>>()}))
    }

    /// Declines.
    pub fn decline() -> Self {
        Self::raw(json!({"action": "decline"}))
    }

    /// Dismisses the question.
    pub fn cancel() -> Self {
        Self::raw(json!({"action": "cancel"}))
    }

    /// Sends a JSON-RPC error. A modern client has no way to, and leaves the answer out.
    pub fn fail(message: impl Into<String>) -> Self {
        Self(Scripted::Error(message.into()))
    }

    /// Gives no answer. A modern client retries without it. A legacy one lets the question time
    /// out, which in a [`Fleet`](crate::Fleet) happens at once, to every legacy question that is open. For an
    /// event, time passes until its deadline.
    pub fn silent() -> Self {
        Self(Scripted::Silent)
    }

    /// Sends this result exactly, however wrong.
    pub fn raw(result: Value) -> Self {
        Self(Scripted::Result(result))
    }

    pub(crate) fn is_refusal(&self) -> bool {
        [Self::no(), Self::decline(), Self::cancel()].contains(self)
            || matches!(self.0, Scripted::Votes(_, Some(_)) | Scripted::Refuse(_))
    }

    pub(crate) fn is_for_a_review(&self) -> bool {
        matches!(self.0, Scripted::Votes(..))
    }

    pub(crate) fn is_for_an_event(&self) -> bool {
        matches!(self.0, Scripted::Event(_))
    }

    /// The result to send, if any, or why this cannot answer the question.
    pub(crate) fn result_for(&self, question: &Question) -> Result<Option<Value>, &'static str> {
        let content = match &self.0 {
            Scripted::Result(result) => return Ok(Some(result.clone())),
            Scripted::Error(_) | Scripted::Silent => return Ok(None),
            Scripted::Votes(..) => return Err("it is not a review"),
            Scripted::Event(_) => return Err("it is not an event"),
            Scripted::Complete(_) | Scripted::Refuse(_) if question.url().is_none() => {
                return Err("it is not a URL question");
            }
            Scripted::Complete(_) | Scripted::Refuse(_) | Scripted::Accept(Value::Null) => {
                return Ok(Some(json!({"action": "accept"})));
            }
            Scripted::Accept(fields @ Value::Object(_)) => fields.clone(),
            Scripted::Accept(value) => match &question.fields().collect::<Vec<_>>()[..] {
                [(only, _)] => json!({*only: value}),
                _ => return Err("it is not a form of one field"),
            },
            Scripted::Choose(..) | Scripted::ChooseWith(_) if !question.is_confirmation() => {
                return Err("it is not a confirmation");
            }
            Scripted::ChooseWith(fields) => {
                let mut content = if fields.is_object() { fields.clone() } else { json!({"value": fields}) };
                content["confirm"] = "yes".into();
                content
            }
            Scripted::Choose(index, typed) => {
                let choice = question.options("confirm").get(*index).ok_or("it does not offer to remember")?.0;
                let mut content = json!({"confirm": choice});
                if let Some(typed) = typed {
                    content["typed"] = typed.as_str().into();
                }
                content
            }
        };
        Ok(Some(json!({"action": "accept", "content": content})))
    }
}
