use std::time::Duration;

use super::{Completion, Draft, Returned, common_methods, completion::completer};
use crate::{
    content::ResourceContent,
    context::Context,
    error::Result,
    handler::{Extractors, Function, Handler},
    item::ItemKind,
    timing::milliseconds,
};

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

    /// Resources at every URI that matches a template. `{name}` matches one path segment, or
    /// after a `?` one value, up to the next `&`. `{+name}` matches anything. The values reach the
    /// handler's [`Args`](crate::Args).
    ///
    /// Values are percent-decoded, so even `{name}` can hold `/`. A URI does not match if a value in its path has the
    /// segment `..` or starts with `/`. Only a whole path may start so, as in `file://{+path}` or `https://host{+path}`.
    /// Of several templates that match, the one with the most fixed text serves.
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
        self.0.cache_ms = milliseconds(time);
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
