//! Whether a signed token is for this server, and in date.
//!
//! jsonwebtoken's own checks are not used. They pass a token that lacks `iss` or `aud` unless told otherwise, take a
//! list for `iss`, and cannot compare audiences as URLs.

use std::time::{SystemTime, UNIX_EPOCH};

use mrtr_engine::__private::quote_briefly;
use serde_json::Value;

use crate::auth::url::Identifier;

/// How many seconds the issuer's clock may differ from ours.
const LEEWAY: f64 = 30.0;

pub(super) const EXPIRED: &str = "The token has expired";

#[derive(Clone)]
pub(super) struct Expected {
    pub issuer: String,
    pub audience: String,
    /// The audience, if it is a URL, and any that count as it.
    pub urls: Vec<Identifier>,
}

impl Expected {
    pub fn new(issuer: String, audience: String) -> Self {
        Self { urls: Vec::from_iter(Identifier::parse(&audience).ok()), issuer, audience }
    }

    /// Whether the token is this issuer's, and for this audience.
    pub fn is_named_in(&self, claims: &Value) -> bool {
        self.is_issuer(&claims["iss"]) && texts(audiences(claims)).any(|named| self.is_audience(named))
    }

    pub fn check(&self, claims: &Value) -> Result<(), String> {
        let unlike = |found: &Value, own: &str| format!("it has {}, not {}", listed(texts(found)), quote_briefly(own));
        if !self.is_issuer(&claims["iss"]) {
            return Err(format!(
                "The token's iss is not this server's issuer: {}",
                unlike(&claims["iss"], &self.issuer)
            ));
        } else if !self.is_named_in(claims) {
            return Err(format!("The token's aud is not this server: {}", unlike(audiences(claims), &self.audience)));
        }
        let require = |holds: bool, otherwise: &str| if holds { Ok(()) } else { Err(otherwise.to_owned()) };
        // A clock that is before 1970 finds every token expired.
        let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(f64::INFINITY, |now| now.as_secs_f64());
        require(now < claims["exp"].as_f64().ok_or("The token has no valid exp")? + LEEWAY, EXPIRED)?;
        let has_begun = |start: &Value| start.as_f64().is_some_and(|start| start <= now + LEEWAY);
        require(claims.get("nbf").is_none_or(has_begun), "The token is not valid yet")
    }

    /// Google writes its own name with the scheme, or without.
    fn is_issuer(&self, named: &Value) -> bool {
        *named == self.issuer || (self.issuer == "https://accounts.google.com" && named == "accounts.google.com")
    }

    /// An issuer copies the audience from the client, which may have added a slash to a bare host, or used capitals.
    fn is_audience(&self, named: &str) -> bool {
        named == self.audience || self.urls.iter().any(|own| Identifier::parse(named).as_ref() == Ok(own))
    }
}

/// Cognito's access tokens have no `aud` unless the client named a resource. Their `client_id` stands for it.
fn audiences(claims: &Value) -> &Value {
    if claims["aud"].is_null() && claims["token_use"] == "access" { &claims["client_id"] } else { &claims["aud"] }
}

/// A claim that is either one value or a list.
pub(super) fn items(claim: &Value) -> &[Value] {
    claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice)
}

pub(super) fn texts(claim: &Value) -> impl Iterator<Item = &str> {
    items(claim).iter().filter_map(Value::as_str)
}

/// The first few of these, quoted, for a message.
pub(super) fn listed<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    const MOST: usize = 20;
    let mut texts = texts.into_iter();
    let shown: Vec<_> = texts.by_ref().take(MOST).map(quote_briefly).collect();
    match (shown.is_empty(), texts.count()) {
        (true, _) => "none".into(),
        (false, 0) => shown.join(", "),
        (false, more) => format!("{} and {more} more", shown.join(", ")),
    }
}
