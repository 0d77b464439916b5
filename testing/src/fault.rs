use mrtr_client::Error;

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
    /// Something came, and it is not what the protocol allows.
    #[error("the server's reply cannot be used: {0}")]
    Unusable(String),
}

impl Fault {
    pub(crate) fn of(error: Error) -> Self {
        match error {
            Error::Unreachable(why) => Self::Unreachable(why),
            Error::Exited(exit) if !exit.has_spoken() => Self::Unreachable(exit.to_string()),
            Error::Exited(_) | Error::Closed | Error::Refused(_) => Self::Closed,
            Error::TimedOut => Self::TimedOut,
            Error::Handshake(why) => Self::Handshake(why),
            Error::Version(_) => Self::Handshake(error.to_string()),
            Error::Http(refusal) => Self::Http(refusal.status(), refusal.body().into()),
            Error::Unusable(problem) => Self::Unusable(problem),
            other => Self::Unusable(other.to_string()),
        }
    }
}
