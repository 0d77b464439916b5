//! A verifier of access tokens that are signed JWTs (RFC 9068).

mod cache;
mod claims;
mod keys;
mod source;

use std::{fmt, sync::Arc};

use mrtr_engine::Principal;
use serde_json::Value;

use self::{cache::KeyCache, claims::Expected, source::KeySource};
use super::{SetupError, TokenError, Verifier};

type Adapt = dyn Fn(Principal, &Value) -> Result<Principal, TokenError> + Send + Sync;

/// Accepts the JWTs that one issuer has signed for this server, and that are in date.
///
/// A token needs `iss`, `aud`, `exp` and `sub`, and an RSA, ECDSA or Ed25519 signature by a key that the issuer
/// publishes. The keys are fetched when the first token comes, and are kept fresh. Clones share them.
///
/// The principal's user is `sub`, its client is `client_id` or `azp`, its scopes are `scope` or `scp`, and its
/// groups are `groups`. The client is part of its identity, so a call that waits for a user in one application
/// cannot be answered from another.
///
/// ```
/// use mrtr::auth::{Authorization, Jwt};
///
/// let resource = "https://mcp.example.com/mcp";
/// let authorization = Authorization::new(resource, Jwt::new("https://login.example.com", resource)?)?;
/// # Ok::<(), mrtr::auth::SetupError>(())
/// ```
#[derive(Clone)]
pub struct Jwt {
    expected: Expected,
    keys: Arc<KeyCache>,
    requires_at_jwt: bool,
    adapt: Option<Arc<Adapt>>,
}

impl Jwt {
    /// Accepts tokens whose `iss` is exactly `issuer`, and whose `aud` has `audience`. That is the MCP endpoint's
    /// URL, unless the issuer has a name of its own for this server. The issuer's metadata says where its keys are.
    ///
    /// # Errors
    ///
    /// If the issuer is not an `https` URL, or an `http` one on loopback; if the audience is empty; or if the
    /// system's root certificates cannot be loaded.
    pub fn new(issuer: impl Into<String>, audience: impl Into<String>) -> Result<Self, SetupError> {
        let (issuer, audience) = (issuer.into(), audience.into());
        if audience.is_empty() {
            return Err(SetupError("the audience is empty; give the MCP endpoint's URL".into()));
        }
        let keys = KeyCache::new(KeySource::discovered(&issuer)?);
        Ok(Self { expected: Expected::new(issuer, audience), keys, requires_at_jwt: false, adapt: None })
    }

    /// Takes the keys from this URL, and does not read the issuer's metadata.
    ///
    /// ```
    /// let jwt = mrtr::auth::Jwt::new("https://login.example.com", "api://orders")?
    ///     .jwks_url("https://keys.example.com/jwks.json")?;
    /// # Ok::<(), mrtr::auth::SetupError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If it is not an `https` URL, or an `http` one on loopback.
    pub fn jwks_url(self, url: impl AsRef<str>) -> Result<Self, SetupError> {
        Ok(Self { keys: KeyCache::new(KeySource::at(url.as_ref())?), ..self })
    }

    /// Accepts only tokens whose `typ` is `at+jwt`, as RFC 9068 has it. Set this if your issuer writes that type,
    /// so that no ID token can pass for an access token. Many issuers do not, so by default a token can also have
    /// the type `JWT`, or none.
    ///
    /// ```
    /// let jwt = mrtr::auth::Jwt::new("https://login.example.com", "api://orders")?.require_at_jwt();
    /// # Ok::<(), mrtr::auth::SetupError>(())
    /// ```
    #[must_use]
    pub fn require_at_jwt(self) -> Self {
        Self { requires_at_jwt: true, ..self }
    }

    /// Sets a function that changes or refuses the principal of each token that has passed every other check.
    /// It also gets the token's claims, as a JSON object.
    ///
    /// ```
    /// # use mrtr::auth::{Jwt, TokenError};
    /// let jwt = Jwt::new("https://login.example.com", "api://orders")?.map_principal(|principal, claims| {
    ///     let tenant = claims["org_id"].as_str().ok_or_else(|| TokenError::invalid("The token has no org_id"))?;
    ///     Ok(principal.with_tenant(tenant))
    /// });
    /// # Ok::<(), mrtr::auth::SetupError>(())
    /// ```
    #[must_use]
    pub fn map_principal(
        self,
        adapt: impl Fn(Principal, &Value) -> Result<Principal, TokenError> + Send + Sync + 'static,
    ) -> Self {
        Self { adapt: Some(Arc::new(adapt)), ..self }
    }

    fn accepts_type(&self, declared: Option<&str>) -> bool {
        // A type is a media type, in any case, which may leave out `application/` (RFC 7515, section 4.1.9).
        let declared = declared.unwrap_or("jwt").to_ascii_lowercase();
        match declared.strip_prefix("application/").unwrap_or(&declared) {
            "at+jwt" => true,
            "jwt" => !self.requires_at_jwt,
            _ => false,
        }
    }
}

impl Verifier for Jwt {
    async fn verify(&self, token: &str) -> Result<Principal, TokenError> {
        // The header only chooses among the issuer's keys. A key that it carries or points to is never used.
        let header = jsonwebtoken::decode_header(token)
            .ok()
            .filter(|header| keys::is_asymmetric(header.alg))
            .ok_or_else(|| TokenError::invalid("The token is not a JWT with an RSA, ECDSA or Ed25519 signature"))?;
        if !self.accepts_type(header.typ.as_deref()) {
            return Err(TokenError::invalid("The token's typ is not that of an access token"));
        }
        let keys = self.keys.having(header.kid.as_deref()).await?;
        let claims = keys.signed_claims(token, &header)?;
        self.expected.check(&claims)?;
        let principal = claims::principal(&claims)?;
        match &self.adapt {
            Some(adapt) => adapt(principal, &claims),
            None => Ok(principal),
        }
    }

    fn issuers(&self) -> Vec<String> {
        vec![self.expected.issuer.clone()]
    }
}

impl fmt::Debug for Jwt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Expected { issuer, audience, .. } = &self.expected;
        f.debug_struct("Jwt").field("issuer", issuer).field("audience", audience).finish_non_exhaustive()
    }
}
