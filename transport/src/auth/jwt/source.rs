//! Finds and fetches an issuer's keys.

use std::time::Duration;

use mrtr_web::{is_local, shown};
use reqwest::{Client, Url, header::ACCEPT};
use serde::{Deserialize, de::DeserializeOwned};

use super::keys::KeySet;
use crate::{
    auth::{SetupError, url::Identifier},
    outbound::{self, describe, destination},
};

/// The time that a whole fetch may take, including the discovery of the keys' URL.
const TIMEOUT: Duration = Duration::from_secs(5);
const LARGEST_DOCUMENT: usize = 1 << 20;

pub(super) struct KeySource {
    client: Client,
    location: Location,
}

enum Location {
    Given(Url),
    /// The metadata is read at every fetch, so that the issuer can move its keys.
    Discovered {
        issuer: String,
        metadata_urls: Vec<Url>,
    },
}

/// What is needed of an authorisation server's metadata (RFC 8414, section 2).
#[derive(Deserialize)]
struct Metadata {
    issuer: String,
    jwks_uri: String,
}

impl KeySource {
    pub fn at(jwks_url: &str) -> Result<Self, SetupError> {
        let url = destination(jwks_url).map_err(|fault| SetupError(format!("the JWKS URL {fault}")))?;
        Ok(Self { client: client_for(&url)?, location: Location::Given(url) })
    }

    pub fn discovered(issuer: &str) -> Result<Self, SetupError> {
        let metadata_urls = metadata_urls(issuer).map_err(|fault| SetupError(format!("the issuer's URL {fault}")))?;
        let client = client_for(&metadata_urls[0])?;
        Ok(Self { client, location: Location::Discovered { issuer: issuer.to_owned(), metadata_urls } })
    }

    pub async fn fetch(&self) -> Result<KeySet, String> {
        let fetching = async {
            let (client, url) = match &self.location {
                Location::Given(url) => (self.client.clone(), url.clone()),
                Location::Discovered { issuer, metadata_urls } => {
                    let url = self.discover(issuer, metadata_urls).await?;
                    (outbound::client_for(&url)?, url)
                }
            };
            let published = Self::get(&client, &url).await.map_err(|fault| format!("{}: {fault}", shown(&url)))?;
            Ok(KeySet::new(&published))
        };
        tokio::time::timeout(TIMEOUT, fetching).await.map_err(|_| format!("there was no answer in {TIMEOUT:?}"))?
    }

    async fn discover(&self, issuer: &str, metadata_urls: &[Url]) -> Result<Url, String> {
        let mut faults = Vec::new();
        for url in metadata_urls {
            match Self::get(&self.client, url).await.and_then(|metadata: Metadata| metadata.jwks_url(issuer, url)) {
                Ok(found) => return Ok(found),
                Err(fault) => faults.push(format!("{url}: {fault}")),
            }
        }
        Err(faults.join("; "))
    }

    async fn get<T: DeserializeOwned>(client: &Client, url: &Url) -> Result<T, String> {
        let request = client.get(url.clone()).header(ACCEPT, "application/json, application/jwk-set+json");
        let mut response = request.send().await.map_err(describe)?;
        if !response.status().is_success() {
            return Err(format!("the answer was {}", response.status()));
        }
        let mut document = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(describe)? {
            if document.len() + chunk.len() > LARGEST_DOCUMENT {
                return Err(format!("the document is over {LARGEST_DOCUMENT} bytes"));
            }
            document.extend_from_slice(&chunk);
        }
        serde_json::from_slice(&document).map_err(|error| format!("the document cannot be read: {error}"))
    }
}

impl Metadata {
    fn jwks_url(&self, issuer: &str, read_from: &Url) -> Result<Url, String> {
        // RFC 8414, section 3.3, requires the two issuers to be identical, down to a trailing slash.
        if self.issuer != issuer {
            return Err(format!("the metadata's issuer is {:?}, not {issuer:?}", self.issuer));
        }
        let url = destination(&self.jwks_uri).map_err(|fault| format!("jwks_uri {fault}"))?;
        if is_local(&url) && !is_local(read_from) {
            return Err("jwks_uri is on loopback, and the issuer is not".into());
        }
        Ok(url)
    }
}

/// Where an issuer's metadata can be, in the order that MCP gives for clients.
fn metadata_urls(issuer: &str) -> Result<Vec<Url>, &'static str> {
    let issuer = Identifier::parse(issuer)?;
    let (origin, path) = (issuer.origin(), issuer.path().trim_end_matches('/'));
    let mut urls = vec![
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
        format!("{origin}/.well-known/openid-configuration{path}"),
        format!("{origin}{path}/.well-known/openid-configuration"),
    ];
    urls.dedup();
    urls.iter().map(|url| destination(url)).collect()
}

fn client_for(url: &Url) -> Result<Client, SetupError> {
    outbound::client_for(url).map_err(|fault| SetupError(format!("keys cannot be fetched: {fault}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metadata_cannot_name_keys_that_are_unencrypted_or_on_loopback() {
        let issuer = "https://login.example.com";
        let follow = |jwks_uri: &str| {
            Metadata { issuer: issuer.into(), jwks_uri: jwks_uri.into() }.jwks_url(issuer, &issuer.parse().unwrap())
        };
        assert_eq!(follow("https://keys.example.com/?p=1").unwrap().as_str(), "https://keys.example.com/?p=1");
        assert!(follow("http://keys.example.com").unwrap_err().contains(outbound::HTTPS_ONLY));
        assert!(follow("http://localhost/keys").unwrap_err().contains("the issuer is not"));
    }
}
