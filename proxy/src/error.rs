use std::fmt::Display;

/// Why the proxy cannot start: a mistake in its settings, or a store, an address or an upstream that cannot be used.
///
/// The message can hold an upstream's text, so escape it for a terminal.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub(crate) fn new(message: impl Display) -> Self {
        Self(message.to_string())
    }
}
