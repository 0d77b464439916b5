//! Questions for the client's model.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Answerable, answer::AnswerJson};
use crate::{content::Message, json};

/// A request to the client's model; see [`Elicit::sample`](crate::Elicit::sample).
///
/// ```
/// # use mrtr::{Context, Elicit, Result, Sampling};
/// async fn title(ctx: Context) -> Result<String> {
///     let request = Sampling::new("Name a book about the sea.", 50).system("Give the title alone.");
///     Ok(ctx.ask("title", Elicit::sample(request)).await?.text())
/// }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Sampling(pub(super) Value);

impl Sampling {
    /// One message from the user, to be answered in at most `max_tokens`.
    pub fn new(prompt: impl Into<String>, max_tokens: u32) -> Self {
        Self::conversation([Message::user(prompt.into())], max_tokens)
    }

    /// A conversation of text, images and audio, to be continued in at most `max_tokens`.
    pub fn conversation(messages: impl IntoIterator<Item = Message>, max_tokens: u32) -> Self {
        let messages: Vec<_> = messages.into_iter().map(|message| message.0).collect();
        Self(json!({"messages": messages, "maxTokens": max_tokens}))
    }

    /// Suggests a system prompt.
    pub fn system(mut self, prompt: impl Into<String>) -> Self {
        self.0["systemPrompt"] = prompt.into().into();
        self
    }

    /// Suggests a temperature.
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.0["temperature"] = temperature.into();
        self
    }

    /// Suggests a model, by part of its name.
    pub fn model_hint(mut self, name: impl Into<String>) -> Self {
        self.0["modelPreferences"] = json!({"hints": [{"name": name.into()}]});
        self
    }
}

/// What the client's model said.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sampled {
    content: Value,
    model: String,
    stop_reason: Option<String>,
}

impl Sampled {
    /// A reply that no model gave, for a [fallback](crate::Elicit::fallback).
    pub fn from_text(text: impl Into<String>) -> Self {
        Self { content: json!({"type": "text", "text": text.into()}), model: String::new(), stop_reason: None }
    }

    /// The text blocks of the reply, joined.
    pub fn text(&self) -> String {
        self.content().iter().filter_map(|block| block["text"].as_str()).collect()
    }

    /// The reply's content blocks, as the specification writes them.
    pub fn content(&self) -> &[Value] {
        self.content.as_array().map_or(std::slice::from_ref(&self.content), Vec::as_slice)
    }

    /// The model's name.
    pub fn model(&self) -> &str {
        &self.model
    }

    /// Why the model stopped, such as `endTurn` or `maxTokens`.
    pub fn stop_reason(&self) -> Option<&str> {
        self.stop_reason.as_deref()
    }
}

impl Answerable for Sampled {
    fn decode(value: AnswerJson<'_>) -> Result<Self, String> {
        let sampled: Self = json::decode(value.0)?;
        let well_formed = sampled.content().iter().all(|block| block["type"].is_string());
        if well_formed { Ok(sampled) } else { Err("`content` must hold content blocks".into()) }
    }
}
