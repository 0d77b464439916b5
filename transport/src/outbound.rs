//! Requests for an issuer's keys and to a webhook: where they may go, and with what client.

use reqwest::{Client, Url};

use crate::causes::with_sources;

pub const HTTPS_ONLY: &str = "must use https, unless it is on loopback";

/// The error completes a sentence whose subject is the URL, and never quotes it.
pub fn destination(url: &str) -> Result<Url, &'static str> {
    Some(mrtr_web::parse(url)?).filter(mrtr_web::is_private).ok_or(HTTPS_ONLY)
}

/// Requests are minutes apart, so no connection is worth keeping.
pub fn client_for(url: &Url) -> Result<Client, String> {
    mrtr_web::client_for(url).pool_max_idle_per_host(0).build().map_err(describe)
}

/// An error's text without its URL, which can hold a secret.
pub fn describe(error: reqwest::Error) -> String {
    with_sources(&error.without_url())
}
