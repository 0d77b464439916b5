use std::{fmt, process::ExitStatus};

use crate::RawJson;

/// Why a request got no JSON-RPC response that can be used. A JSON-RPC error is a response: see
/// [`Round::error`](crate::Round::error).
///
/// The messages can hold a server's text, so escape them for a terminal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No connection could be made, or no process started.
    #[error("the server cannot be reached: {0}")]
    Unreachable(String),
    /// The server's process has ended.
    #[error("{0}")]
    Exited(Exit),
    /// The stream ended first, as it does when a replica dies or a request is cancelled.
    #[error("the connection ended without a response")]
    Closed,
    /// Neither a response nor progress came within the timeout. The request has been cancelled.
    #[error("the server did not reply in time")]
    TimedOut,
    /// Something came, and it is not what the protocol allows.
    #[error("the server's reply cannot be used: {0}")]
    Unusable(String),
    /// The server refused `initialize` with this error, or chose this unknown version.
    #[error("the handshake failed: {0}")]
    Handshake(String),
    /// The server does not speak the version asked for. It offers these, which is none if it has not said.
    #[error("the server offers only {}", offered(.0))]
    Version(Vec<String>),
    /// The URL has only the HTTP+SSE transport of 2024-11-05.
    #[error(
        "the URL speaks only HTTP+SSE, the transport of 2024-11-05, which mrtr does not. \
         Give the server's Streamable HTTP URL, which usually ends in /mcp, or run it on stdio"
    )]
    OldTransport,
    /// The server no longer knew the legacy session. Later requests go in a new one.
    #[error("the server has ended the session, and the call was not sent again")]
    SessionEnded,
    /// An HTTP response that is not MCP.
    #[error("{0}")]
    Http(HttpError),
    /// The JSON-RPC error that a list or a subscription was refused with.
    #[error("the server refused: {}", start_of(.0.text()))]
    Refused(RawJson),
    /// The client was asked for something that it cannot send.
    #[error("{0}")]
    Invalid(String),
}

fn offered(versions: &[String]) -> String {
    if versions.is_empty() { "earlier versions".into() } else { versions.join(", ") }
}

impl Error {
    /// Whether what was to be sent, a request or an answer, may have reached the server's code. If so its outcome is
    /// unknown, and a second try may run it twice. It says nothing of a call's earlier rounds.
    pub fn may_have_run(&self) -> bool {
        match self {
            Self::Unreachable(_)
            | Self::Handshake(_)
            | Self::Version(_)
            | Self::OldTransport
            | Self::SessionEnded
            | Self::Invalid(_) => false,
            Self::Exited(exit) => exit.was_asked,
            Self::Http(refusal) => !is_turning_away(refusal.status),
            Self::Closed | Self::TimedOut | Self::Unusable(_) | Self::Refused(_) => true,
        }
    }
}

/// Whether an HTTP status says that the request has not been served.
pub(crate) fn is_turning_away(status: u16) -> bool {
    matches!(status, 400..=407 | 409..=498)
}

/// How a server's process ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exit {
    pub(crate) status: Option<ExitStatus>,
    pub(crate) last_words: String,
    pub(crate) has_spoken: bool,
    /// Whether the process was still running when the request was written.
    pub(crate) was_asked: bool,
}

impl Exit {
    /// Its exit status, unless the client had to end it.
    pub fn status(&self) -> Option<ExitStatus> {
        self.status
    }

    /// The last 20 lines that it wrote, on either stream, that were no message.
    pub fn last_words(&self) -> &str {
        &self.last_words
    }

    /// Whether it ever sent a JSON-RPC message.
    #[doc(hidden)]
    pub fn has_spoken(&self) -> bool {
        self.has_spoken
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.has_spoken {
            "the server ended without a response"
        } else {
            "the command ended without speaking MCP"
        })?;
        if let Some(status) = self.status {
            write!(f, " ({status})")?;
        }
        if !self.last_words.is_empty() {
            f.write_str(". Its last words:")?;
        }
        self.last_words.lines().try_for_each(|line| write!(f, "\n  {line}"))
    }
}

/// An HTTP response that is not MCP.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HttpError {
    pub(crate) status: u16,
    pub(crate) body: String,
    pub(crate) challenge: Option<String>,
    pub(crate) location: Option<String>,
}

impl HttpError {
    /// The status code.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// Whether the same request may succeed later.
    #[doc(hidden)]
    pub fn may_pass(&self) -> bool {
        matches!(self.status, 408 | 429 | 500 | 502..)
    }

    /// The first 300 characters of the body.
    pub fn body(&self) -> &str {
        &self.body
    }

    /// The `WWW-Authenticate` headers, in which a 401 or 403 names the scopes that it wants and where to get a token.
    pub fn challenge(&self) -> Option<&str> {
        self.challenge.as_deref()
    }
}

impl fmt::Display for HttpError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HTTP {}", self.status)?;
        if !self.body.trim().is_empty() {
            write!(f, ": {}", self.body.trim())?;
        }
        if let Some(location) = &self.location {
            write!(f, "\nThe server redirects to {location}, which is not followed")?;
        }
        self.challenge.iter().try_for_each(|challenge| write!(f, "\nThe server asks for: {challenge}"))
    }
}

/// The start of a server's text, long enough to recognise it by in an error.
pub(crate) fn start_of(text: impl AsRef<[u8]>) -> String {
    const LONGEST: usize = 300;
    let bytes = text.as_ref();
    String::from_utf8_lossy(&bytes[..bytes.len().min(4 * LONGEST)]).chars().take(LONGEST).collect()
}
