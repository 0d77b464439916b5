//! Which `Host` and `Origin` a request may have, against DNS rebinding, and which pages may read its response.

use std::{net::Ipv6Addr, sync::OnceLock, time::Duration};

use http::{
    HeaderValue, Method, Request, StatusCode,
    header::{HOST, ORIGIN, WWW_AUTHENTICATE},
};
use mrtr_web::{Host, Origin, host_and_port, is_loopback};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use super::{SESSION_HEADER, VERSION_HEADER, mirrors::single, response::Refusal};
use crate::rejection::excerpt;

#[derive(Clone, Default)]
pub struct Access {
    any_host: bool,
    /// Each with its port, or with none to allow any.
    hosts: Vec<(Host, Option<u16>)>,
    /// One with no port allows any.
    origins: Vec<Origin>,
    /// The first `Host` that was allowed. Nearly all others are the same, and need not be parsed.
    usual_host: OnceLock<String>,
}

/// Reads a setting, which may be a whole URL, a host alone, or an IPv6 address without its brackets. It gives the
/// scheme, which is `https` if none is written, the host with its port, and whether that port was `*`.
fn split_setting(text: &str) -> (&str, String, bool) {
    let (scheme, rest) = text.trim().split_once("://").unwrap_or(("https", text.trim()));
    let written = rest.split('/').next().unwrap_or(rest);
    let authority = written.strip_suffix(":*").unwrap_or(written);
    let bracketed = authority.parse::<Ipv6Addr>().map_or_else(|_| authority.into(), |address| format!("[{address}]"));
    (scheme, bracketed, authority != written)
}

fn allows(allowed: (&Host, Option<u16>), (host, port): (&Host, Option<u16>)) -> bool {
    allowed.0 == host && (allowed.1.is_none() || allowed.1 == port)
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
        match host_and_port(&split_setting(host).1) {
            Some(host) => self.hosts.push(host),
            None => tracing::warn!(host, "this is no host, so it allows nothing"),
        }
    }

    pub fn allow_any_host(&mut self) {
        self.any_host = true;
    }

    pub fn allow_origin(&mut self, origin: &str) {
        let (scheme, authority, has_any_port) = split_setting(origin);
        match Origin::new(scheme, &authority) {
            Some(origin) => self.origins.push(Origin { port: origin.port.filter(|_| !has_any_port), ..origin }),
            None => tracing::warn!(origin, "this is no origin, so it allows nothing"),
        }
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
        let origin = Origin::parse(&text).ok_or_else(refusal)?;
        let is_it = |named: &Origin| {
            named.scheme == origin.scheme && allows((&named.host, named.port), (&origin.host, origin.port))
        };
        if self.origins.iter().any(is_it) {
            return Ok(Some(cors(value.clone())));
        }
        if origin.is_local() { Ok(None) } else { Err(refusal()) }
    }

    fn check_host<B>(&self, request: &Request<B>) -> Result<(), Refusal> {
        // HTTP/2 has the host in the URI.
        let header = single(request.headers(), &HOST)?.map(|host| host.to_str().unwrap_or_default());
        let Some(text) = header.or(request.uri().authority().map(|authority| authority.as_str())) else {
            return Err(Refusal::new(StatusCode::BAD_REQUEST, "The request has no Host header."));
        };
        if self.usual_host.get().is_some_and(|usual| usual == text) {
            return Ok(());
        }
        let is_named = |found| self.hosts.iter().any(|(host, port)| allows((host, *port), found));
        match &host_and_port(text) {
            Some((host, port)) if is_loopback(host) || is_named((host, *port)) => {
                self.usual_host.get_or_init(|| text.into());
                Ok(())
            }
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
