//! The rule for every request that mrtr sends.

use reqwest::{Client, ClientBuilder, redirect, retry};
use url::{Host, Url};

/// Starts a client for requests to this URL's origin, and to no other. It follows no redirect and sends nothing twice.
///
/// It uses the web proxy that the environment names, unless the URL leads to this machine: the proxy would then read
/// the request's token, and take the request to its own loopback.
pub fn client_for(url: &Url) -> ClientBuilder {
    let builder = Client::builder()
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .user_agent(concat!("mrtr/", env!("CARGO_PKG_VERSION")));
    if may_lead_here(url) { builder.no_proxy() } else { builder }
}

/// Beside loopback, these are the names that RFC 6761 keeps for it, and the wildcard address, which servers print as
/// their own. Neither is trusted as loopback is, and neither means anything to a proxy.
fn may_lead_here(url: &Url) -> bool {
    crate::is_local(url)
        || match url.host() {
            Some(Host::Domain(name)) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
            Some(Host::Ipv4(address)) => address.is_unspecified(),
            Some(Host::Ipv6(address)) => address.is_unspecified(),
            None => false,
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_may_lead_to_this_machine_goes_around_a_web_proxy() {
        let is_direct = |host: &str| may_lead_here(&crate::parse(&format!("http://{host}:8000/mcp")).unwrap());
        for host in ["LOCALHOST", "localhost.", "shop.localhost", "127.0.0.2", "[::1]", "0.0.0.0", "[::]"] {
            assert!(is_direct(host), "{host}");
        }
        for host in ["example.com", "localhost.example", "notlocalhost", "localhost@example.com"] {
            assert!(!is_direct(host), "{host}");
        }
    }
}
