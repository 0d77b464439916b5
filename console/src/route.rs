//! From a request's path to what it asks for. The pages and the API have the same routes.

use http::Method;
use percent_encoding::percent_decode_str;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Html,
    Json,
}

#[derive(Debug, PartialEq)]
pub enum Route {
    Reviews,
    Review(String),
    Approve(String),
    Reject(String),
    Calls,
    Call(String),
    Revoke(String),
    Settle(String),
    Grants,
    RevokeGrant(String),
    RevokeAll,
    Blocks,
    Block,
    Lift(String),
}

impl Route {
    pub fn changes_something(&self) -> bool {
        !self.verb().is_empty()
    }

    /// What its form does, or nothing.
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Approve(_) => "approve",
            Self::Reject(_) => "reject",
            Self::Revoke(_) | Self::RevokeGrant(_) | Self::RevokeAll => "revoke",
            Self::Settle(_) => "settle",
            Self::Block => "block",
            Self::Lift(_) => "lift",
            Self::Reviews | Self::Review(_) | Self::Calls | Self::Call(_) | Self::Grants | Self::Blocks => "",
        }
    }

    /// The name of the field in which its form has what a person typed, or nothing.
    pub fn typed_field(&self) -> &'static str {
        match self {
            Self::Approve(_) | Self::Reject(_) | Self::Revoke(_) | Self::RevokeAll | Self::Block => "reason",
            Self::Settle(_) => "note",
            _ => "",
        }
    }

    fn parse(segments: &[&str], method: &Method) -> Option<Self> {
        let decode = |id: &str| percent_decode_str(id).decode_utf8_lossy().into_owned();
        Some(match *segments {
            ["reviews"] => Self::Reviews,
            ["reviews", id] => Self::Review(decode(id)),
            ["reviews", id, "approve"] => Self::Approve(decode(id)),
            ["reviews", id, "reject"] => Self::Reject(decode(id)),
            ["calls"] => Self::Calls,
            ["calls", "revoke"] => Self::RevokeAll,
            ["calls", id] => Self::Call(decode(id)),
            ["calls", id, "revoke"] => Self::Revoke(decode(id)),
            ["calls", id, "settle"] => Self::Settle(decode(id)),
            ["grants"] => Self::Grants,
            ["grants", id, "revoke"] => Self::RevokeGrant(decode(id)),
            ["blocks"] if method == Method::POST => Self::Block,
            ["blocks"] => Self::Blocks,
            ["blocks", id, "lift"] => Self::Lift(decode(id)),
            _ => return None,
        })
    }
}

/// A path that has no route still has a format, in which it is refused.
#[derive(Debug, PartialEq)]
pub struct Target {
    pub format: Format,
    pub route: Option<Route>,
}

impl Target {
    /// A path that is not under the prefix has no route.
    pub fn find(path: &str, prefix: &str, method: &Method) -> Self {
        let rest = path.strip_prefix(prefix).filter(|rest| rest.is_empty() || rest.starts_with('/'));
        rest.map_or(Self { format: Format::Html, route: None }, |rest| Self::parse(rest, method))
    }

    /// The prefix of a request to a console that has been told only its public one: that, unless a router has taken it
    /// off. One that is also a path inside the console always counts as taken off.
    pub fn usual_prefix<'a>(path: &str, public: &'a str) -> &'a str {
        let is_distinct = public != "/api" && Self::parse(public, &Method::GET).route.is_none();
        let is_there = path.strip_prefix(public).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        if is_distinct && is_there { public } else { "" }
    }

    fn parse(path: &str, method: &Method) -> Self {
        let segments: Vec<_> = path.split_terminator('/').skip(1).collect();
        match segments.as_slice() {
            [] => Self { format: Format::Html, route: Some(Route::Reviews) },
            ["api", rest @ ..] => Self { format: Format::Json, route: Route::parse(rest, method) },
            page => Self { format: Format::Html, route: Route::parse(page, method) },
        }
    }
}
