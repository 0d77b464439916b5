//! What a tool can return.

use rmcp::model::CallToolResult;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::Serialize;
use serde_json::Value;

use super::Returned;
use crate::{content::Content, error::Result, handler::schema_for, json::RawJson, schema::portable_output};

const NOT_JSON: &str = "The tool ran, but its result is not JSON, which is the server's fault. Whatever it did has \
                        been done, and calling it again would repeat that.";

/// Typed output: structured content with its schema, and the same JSON as text.
///
/// ```
/// # use mrtr::Json;
/// #[derive(serde::Serialize, schemars::JsonSchema)]
/// struct Size {
///     rows: u64,
/// }
///
/// async fn size() -> Json<Size> {
///     Json(Size { rows: 10 })
/// }
/// # mrtr::Server::builder("ops", "1.0").tool(mrtr::Tool::new("size", size)).build().unwrap();
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Json<T>(pub T);

/// A tool's whole result, where text, [`Json`] or a list of [`Content`] is not enough.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct ToolOutput(Output);

#[derive(Clone, Debug, PartialEq)]
enum Output {
    Built(CallToolResult),
    Raw(RawJson),
}

impl ToolOutput {
    /// A successful result.
    pub fn new(content: impl IntoIterator<Item = impl Into<Content>>) -> Self {
        Self(Output::Built(CallToolResult::success(content.into_iter().map(|block| block.into().0).collect())))
    }

    /// A whole result, such as another server's. It is sent as it is written, but for what the client's version lacks
    /// or needs, and is not checked against an output schema. Anything but an object counts as an empty one.
    pub fn from_json(result: RawJson) -> Self {
        Self(Output::Raw(result))
    }

    /// Adds structured content.
    pub fn structured(mut self, value: Value) -> Self {
        match &mut self.0 {
            Output::Built(result) => result.structured_content = Some(value),
            Output::Raw(result) => *result = result.with("structuredContent", value),
        }
        self
    }

    /// Marks it as a tool error.
    pub fn error(mut self) -> Self {
        match &mut self.0 {
            Output::Built(result) => result.is_error = Some(true),
            Output::Raw(result) => *result = result.with("isError", true),
        }
        self
    }

    /// Adds an entry to its `_meta`.
    pub fn meta(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        let (key, value) = (key.into(), value.into());
        match &mut self.0 {
            Output::Built(result) => _ = result.meta.get_or_insert_default().insert(key, value),
            Output::Raw(result) => *result = result.with("_meta", RawJson::from(result.get("_meta")).with(&key, value)),
        }
        self
    }
}

impl From<ToolOutput> for Returned {
    fn from(ToolOutput(output): ToolOutput) -> Self {
        match output {
            Output::Built(result) => Self::Tool(result),
            Output::Raw(result) => Self::Raw(result),
        }
    }
}

/// What a tool can return: text, `()`, [`Json`], [`Content`] or a `Vec` of it, a [`ToolOutput`],
/// or a [`Result`] of any of these.
#[diagnostic::on_unimplemented(
    message = "a tool cannot return `{Self}`",
    label = "this function returns `{Self}`",
    note = "return a `String`, `Json(value)`, `Content` or `ToolOutput`, or an `mrtr::Result` of one",
    note = "`Json<T>` needs `T: Serialize + JsonSchema`; to ask, use a resolver or `Context::ask`"
)]
pub trait IntoToolOutput: 'static {
    /// Makes the result.
    fn into_tool_output(self) -> Result<ToolOutput>;

    /// The JSON Schema of its structured content, if it has any.
    fn output_schema() -> Option<Value> {
        None
    }
}

macro_rules! tool_outputs {
    ($($type:ty: |$value:pat_param| $output:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl IntoToolOutput for $type {
            fn into_tool_output(self) -> Result<ToolOutput> {
                let $value = self;
                Ok($output)
            }
        }
    )*};
}

tool_outputs! {
    ToolOutput: |output| output;
    Vec<Content>: |blocks| ToolOutput::new(blocks);
    Content: |block| ToolOutput::new([block]);
    String: |text| ToolOutput::new([text]);
    &'static str: |text| ToolOutput::new([text]);
    (): |()| ToolOutput::new(Vec::<Content>::new());
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + JsonSchema + 'static> IntoToolOutput for Json<T> {
    fn into_tool_output(self) -> Result<ToolOutput> {
        // An `Err` would have the call's steps undone, although its handler has succeeded.
        Ok(match serde_json::to_value(self.0) {
            Ok(value) => ToolOutput::new([value.to_string()]).structured(value),
            Err(error) => {
                tracing::error!(%error, "a tool's result is not JSON");
                ToolOutput::new([NOT_JSON]).error()
            }
        })
    }

    fn output_schema() -> Option<Value> {
        Some(portable_output(schema_for::<T>(SchemaSettings::draft2020_12().for_serialize())))
    }
}

#[diagnostic::do_not_recommend]
impl<T: IntoToolOutput> IntoToolOutput for Result<T> {
    fn into_tool_output(self) -> Result<ToolOutput> {
        self?.into_tool_output()
    }

    fn output_schema() -> Option<Value> {
        T::output_schema()
    }
}
