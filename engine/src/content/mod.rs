//! What results and messages are made of.

mod resource;

use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use rmcp::model::{ContentBlock, PromptMessage, Role};
use serde_json::{Value, json};

pub use self::resource::ResourceContent;

/// One block of a tool's result or of a message. Strings convert into it.
///
/// ```
/// # use mrtr::Content;
/// async fn chart() -> Vec<Content> {
///     # let png = [0u8];
///     vec!["Sales by month".into(), Content::image(png, "image/png")]
/// }
/// # mrtr::Tool::new("chart", chart);
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Content(pub(crate) ContentBlock);

impl Content {
    /// Text.
    pub fn text(text: impl Into<String>) -> Self {
        Self(ContentBlock::text(text))
    }

    /// An image, from its raw bytes.
    pub fn image(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        Self(ContentBlock::image(BASE64.encode(bytes), mime_type))
    }

    /// Audio, from its raw bytes.
    pub fn audio(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        Self(ContentBlock::audio(BASE64.encode(bytes), mime_type))
    }

    /// A resource's contents, embedded.
    pub fn resource(uri: impl Into<String>, content: ResourceContent) -> Self {
        Self(ContentBlock::resource(content.with_uri(uri).into_wire()))
    }

    /// A link to a resource, which the client may read.
    pub fn resource_link(uri: impl Into<String>, name: impl Into<String>) -> Self {
        Self(ContentBlock::resource_link(rmcp::model::Resource::new(uri, name)))
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

/// One message of a prompt, or of a conversation for sampling.
#[derive(Clone, Debug, PartialEq)]
pub struct Message(pub(crate) PromptMessage);

impl Message {
    /// A message from the user.
    pub fn user(content: impl Into<Content>) -> Self {
        Self(PromptMessage::new(Role::User, content.into().0))
    }

    /// A message from the assistant.
    pub fn assistant(content: impl Into<Content>) -> Self {
        Self(PromptMessage::new(Role::Assistant, content.into().0))
    }
}

/// An icon for a tool, prompt or resource.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Icon(pub(crate) Value);

impl Icon {
    /// An icon at an `https:` or `data:` URI.
    pub fn new(src: impl Into<String>) -> Self {
        Self(json!({"src": src.into()}))
    }

    /// Sets its MIME type.
    pub fn mime_type(mut self, mime_type: impl Into<String>) -> Self {
        self.0["mimeType"] = mime_type.into().into();
        self
    }

    /// Sets the sizes that it suits, such as `48x48` or `any`.
    pub fn sizes(mut self, sizes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0["sizes"] = sizes.into_iter().map(Into::<String>::into).collect();
        self
    }
}
