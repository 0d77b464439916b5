//! The headers in which 2026-07-28 repeats parts of a request's body, for routers.

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use http::{HeaderMap, HeaderName, HeaderValue};
use mrtr_engine::__private::HeaderArgument;
use parking_lot::Mutex;
use serde_json::Value;

use crate::{RawJson, Tool};

const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");

/// What the lists of tools have said of their `x-mcp-header` arguments.
#[derive(Default)]
pub struct Mirrors(Mutex<HashMap<String, Listed>>);

struct Listed {
    arguments: Vec<HeaderArgument>,
    fault: Option<String>,
}

impl Mirrors {
    pub fn learn(&self, page: &RawJson) {
        let tools = page.get("tools").map(|tools| tools.items()).unwrap_or_default();
        for tool in tools.into_iter().filter_map(Tool::of) {
            let annotations = tool.annotations();
            let listed = Listed { arguments: annotations.arguments, fault: annotations.faults.into_iter().next() };
            self.0.lock().insert(tool.name().into(), listed);
        }
    }

    pub fn forget(&self) {
        self.0.lock().clear();
    }

    pub fn knows(&self, tool: &str) -> bool {
        self.0.lock().contains_key(tool)
    }

    /// Why the specification has clients reject this tool, if it does.
    pub fn fault(&self, tool: &str) -> Option<String> {
        self.0.lock().get(tool)?.fault.clone()
    }

    pub fn headers(&self, method: &str, params: &RawJson) -> HeaderMap {
        let (mut headers, params) = (HeaderMap::new(), params.members());
        headers.insert(METHOD, header_value(method));
        let keys: &[_] = if method.starts_with("resources/") { &["uri"] } else { &["name", "taskId", "uri"] };
        let Some(name) = keys.iter().find_map(|key| text_of(&params.get(key)?)) else { return headers };
        headers.insert(NAME, header_value(&name));
        let tools = self.0.lock();
        for HeaderArgument { header, path } in
            tools.get(&name).filter(|_| method == "tools/call").into_iter().flat_map(|tool| &tool.arguments)
        {
            let value = path.iter().fold(params.get("arguments"), |value, key| value?.get(key));
            if let (Ok(header), Some(text)) = (HeaderName::try_from(header), value.as_ref().and_then(text_of)) {
                headers.insert(header, header_value(&text));
            }
        }
        headers
    }
}

fn text_of(value: &RawJson) -> Option<String> {
    match value.read().ok()? {
        Value::String(text) => Some(text),
        // An integer that was written as 42.0 or 4.2e1 goes in decimal.
        Value::Number(number) if number.is_f64() => number.as_f64().map(|number| number.to_string()),
        primitive @ (Value::Number(_) | Value::Bool(_)) => Some(primitive.to_string()),
        _ => None,
    }
}

/// Text that a header cannot carry as it is goes in the specification's Base64 wrapper.
pub fn header_value(text: &str) -> HeaderValue {
    let plain =
        text.trim() == text && !text.starts_with("=?base64?") && text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    let text = if plain { text.to_owned() } else { format!("=?base64?{}?=", BASE64.encode(text)) };
    HeaderValue::try_from(text).expect("printable ASCII is a header value")
}
