//! The rules for the requests that mrtr itself sends: where they may go, and with what client.

use reqwest::{Client, Url, redirect::Policy};

use crate::{causes::with_sources, loopback::is_loopback};

pub const HTTPS_ONLY: &str = "must use https, unless it is on loopback";

/// The error completes a sentence whose subject is the URL, and never quotes it.
pub fn destination(url: &str) -> Result<Url, &'static str> {
    let url = Url::parse(url).map_err(|_| "must be a valid URL that starts with https://")?;
    if url.scheme() == "https" || (url.scheme() == "http" && is_local(&url)) { Ok(url) } else { Err(HTTPS_ONLY) }
}

pub fn is_local(url: &Url) -> bool {
    url.host_str().is_some_and(is_loopback)
}

pub fn client_for(url: &Url) -> Result<Client, String> {
    // A redirect could lead away from https. Requests are minutes apart, so no connection is worth keeping.
    let builder = Client::builder()
        .redirect(Policy::none())
        .pool_max_idle_per_host(0)
        .user_agent(concat!("mrtr/", env!("CARGO_PKG_VERSION")));
    // Plain HTTP is safe only while it stays on this machine, which it would not through a proxy.
    let builder = if is_local(url) { builder.no_proxy() } else { builder };
    builder.build().map_err(describe)
}

/// An error's text without its URL, which can hold a secret.
pub fn describe(error: reqwest::Error) -> String {
    with_sources(&error.without_url())
}
