//! URLs, hosts, origins and loopback, read in one way for all of mrtr, and the rule for every request that it sends.
//!
//! This crate is for mrtr's other crates, and its API is no promise.

mod host;
mod origin;
#[cfg(feature = "client")]
mod outgoing;

use std::cell::Cell;

pub use url::{Host, Url};
use url::{ParseError, SyntaxViolation};

#[cfg(feature = "client")]
pub use self::outgoing::client_for;
pub use self::{
    host::{host_and_port, is_loopback, is_loopback_address},
    origin::{Origin, is_from_own_page},
};

/// Reads an `http` or `https` URL. The error completes a sentence whose subject is the URL, and never quotes it.
pub fn parse(text: &str) -> Result<Url, &'static str> {
    // Browsers read `https:///mcp` as the host `mcp`. Here it is more likely a variable that was empty.
    let lacks_host = Cell::new(false);
    let note = |violation| lacks_host.set(lacks_host.get() || violation == SyntaxViolation::ExpectedDoubleSlash);
    match Url::options().syntax_violation_callback(Some(&note)).parse(text.trim()) {
        Ok(url) if matches!(url.scheme(), "https" | "http") && !lacks_host.get() => Ok(url),
        Ok(url) if matches!(url.scheme(), "https" | "http") => Err("must have // and then a host"),
        Ok(_) | Err(ParseError::RelativeUrlWithoutBase) => Err("must start with https:// or http://"),
        Err(ParseError::InvalidPort) => Err("has an invalid port"),
        Err(_) => Err("must have a valid host"),
    }
}

/// Whether the URL's host [is loopback](is_loopback).
pub fn is_local(url: &Url) -> bool {
    url.host().is_some_and(|host| is_loopback(&host))
}

/// Whether what is sent to the URL is encrypted, or else stays on this machine.
pub fn is_private(url: &Url) -> bool {
    url.scheme() == "https" || is_local(url)
}

/// Whether the URL has a user name or a password.
pub fn has_credentials(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
}

/// The host, and the port unless it is the scheme's default.
pub fn authority(url: &Url) -> &str {
    &url[url::Position::BeforeHost..url::Position::AfterPort]
}

/// The URL without its password and its query, either of which can be a secret.
pub fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}
