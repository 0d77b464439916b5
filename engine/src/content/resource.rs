use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use rmcp::model::ResourceContents;

/// The text or bytes of a resource.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct ResourceContent {
    uri: Option<String>,
    mime_type: Option<String>,
    body: Body,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Body {
    Text(String),
    Blob(Vec<u8>),
}

impl ResourceContent {
    /// Text.
    pub fn text(text: impl Into<String>) -> Self {
        Self { uri: None, mime_type: None, body: Body::Text(text.into()) }
    }

    /// Raw bytes.
    pub fn blob(bytes: impl Into<Vec<u8>>) -> Self {
        Self { uri: None, mime_type: None, body: Body::Blob(bytes.into()) }
    }

    /// Sets a URI other than the one that was read, as for the files of a folder.
    pub fn with_uri(self, uri: impl Into<String>) -> Self {
        Self { uri: Some(uri.into()), ..self }
    }

    /// Sets a MIME type other than the resource's.
    pub fn with_mime_type(self, mime_type: impl Into<String>) -> Self {
        Self { mime_type: Some(mime_type.into()), ..self }
    }

    /// Its URI. What [`Context::read_resource`](crate::Context::read_resource) returns always has one.
    pub fn uri(&self) -> Option<&str> {
        self.uri.as_deref()
    }

    /// Its MIME type.
    pub fn mime_type(&self) -> Option<&str> {
        self.mime_type.as_deref()
    }

    /// Its text, unless it is a blob.
    pub fn as_text(&self) -> Option<&str> {
        if let Body::Text(text) = &self.body { Some(text) } else { None }
    }

    /// Its bytes.
    pub fn as_bytes(&self) -> &[u8] {
        match &self.body {
            Body::Text(text) => text.as_bytes(),
            Body::Blob(bytes) => bytes,
        }
    }

    pub(crate) fn or(self, uri: &str, mime_type: Option<&str>) -> Self {
        Self {
            uri: self.uri.or_else(|| Some(uri.into())),
            mime_type: self.mime_type.or(mime_type.map(Into::into)),
            ..self
        }
    }

    pub(crate) fn into_wire(self) -> ResourceContents {
        let (uri, mime_type, meta) = (self.uri.unwrap_or_default(), self.mime_type, None);
        match self.body {
            Body::Text(text) => ResourceContents::TextResourceContents { uri, mime_type, text, meta },
            Body::Blob(bytes) => {
                ResourceContents::BlobResourceContents { uri, mime_type, blob: BASE64.encode(bytes), meta }
            }
        }
    }
}
