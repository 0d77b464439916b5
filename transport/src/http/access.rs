//! Which `Host` and `Origin` a request may have, against DNS rebinding, and which pages may read its response.

use std::time::Duration;

use http::{
    HeaderValue, Method, Request, StatusCode,
    header::{HOST, ORIGIN, WWW_AUTHENTICATE},
};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use super::{SESSION_HEADER, VERSION_HEADER, mirrors::single, response::Refusal};
use crate::rejection::excerpt;

const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

#[derive(Clone, Default)]
pub struct Access {
    any_host: bool,
    hosts: Vec<Pattern>,
    /// Each allowed origin, as its scheme and a pattern for its host and port.
    origins: Vec<(String, Pattern)>,
}

#[derive(Clone)]
struct Pattern {
    host: String,
    /// `None` allows any port.
    port: Option<u16>,
}

/// A host, without the brackets of an IPv6 address, and its port if it has one.
type Place<'a> = (&'a str, Option<u16>);

/// Splits an authority into its host and port. Every character must belong to one of them, so that neither
/// `localhost:1@elsewhere` nor `localhost/x` passes for `localhost`.
fn place(authority: &str) -> Option<Place<'_>> {
    let (host, port) = match authority.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']')?,
        None => authority.split_at(authority.find(':').unwrap_or(authority.len())),
    };
    match port {
        "" | ":" => Some((host, None)),
        port => Some((host, Some(port.strip_prefix(':')?.parse().ok()?))),
    }
}

fn is_loopback((host, _): Place<'_>) -> bool {
    LOOPBACK.iter().any(|loopback| loopback.eq_ignore_ascii_case(host))
}

fn default_port(scheme: &str) -> Option<u16> {
    [("http", 80), ("https", 443)]
        .into_iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(scheme))
        .map(|known| known.1)
}

/// Splits a URL into its scheme, which is `https` if none is written, and its authority.
fn split_url(text: &str) -> (&str, &str) {
    let (scheme, rest) = text.trim().split_once("://").unwrap_or(("https", text.trim()));
    (scheme, rest.split('/').next().unwrap_or(rest))
}

impl Pattern {
    fn new(authority: &str, unwritten_port: Option<u16>) -> Self {
        let (authority, unwritten_port) =
            authority.strip_suffix(":*").map_or((authority, unwritten_port), |any| (any, None));
        // Text that does not parse as a host and a port is kept whole as the host. Either it is an IPv6 address without
        // its brackets, or it will match nothing.
        let (host, port) = place(authority).unwrap_or((authority, None));
        Self { host: host.into(), port: port.or(unwritten_port) }
    }

    fn matches(&self, (host, port): Place<'_>) -> bool {
        self.host.eq_ignore_ascii_case(host) && self.port.is_none_or(|allowed| port == Some(allowed))
    }
}

fn forbidden(header: &str, value: &str, setting: &str) -> Refusal {
    let message = format!(
        "The {header} {:?} is not allowed. A deployment names its own with HttpService::{setting}.",
        excerpt(value)
    );
    tracing::warn!("{message}");
    Refusal::new(StatusCode::FORBIDDEN, message)
}

impl Access {
    pub fn allow_host(&mut self, host: &str) {
        self.hosts.push(Pattern::new(split_url(host).1, None));
    }

    pub fn allow_any_host(&mut self) {
        self.any_host = true;
    }

    pub fn allow_origin(&mut self, origin: &str) {
        let (scheme, authority) = split_url(origin);
        self.origins.push((scheme.into(), Pattern::new(authority, default_port(scheme))));
    }

    /// Checks `Host` and `Origin`, and returns the CORS rules if the origin is one that `allow_origin` has named. Any
    /// other origin on loopback is let through without CORS headers, or every local page could call a developer's
    /// tools.
    pub fn check<B>(&self, request: &Request<B>) -> Result<Option<CorsLayer>, Refusal> {
        if !self.any_host {
            self.check_host(request)?;
        }
        let Some(value) = single(request.headers(), &ORIGIN)? else { return Ok(None) };
        let text = String::from_utf8_lossy(value.as_bytes());
        let refusal = || forbidden("Origin", &text, "allow_origin");
        let (scheme, authority) = text.split_once("://").ok_or_else(refusal)?;
        let (host, port) = place(authority).ok_or_else(refusal)?;
        let origin = (host, port.or(default_port(scheme)));
        if self.origins.iter().any(|(named, pattern)| named.eq_ignore_ascii_case(scheme) && pattern.matches(origin)) {
            return Ok(Some(cors(value.clone())));
        }
        if default_port(scheme).is_some() && is_loopback(origin) { Ok(None) } else { Err(refusal()) }
    }

    fn check_host<B>(&self, request: &Request<B>) -> Result<(), Refusal> {
        // HTTP/2 has the host in the URI.
        let header = single(request.headers(), &HOST)?.map(|host| host.to_str().unwrap_or_default());
        let Some(text) = header.or(request.uri().authority().map(|authority| authority.as_str())) else {
            return Err(Refusal::new(StatusCode::BAD_REQUEST, "The request has no Host header."));
        };
        match place(text) {
            Some(host) if is_loopback(host) || self.hosts.iter().any(|pattern| pattern.matches(host)) => Ok(()),
            _ => Err(forbidden("Host", text, "allow_host")),
        }
    }
}

/// Any header may be sent, since each tool can have `Mcp-Param-*` headers of its own.
fn cors(origin: HeaderValue) -> CorsLayer {
    CorsLayer::new()
        .allow_origin(AllowOrigin::exact(origin))
        .allow_methods([Method::POST, Method::GET, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([SESSION_HEADER, VERSION_HEADER, WWW_AUTHENTICATE])
        .vary(tower_http::cors::preflight_request_headers().collect::<Vec<_>>())
        .max_age(Duration::from_secs(600))
}
