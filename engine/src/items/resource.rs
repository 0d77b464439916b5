use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use rmcp::model::ResourceContents;

use super::{Completion, Draft, ItemKind, Returned, common_methods, completion::completer};
use crate::{Context, Extractors, Handler, Result, handler::Function};

/// Data that a client can read by URI. It takes the same parameters as a tool, and can ask.
///
/// ```
/// # use mrtr::{Args, Error, Resource};
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Report { id: u32 }
///
/// let genres = Resource::new("catalog://genres", "genres", || async { "fiction, poetry" });
/// let reports = Resource::template("report://{id}", "report", |Args(report): Args<Report>| async move {
///     if report.id == 7 { Ok("All is well.") } else { Err(Error::not_found()) }
/// });
/// ```
#[derive(Debug)]
#[must_use]
pub struct Resource(pub(crate) Draft);

impl Resource {
    /// A resource at one URI.
    pub fn new<P, H>(uri: impl Into<String>, name: impl Into<String>, handler: H) -> Self
    where
        H: Handler<P>,
        H::Output: IntoResourceContents,
        P: Extractors,
    {
        Self::of(ItemKind::Resource, "uri", uri.into(), name.into(), handler)
    }

    /// Resources at every URI that matches a template. `{name}` matches one path segment and
    /// `{+name}` anything; the values reach the handler's [`Args`](crate::Args).
    ///
    /// Values are percent-decoded, so even `{name}` can hold `/` or `..`: check one before you use
    /// it as a path.
    pub fn template<P, H>(template: impl Into<String>, name: impl Into<String>, handler: H) -> Self
    where
        H: Handler<P>,
        H::Output: IntoResourceContents,
        P: Extractors,
    {
        Self::of(ItemKind::ResourceTemplate, "uriTemplate", template.into(), name.into(), handler)
    }

    fn of<P: Extractors>(
        kind: ItemKind,
        key: &str,
        uri: String,
        name: String,
        handler: impl Handler<P, Output: IntoResourceContents>,
    ) -> Self {
        let handler = Function::new(handler, |output| output.into_resource_contents().map(Returned::Resource));
        Self(Draft::new(kind, uri.clone(), handler).list("name", name).list(key, uri))
    }

    common_methods!();

    /// Sets the MIME type, in the list and on contents that have none of their own.
    pub fn mime_type(self, mime_type: impl Into<String>) -> Self {
        Self(self.0.list("mimeType", mime_type.into()))
    }

    /// Lets modern clients cache a read for this long. The default is not at all.
    pub fn cache_for(mut self, time: Duration) -> Self {
        self.0.cache_ms = crate::server::milliseconds(time);
        self
    }

    /// Suggests values for a template's variable as the person types. The first 100 are sent.
    pub fn complete<F>(
        mut self,
        variable: impl Into<String>,
        suggest: impl Fn(Completion, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Vec<String>>> + Send + 'static,
    {
        self.0.completers.push((variable.into(), completer(suggest)));
        self
    }
}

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

    /// Its URI. What [`Context::read_resource`] returns always has one.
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

/// What a resource can return: text, a `Vec<u8>`, a [`ResourceContent`] or a `Vec` of them, or a
/// [`Result`] of any of these.
#[diagnostic::on_unimplemented(
    message = "a resource cannot return `{Self}`",
    label = "this function returns `{Self}`",
    note = "return a `String`, `Vec<u8>` or `ResourceContent`, or an `mrtr::Result` of one"
)]
pub trait IntoResourceContents: 'static {
    /// Makes the contents.
    fn into_resource_contents(self) -> Result<Vec<ResourceContent>>;
}

macro_rules! resource_contents {
    ($($type:ty: |$value:ident| $contents:expr;)*) => {$(
        impl IntoResourceContents for $type {
            fn into_resource_contents(self) -> Result<Vec<ResourceContent>> {
                let $value = self;
                Ok($contents)
            }
        }
    )*};
}

resource_contents! {
    Vec<ResourceContent>: |contents| contents;
    ResourceContent: |content| vec![content];
    Vec<u8>: |bytes| vec![ResourceContent::blob(bytes)];
    String: |text| vec![ResourceContent::text(text)];
    &'static str: |text| vec![ResourceContent::text(text)];
}

impl<T: IntoResourceContents> IntoResourceContents for Result<T> {
    fn into_resource_contents(self) -> Result<Vec<ResourceContent>> {
        self?.into_resource_contents()
    }
}
