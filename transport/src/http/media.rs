//! `Content-Type` and `Accept`.

use http::{
    HeaderMap, StatusCode,
    header::{ACCEPT, CONTENT_TYPE},
};

use super::response::{EVENTS, JSON, Refusal};

/// What a client can read. The specification has clients accept both, but people who use curl often name only one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accepts {
    Both,
    Json,
    Events,
}

impl Accepts {
    pub fn of(headers: &HeaderMap) -> Result<Self, Refusal> {
        let lines = || headers.get_all(ACCEPT).iter().filter(|line| !line.is_empty());
        if lines().next().is_none_or(|line| line == "application/json, text/event-stream") {
            return Ok(Self::Both);
        }
        let ranges = || lines().flat_map(|line| line.to_str().unwrap_or_default().split(','));
        // The most specific range decides, as in RFC 9110, section 12.5.1.
        let takes = |names: [&str; 3]| {
            let range = names.iter().find_map(|name| ranges().find(|range| is(range, name)));
            range.is_some_and(|range| !range.split(';').skip(1).any(is_zero_weight))
        };
        match (takes([JSON, "application/*", "*/*"]), takes([EVENTS, "text/*", "*/*"])) {
            (true, true) => Ok(Self::Both),
            (true, false) => Ok(Self::Json),
            (false, true) => Ok(Self::Events),
            (false, false) => {
                Err(Refusal::new(StatusCode::NOT_ACCEPTABLE, format!("Accept must allow {JSON} and {EVENTS}.")))
            }
        }
    }

    /// For a request whose whole response is a stream.
    pub fn require_events(self) -> Result<(), Refusal> {
        match self {
            Self::Json => Err(Refusal::new(StatusCode::NOT_ACCEPTABLE, format!("Accept must allow {EVENTS}."))),
            Self::Both | Self::Events => Ok(()),
        }
    }
}

fn is(media_type: &str, essence: &str) -> bool {
    media_type.split(';').next().is_some_and(|own| own.trim_ascii().eq_ignore_ascii_case(essence))
}

fn is_zero_weight(parameter: &str) -> bool {
    let (name, value) = parameter.split_once('=').unwrap_or_default();
    name.trim_ascii().eq_ignore_ascii_case("q") && value.trim_ascii().parse() == Ok(0.0)
}

/// A page can send a form or plain text to any origin without its browser asking first, but not JSON.
pub fn require_json(headers: &HeaderMap) -> Result<(), Refusal> {
    match headers.get(CONTENT_TYPE) {
        Some(kind) if kind == JSON || kind.to_str().is_ok_and(|kind| is(kind, JSON)) => Ok(()),
        _ => Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, format!("Content-Type must be {JSON}."))),
    }
}
