//! Reads the token from a request's `Authorization` header (RFC 6750, section 2.1).

use http::{HeaderMap, header::AUTHORIZATION};

/// Why a request has no token to verify.
pub(super) enum NoToken {
    /// There is no header, or it has another scheme.
    NotOffered,
    Empty,
    /// There are several headers, and a proxy in front may have checked a different one than we would.
    SeveralHeaders,
    Malformed,
}

pub(super) fn token(headers: &HeaderMap) -> Result<&str, NoToken> {
    let mut values = headers.get_all(AUTHORIZATION).iter();
    let value = values.next().ok_or(NoToken::NotOffered)?.as_bytes().trim_ascii();
    if values.next().is_some() {
        return Err(NoToken::SeveralHeaders);
    }
    let (scheme, rest) = value.split_at(value.iter().position(u8::is_ascii_whitespace).unwrap_or(value.len()));
    if !scheme.eq_ignore_ascii_case(b"bearer") {
        return Err(NoToken::NotOffered);
    }
    match rest.trim_ascii_start() {
        [] => Err(NoToken::Empty),
        // The RFC allows fewer characters, but API keys in use have others, such as `:` and `|`.
        token if token.iter().all(u8::is_ascii_graphic) => str::from_utf8(token).map_err(|_| NoToken::Malformed),
        _ => Err(NoToken::Malformed),
    }
}
