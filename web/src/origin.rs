//! Origins, and whether a request comes from a site's own pages.

use http::{
    HeaderValue,
    header::{HOST, ORIGIN},
    request::Parts,
};
use url::Host;

use crate::{host_and_port, is_loopback};

/// A page's origin. Unlike the `url` crate's, it can have any scheme, as the pages of extensions and desktop
/// applications do.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    /// In lower case.
    pub scheme: String,
    /// In its canonical form.
    pub host: Host,
    /// As written, or else the scheme's default if it has one.
    pub port: Option<u16>,
}

fn default_port(scheme: &str) -> Option<u16> {
    match scheme {
        "http" => Some(80),
        "https" => Some(443),
        _ => None,
    }
}

impl Origin {
    /// Reads `scheme://host[:port]`. It gives nothing for `null`, which is the origin of a sandboxed frame on any site.
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, authority) = text.split_once("://")?;
        Self::new(scheme, authority)
    }

    /// The origin with this scheme, and this `host` or `host:port`.
    pub fn new(scheme: &str, authority: &str) -> Option<Self> {
        let (scheme, (host, port)) = (scheme.to_ascii_lowercase(), host_and_port(authority)?);
        Some(Self { port: port.or(default_port(&scheme)), scheme, host })
    }

    /// Whether it is that of a web page on loopback.
    pub fn is_local(&self) -> bool {
        self.is_web() && is_loopback(&self.host)
    }

    fn is_web(&self) -> bool {
        default_port(&self.scheme).is_some()
    }

    fn has_authority_of(&self, other: &Self) -> bool {
        let written_port = |origin: &Self| origin.port.filter(|port| Some(*port) != default_port(&origin.scheme));
        self.host == other.host && written_port(self) == written_port(other)
    }
}

/// Whether a request comes from a page at its own `Host` or at the `public` origin, or from no page at all.
///
/// Browsers send `Sec-Fetch-Site` or `Origin` with every POST, and a page can neither set nor remove them. So a request
/// with neither is from a program, which has no browser's cookies.
pub fn is_from_own_page(head: &Parts, public: Option<&Origin>) -> bool {
    // `same-site` is not enough: it includes other ports and other subdomains. `none` is the user's own doing.
    let is_own_site = |site: &HeaderValue| site == "same-origin" || site == "none";
    let host = match head.uri.authority() {
        Some(authority) => Some(authority.as_str()),
        None => head.headers.get(HOST).and_then(|host| host.to_str().ok()),
    };
    let is_own = |origin: Origin| match public {
        // `Host` has no scheme, so only a public origin can tell its own pages from those on plain HTTP.
        Some(public) if public.has_authority_of(&origin) => *public == origin,
        _ => origin.is_web() && host.and_then(|host| Origin::new(&origin.scheme, host)) == Some(origin),
    };
    head.headers.get_all("sec-fetch-site").iter().all(is_own_site)
        && head
            .headers
            .get_all(ORIGIN)
            .iter()
            .all(|text| text.to_str().ok().and_then(Origin::parse).is_some_and(is_own))
}
