//! From a request's path to what it asks for. The pages and the API have the same routes.

use percent_encoding::percent_decode_str;

use crate::links::DEFAULT_PREFIX;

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
}

impl Route {
    pub fn changes_something(&self) -> bool {
        !matches!(self, Self::Reviews | Self::Review(_) | Self::Calls | Self::Call(_) | Self::Grants)
    }

    /// The name of the field in which its form has what a person typed, or nothing.
    pub fn typed_field(&self) -> &'static str {
        match self {
            Self::Reject(_) | Self::Revoke(_) => "reason",
            Self::Settle(_) => "note",
            _ => "",
        }
    }

    fn parse(segments: &[&str]) -> Option<Self> {
        let decode = |id: &str| percent_decode_str(id).decode_utf8_lossy().into_owned();
        Some(match *segments {
            ["reviews"] => Self::Reviews,
            ["reviews", id] => Self::Review(decode(id)),
            ["reviews", id, "approve"] => Self::Approve(decode(id)),
            ["reviews", id, "reject"] => Self::Reject(decode(id)),
            ["calls"] => Self::Calls,
            ["calls", id] => Self::Call(decode(id)),
            ["calls", id, "revoke"] => Self::Revoke(decode(id)),
            ["calls", id, "settle"] => Self::Settle(decode(id)),
            ["grants"] => Self::Grants,
            ["grants", id, "revoke"] => Self::RevokeGrant(decode(id)),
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
    /// Nothing in a request says whether a router or a proxy has removed the console's prefix, so the path is tried
    /// with each possible prefix and with none.
    pub fn find(path: &str, public_prefix: &str) -> Self {
        let mut format = Format::Html;
        for prefix in [public_prefix, DEFAULT_PREFIX, ""] {
            let Some(rest) = path.strip_prefix(prefix).filter(|rest| rest.is_empty() || rest.starts_with('/')) else {
                continue;
            };
            let target = Self::parse(rest);
            if target.route.is_some() {
                return target;
            }
            if target.format == Format::Json {
                format = Format::Json;
            }
        }
        Self { format, route: None }
    }

    fn parse(path: &str) -> Self {
        let segments: Vec<_> = path.split_terminator('/').skip(1).collect();
        match segments.as_slice() {
            [] => Self { format: Format::Html, route: Some(Route::Reviews) },
            ["api", rest @ ..] => Self { format: Format::Json, route: Route::parse(rest) },
            page => Self { format: Format::Html, route: Route::parse(page) },
        }
    }
}
