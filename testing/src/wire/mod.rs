//! Carrying a client's messages. rmcp's client cannot resend an answer or choose a replica, which
//! is what tests are here to do, so messages stay raw JSON.

mod http;
#[cfg(feature = "remote")]
mod stdio;

use std::sync::Arc;

use futures::stream::BoxStream;
use serde_json::Value;

pub use self::http::{Body, Http, Replicas, header_value};
#[cfg(feature = "remote")]
pub use self::{http::Urls, stdio::Stdio};

/// What the server sends in return for one message.
pub type Messages = BoxStream<'static, Result<Value, Fault>>;

/// Is shown each message, after a mark for its direction.
pub type Watcher = Arc<dyn Fn(&str, &Value) + Send + Sync>;

/// Why a request got no JSON-RPC response.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// No connection could be made, or no process started.
    #[error("the server cannot be reached: {0}")]
    Unreachable(String),
    /// The stream ended first, as it does when a replica dies or a request is cancelled.
    #[error("the connection ended without a response")]
    Closed,
    /// The server did not answer within the client's timeout.
    #[error("the server did not reply in time")]
    TimedOut,
    /// The server refused `initialize` with this error, or chose this unknown version.
    #[error("the handshake failed: {0}")]
    Handshake(String),
    /// An HTTP status, with the start of a body that is not MCP.
    #[error("HTTP {0}: {1}")]
    Http(u16, String),
}

#[derive(Clone)]
pub enum Target {
    Http(Arc<dyn Replicas>),
    #[cfg(feature = "remote")]
    Command(String),
}

pub enum Wire {
    Http(Http),
    #[cfg(feature = "remote")]
    Stdio(Box<Stdio>),
}

impl Wire {
    pub fn http(&self) -> Option<&Http> {
        match self {
            Self::Http(http) => Some(http),
            #[cfg(feature = "remote")]
            Self::Stdio(_) => None,
        }
    }
}
