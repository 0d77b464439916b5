//! What a line, an event or a body from the server is.

use std::sync::LazyLock;

use futures::stream::BoxStream;
use regex::bytes::Regex;

use crate::{Error, RawJson, RawMembers, error::start_of};

pub(crate) const METHOD_NOT_FOUND: i64 = -32601;
pub(crate) const UNSUPPORTED_VERSION: i64 = -32022;

/// The messages in one HTTP response.
pub(crate) type Messages = BoxStream<'static, Result<Incoming, Error>>;

/// A notification from the server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notification {
    method: String,
    message: RawJson,
}

impl Notification {
    /// Such as `notifications/progress`.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// Its parameters, if it has any.
    pub fn params(&self) -> Option<RawJson> {
        self.message.get("params")
    }

    /// The whole JSON-RPC message.
    pub fn message(&self) -> &RawJson {
        &self.message
    }

    pub(crate) fn is_progress(&self) -> bool {
        self.method == "notifications/progress"
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Reply {
    Result(RawJson),
    Error(RawJson),
}

impl Reply {
    pub fn error_code(&self) -> Option<i64> {
        if let Self::Error(error) = self { error.get("code")?.read().ok() } else { None }
    }
}

/// The request that a message's id names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Addressee {
    Request(u64),
    /// The message has no id, or none that can be found.
    Unnamed,
    /// The id is not of a kind that this client gives.
    Stranger,
}

#[derive(Clone, Debug)]
pub(crate) enum Incoming {
    /// A JSON-RPC response. If it is not a valid one, the error says what is wrong.
    Response(Addressee, Result<Reply, String>),
    Request {
        method: String,
        message: RawJson,
    },
    Notification(Notification),
    /// Text that is not JSON-RPC, and so never the reply, but may have been meant as one. The string says what is
    /// wrong.
    Lookalike(Addressee, String),
    /// A line that is over the limit, and may have been meant as the reply. Its id may be in the part that was not
    /// read.
    TooLong(Addressee, String),
    /// Anything else, such as a line of a log.
    Noise,
}

impl Incoming {
    /// The messages in a text: several if it is a batch, which 2025-03-26 allows.
    pub fn all_in(text: &[u8]) -> Vec<Self> {
        // .NET begins its output with a byte order mark.
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        match str::from_utf8(text).map_err(serde::de::Error::custom).and_then(str::parse::<RawJson>) {
            Ok(batch) if batch.is_array() => batch.items().into_iter().map(Self::of).collect(),
            Ok(message) => vec![Self::of(message)],
            Err(error) => vec![Self::unreadable(text, &format!("it is not valid JSON ({error})"))],
        }
    }

    pub fn is_json_rpc(&self) -> bool {
        !matches!(self, Self::Lookalike(..) | Self::TooLong(..) | Self::Noise)
    }

    fn of(message: RawJson) -> Self {
        let members = message.members();
        let addressee = members.get("id").map_or(Addressee::Unnamed, |id| addressee(&id));
        let problem = |what: &str| format!("{what}: {}", start_of(message.text()));
        if members.string("jsonrpc").as_deref() != Some("2.0") {
            // A line of a JSON log is no lookalike: it has other members too, such as a level or a time.
            let is_bare = members.iter().all(|(key, _)| matches!(&*key, "jsonrpc" | "id" | "result" | "error"));
            return match (addressee, reply(&members)) {
                (Addressee::Request(_), Ok(_)) if is_bare => {
                    Self::Lookalike(addressee, problem(r#"it lacks "jsonrpc": "2.0""#))
                }
                _ => Self::Noise,
            };
        }
        match members.string("method") {
            Some(method) if addressee == Addressee::Unnamed => Self::Notification(Notification { method, message }),
            Some(method) => Self::Request { method, message },
            None => Self::Response(addressee, reply(&members).map_err(problem)),
        }
    }

    fn unreadable(text: &[u8], why: &str) -> Self {
        static VERSION: LazyLock<Regex> = LazyLock::new(|| pattern(r#""jsonrpc"\s*:"#));
        match VERSION.is_match(text) {
            true => Self::Lookalike(addressee_in(text), format!("{why}: {}", start_of(text))),
            false => Self::Noise,
        }
    }

    /// A line of which only the start has been read.
    pub fn too_long(start: &[u8], limit: usize) -> Self {
        Self::TooLong(addressee_in(start), too_long(limit))
    }
}

pub(crate) fn too_long(limit: usize) -> String {
    format!("it is over the limit of {limit} bytes")
}

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?-u){text}")).expect("the pattern is valid")
}

/// In text that cannot be parsed, an id is looked for only where encoders put a response's own: next to "jsonrpc", or
/// last.
fn addressee_in(text: &[u8]) -> Addressee {
    const ID: &str = r#""jsonrpc"\s*:\s*"2.0"\s*,\s*"id"\s*:\s*(\d+)|"id"\s*:\s*(\d+)\s*(?:,\s*"jsonrpc"|\}\s*$)"#;
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| [ID, r#""(?:result|error)"\s*:"#].map(pattern));
    let [id, outcome] = &*PATTERNS;
    let id = id.captures(text).filter(|_| outcome.is_match(text)).and_then(|found| found.get(1).or(found.get(2)));
    id.and_then(|id| str::from_utf8(id.as_bytes()).ok()?.parse().ok()).map_or(Addressee::Unnamed, Addressee::Request)
}

/// Some servers give back the id 7 as "7" or 7.0.
pub(crate) fn addressee(id: &RawJson) -> Addressee {
    id.text().trim_matches('"').trim_end_matches(".0").parse().map_or(Addressee::Stranger, Addressee::Request)
}

fn reply(members: &RawMembers<'_>) -> Result<Reply, &'static str> {
    let is_error = |error: &RawJson| {
        let error = error.members();
        error.get("code").is_some_and(|code| code.read::<i64>().is_ok()) && error.string("message").is_some()
    };
    match (members.get("result"), members.get("error")) {
        (Some(result), None) if result.is_object() => Ok(Reply::Result(result)),
        (None, Some(error)) if is_error(&error) => Ok(Reply::Error(error)),
        (Some(_), None) => Err("its result is not an object"),
        (None, Some(_)) => Err("its error lacks a code or a message"),
        (Some(_), Some(_)) => Err("it has both a result and an error"),
        (None, None) => Err("it has neither a result nor an error"),
    }
}
