use std::sync::OnceLock;

use serde_json::Value;

/// JSON that is parsed when it is first read, which for most requests is never.
#[derive(Debug, Default)]
pub struct Lazy {
    text: Box<str>,
    value: OnceLock<Value>,
}

impl Lazy {
    /// The caller has checked that the text can be parsed. No text is `null`.
    pub fn new(text: &str) -> Self {
        Self { text: text.into(), value: OnceLock::new() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn get(&self) -> &Value {
        self.value.get_or_init(|| serde_json::from_str(&self.text).unwrap_or_default())
    }
}
