//! Why the upstream gave no reply. What it said besides, and where it is, are for the operator alone.

use std::time::Duration;

use humantime::format_duration;
use mrtr_client::Error;
use parking_lot::Mutex;
use tokio::time::Instant;

#[derive(Clone, Debug)]
pub enum Trouble {
    Client(Error),
    /// It could not be started or reached, for this reason.
    Down(Error),
    /// It has ended again and again, and is next started in this long.
    Resting(Duration),
    Full(usize),
    Silent {
        time: Duration,
        was_sent: bool,
    },
    Cancelled {
        was_sent: bool,
    },
    /// The approved tool has another definition now, or is gone.
    Changed,
    Closed,
}

/// Warns of the same thing no more than once a minute.
#[derive(Default)]
pub struct Sparingly(Mutex<Option<(String, Instant)>>);

impl Sparingly {
    pub fn warn(&self, warning: String) {
        let last = &mut *self.0.lock();
        if last.as_ref().is_none_or(|(said, at)| *said != warning || at.elapsed() > Duration::from_secs(60)) {
            tracing::warn!("{warning}");
            *last = Some((warning, Instant::now()));
        }
    }
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        Self::Client(error)
    }
}

impl From<Trouble> for mrtr::Error {
    fn from(trouble: Trouble) -> Self {
        Self::new(trouble.for_model())
    }
}

impl Trouble {
    pub fn may_have_run(&self) -> bool {
        match self {
            Self::Client(error) => error.may_have_run(),
            Self::Silent { was_sent, .. } | Self::Cancelled { was_sent } => *was_sent,
            Self::Down(_) | Self::Resting(_) | Self::Full(_) | Self::Changed | Self::Closed => false,
        }
    }

    /// The trouble of a request that came before a call's own, which has therefore not run.
    pub fn before_sending(self) -> Self {
        match self {
            Self::Client(error) => Self::Down(error),
            Self::Silent { time, .. } => Self::Silent { time, was_sent: false },
            other => other,
        }
    }

    /// Whether nothing was sent, since the upstream is down for now.
    pub fn is_an_outage(&self) -> bool {
        let has_no_connection = matches!(self, Self::Down(_) | Self::Resting(_) | Self::Full(_));
        has_no_connection
            || (matches!(self, Self::Client(Error::Unreachable(_) | Error::Exited(_))) && !self.may_have_run())
    }

    /// Whether it may pass by itself, as when a server beside the proxy is still starting.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::Client(Error::Http(refusal)) | Self::Down(Error::Http(refusal)) => refusal.status() >= 500,
            Self::Client(error) | Self::Down(error) => {
                matches!(error, Error::Unreachable(_) | Error::Closed | Error::TimedOut)
            }
            _ => true,
        }
    }

    pub fn for_model(&self) -> String {
        let what = match self {
            Self::Client(Error::Http(refusal)) | Self::Down(Error::Http(refusal)) => {
                format!("answered the proxy with HTTP {}", refusal.status())
            }
            Self::Down(Error::OldTransport) => "speaks only the HTTP+SSE transport, which the proxy does not".into(),
            Self::Client(Error::Unreachable(_)) | Self::Down(_) => "cannot be started or reached".into(),
            Self::Client(Error::Exited(_)) => "ended without a reply".into(),
            Self::Client(Error::Closed) => "closed the connection without a reply".into(),
            Self::Client(Error::SessionEnded) => "had ended the proxy's session, and has a new one now".into(),
            Self::Client(_) => "gave a reply that cannot be used".into(),
            Self::Resting(left) => format!("keeps failing, and is tried again in {} seconds", left.as_secs() + 1),
            Self::Silent { time, .. } => format!("gave neither a reply nor progress for {}", format_duration(*time)),
            Self::Full(most) => {
                format!("is busy on all of the {most} connections that the proxy may have (`max_connections`)")
            }
            Self::Cancelled { .. } => {
                return "The request was cancelled before the upstream server had replied.".into();
            }
            Self::Closed => return "The proxy is shutting down.".into(),
            Self::Changed => {
                return "The upstream server has changed this tool since it was approved. It needs a new approval."
                    .into();
            }
        };
        format!("The upstream server {what}.")
    }

    pub fn for_operator(&self) -> String {
        match self {
            Self::Client(Error::Http(refusal)) | Self::Down(Error::Http(refusal)) if refusal.status() == 401 => {
                format!(
                    "the upstream: {refusal}\nIt got no token that it takes. Give one with --header \
                     'Authorization: Bearer ${{TOKEN}}', or with `headers` or `token_command` under [upstream]"
                )
            }
            Self::Client(error) | Self::Down(error) => format!("the upstream: {error}"),
            other => other.for_model(),
        }
    }
}
