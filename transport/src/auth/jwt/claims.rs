//! What a signed token's claims must say, and the principal that they name.
//!
//! jsonwebtoken's own checks are not used. They pass a token that lacks `iss` or `aud` unless told otherwise, take a
//! list for `iss`, and cannot compare audiences as URLs.

use std::time::{SystemTime, UNIX_EPOCH};

use mrtr_engine::Principal;
use serde_json::Value;

use crate::auth::{TokenError, url::Identifier};

/// How many seconds the issuer's clock may differ from ours.
const LEEWAY: f64 = 30.0;

#[derive(Clone)]
pub(super) struct Expected {
    pub issuer: String,
    pub audience: String,
    audience_as_url: Option<Identifier>,
}

impl Expected {
    pub fn new(issuer: String, audience: String) -> Self {
        Self { audience_as_url: Identifier::parse(&audience).ok(), issuer, audience }
    }

    pub fn check(&self, claims: &Value) -> Result<(), TokenError> {
        let require = |holds: bool, otherwise: &str| if holds { Ok(()) } else { Err(TokenError::invalid(otherwise)) };
        require(claims["iss"] == self.issuer, "The token's iss is not this server's issuer")?;
        require(texts(&claims["aud"]).any(|named| self.is_audience(named)), "The token's aud is not this server")?;

        let now = SystemTime::now().duration_since(UNIX_EPOCH).map_err(TokenError::unavailable)?.as_secs_f64();
        let expiry = claims["exp"].as_f64().ok_or_else(|| TokenError::invalid("The token has no valid exp"))?;
        require(now < expiry + LEEWAY, "The token has expired")?;
        let has_begun = |start: &Value| start.as_f64().is_some_and(|start| start <= now + LEEWAY);
        require(claims.get("nbf").is_none_or(has_begun), "The token is not valid yet")
    }

    /// An issuer copies the audience from the client, which may have added a slash to a bare host, or used capitals.
    fn is_audience(&self, named: &str) -> bool {
        named == self.audience
            || self.audience_as_url.as_ref().is_some_and(|own| Identifier::parse(named).as_ref() == Ok(own))
    }
}

pub(super) fn principal(claims: &Value) -> Result<Principal, TokenError> {
    let text = |name: &str| claims[name].as_str().filter(|text| !text.is_empty());
    let user = text("sub").ok_or_else(|| TokenError::invalid("The token has no valid sub"))?;
    let scopes = if claims["scope"].is_null() { &claims["scp"] } else { &claims["scope"] };
    let principal = Principal::new(user)
        .with_scopes(texts(scopes).flat_map(str::split_ascii_whitespace))
        .with_groups(texts(&claims["groups"]));
    Ok(match text("client_id").or_else(|| text("azp")) {
        Some(client) => principal.with_client(client),
        None => principal,
    })
}

/// The strings in a claim that is either one string or a list.
fn texts(claim: &Value) -> impl Iterator<Item = &str> {
    claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice).iter().filter_map(Value::as_str)
}
