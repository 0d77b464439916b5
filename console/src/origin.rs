//! Whether a request comes from the console's own pages, or from no page at all.

use http::{
    HeaderValue,
    header::{HOST, ORIGIN},
    request::Parts,
};

/// Browsers send `Sec-Fetch-Site` or `Origin` with every POST, and a page can neither set nor remove them. So a request
/// with neither is from a program, which has no browser's cookies, and is let through.
pub fn is_own(head: &Parts, configured: Option<&str>) -> bool {
    // `same-site` is not enough: it includes other ports and other subdomains. `none` is the user's own doing.
    let is_own_site = |site: &HeaderValue| site == "same-origin" || site == "none";
    let host = match head.uri.authority() {
        Some(authority) => Some(authority.as_str()),
        None => head.headers.get(HOST).and_then(|host| host.to_str().ok()),
    };
    let is_own_origin =
        |origin: &HeaderValue| origin.to_str().is_ok_and(|origin| is_own_origin(origin, host, configured));
    head.headers.get_all("sec-fetch-site").iter().all(is_own_site)
        && head.headers.get_all(ORIGIN).iter().all(is_own_origin)
}

fn is_own_origin(origin: &str, host: Option<&str>, configured: Option<&str>) -> bool {
    let Some(origin) = Origin::parse(origin) else { return false };
    match configured.and_then(Origin::parse) {
        // `Host` has no scheme, so only a configured origin can tell its own pages from those on plain HTTP.
        Some(configured) if configured.authority == origin.authority => configured == origin,
        _ => host.is_some_and(|host| Origin::new(origin.is_https, host) == origin),
    }
}

#[derive(PartialEq)]
struct Origin {
    is_https: bool,
    /// In lower case, and without the scheme's default port.
    authority: String,
}

impl Origin {
    fn new(is_https: bool, authority: &str) -> Self {
        let default_port = if is_https { ":443" } else { ":80" };
        Self { is_https, authority: authority.strip_suffix(default_port).unwrap_or(authority).to_ascii_lowercase() }
    }

    /// Gives nothing for `null`, which is the origin of a sandboxed frame on any site.
    fn parse(text: &str) -> Option<Self> {
        let (scheme, authority) = text.split_once("://")?;
        let is_https = scheme.eq_ignore_ascii_case("https");
        (is_https || scheme.eq_ignore_ascii_case("http")).then(|| Self::new(is_https, authority))
    }
}
