//! A question without its Rust type: what identifies it, what is sent, and what an answer means.

use std::{sync::Arc, time::Duration};

use serde_json::{Map, Value, json};

use super::{Confirmation, InputRequest};
use crate::{
    form::{Form, Invalid, SINGLE_FIELD},
    json::{self, Digest, Hasher},
    protocol::{Capability, ProtocolVersion},
};

#[derive(Debug)]
pub struct Question {
    pub message: String,
    pub kind: QuestionKind,
    pub pin: Option<Value>,
    pub max_changes: u32,
    pub fallback: Option<Value>,
    /// How long it waits for its answer, if not for its item's time to live.
    pub within: Option<Duration>,
}

pub enum QuestionKind {
    /// `meanings` gives the value behind each option of a choice among ids.
    Form {
        form: Arc<Form>,
        meanings: Vec<(String, Value)>,
    },
    Confirmation(Confirmation),
    Url(Box<dyn Fn(&str) -> String + Send + Sync>),
    Sampling(Value),
    Roots,
    /// A whole request, whose answer is the client's whole result.
    Raw(Capability, Value),
}

impl std::fmt::Debug for QuestionKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::mem::discriminant(self).fmt(f)
    }
}

fn says_something(facts: &Value) -> bool {
    !facts.is_null() && facts.as_object().is_none_or(|fields| !fields.is_empty())
}

impl Question {
    pub fn new(message: String, kind: QuestionKind) -> Self {
        Self { message, kind, pin: None, max_changes: 3, fallback: None, within: None }
    }

    pub fn capability(&self) -> Capability {
        match self.kind {
            QuestionKind::Form { .. } | QuestionKind::Confirmation(_) => Capability::Form,
            QuestionKind::Url(_) => Capability::Url,
            QuestionKind::Sampling(_) => Capability::Sampling,
            QuestionKind::Roots => Capability::Roots,
            QuestionKind::Raw(capability, _) => capability,
        }
    }

    pub fn confirmation(&self) -> Option<&Confirmation> {
        if let QuestionKind::Confirmation(confirmation) = &self.kind { Some(confirmation) } else { None }
    }

    /// Whether it is a confirmation whose facts say what is approved.
    pub fn has_facts(&self) -> bool {
        self.confirmation().is_some_and(|confirmation| says_something(&confirmation.facts))
    }

    /// Two questions with one fingerprint are the same question.
    pub fn fingerprint(&self) -> Digest {
        let mut hasher = Hasher::new("question");
        let pinned = self.pin.is_some() || self.has_facts();
        hasher.json(self.pin.as_ref().unwrap_or(&Value::Null));
        match &self.kind {
            QuestionKind::Form { form, .. } => _ = hasher.part("form").part(form.shape),
            QuestionKind::Confirmation(confirmation) => confirmation.identify(&mut hasher),
            QuestionKind::Url(_) => _ = hasher.part("url"),
            QuestionKind::Sampling(_) => _ = hasher.part("sampling"),
            QuestionKind::Roots => _ = hasher.part("roots"),
            QuestionKind::Raw(..) => _ = hasher.part("raw"),
        }
        if !pinned {
            hasher.part(&self.message);
            match &self.kind {
                QuestionKind::Form { form, .. }
                | QuestionKind::Confirmation(Confirmation { fields: Some(form), .. }) => {
                    hasher.part(form.wording);
                }
                QuestionKind::Url(url) => _ = hasher.part(url("id")),
                QuestionKind::Sampling(params) | QuestionKind::Raw(_, params) => _ = hasher.json(params),
                QuestionKind::Confirmation(_) | QuestionKind::Roots => {}
            }
        }
        hasher.finish()
    }

    /// Replaces what a person is shown.
    pub fn reword(&mut self, message: String) {
        if let QuestionKind::Raw(_, request) = &mut self.kind
            && let Some(Value::String(written)) = request.pointer_mut("/params/message")
        {
            written.clone_from(&message);
        }
        self.message = message;
    }

    /// The bytes that asking or settling the question adds to the log, not counting its form.
    pub fn size(&self) -> usize {
        let carried = match &self.kind {
            QuestionKind::Confirmation(Confirmation { facts: value, .. })
            | QuestionKind::Sampling(value)
            | QuestionKind::Raw(_, value) => Some(value),
            _ => None,
        };
        let values = carried.into_iter().chain(&self.fallback).filter(|value| !value.is_null());
        self.message.len() + values.map(|value| value.to_string().len()).sum::<usize>()
    }

    /// Checks what the client sent, and converts it to the JSON that the answer's type is decoded from.
    pub fn interpret(&self, content: Value, version: ProtocolVersion) -> Result<Value, Invalid> {
        match &self.kind {
            QuestionKind::Form { form, meanings } => {
                let mut fields = form.check(&content, version)?;
                if !form.single {
                    return Ok(fields.into());
                }
                let value = fields.remove(SINGLE_FIELD).unwrap_or_default();
                Ok(meanings.iter().find(|(option, _)| value == **option).map_or(value, |(_, meaning)| meaning.clone()))
            }
            QuestionKind::Confirmation(confirmation) => confirmation.interpret(&content, version),
            QuestionKind::Url(_) | QuestionKind::Sampling(_) | QuestionKind::Roots | QuestionKind::Raw(..) => {
                Ok(content)
            }
        }
    }

    /// The request for the client, with `remark` after the message and `valid` filled in.
    /// `None` where the version cannot show another server's question.
    pub fn request(
        &self,
        version: ProtocolVersion,
        url_id: &str,
        remark: &str,
        valid: &Map<String, Value>,
    ) -> Result<Option<InputRequest>, String> {
        let message = if remark.is_empty() { self.message.clone() } else { format!("{}\n\n{remark}", self.message) };
        let request = match &self.kind {
            QuestionKind::Form { form, .. } | QuestionKind::Confirmation(Confirmation { form, .. }) => {
                let form = if valid.is_empty() { form } else { &form.keeping(valid) };
                return Ok(Some(InputRequest::Form { message, schema: form.schema(version).clone() }));
            }
            QuestionKind::Url(url) => {
                let url = url(url_id);
                if !(url.starts_with("https://") || url.starts_with("http://")) {
                    return Err("its URL does not start with https:// or http://".into());
                }
                return Ok(Some(InputRequest::Url { message, url: url.into(), id: url_id.into() }));
            }
            QuestionKind::Sampling(params) => json!({"method": "sampling/createMessage", "params": params}),
            QuestionKind::Roots => json!({"method": "roots/list", "params": {}}),
            QuestionKind::Raw(_, request) => {
                return Ok(InputRequest::Written(json::raw(request)).for_client(version, &Capability::ALL));
            }
        };
        let request: rmcp::model::InputRequest =
            serde_json::from_value(request).map_err(|_| "sampling takes only text, images and audio")?;
        Ok(Some(InputRequest::Written(json::raw(&request))))
    }
}
