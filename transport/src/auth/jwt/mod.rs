//! A verifier of access tokens that are signed JWTs (RFC 9068).

mod cache;
mod claims;
mod keys;
mod principal;
mod source;

use std::{fmt, sync::Arc, time::Duration};

use mrtr_engine::{__private::quote_briefly, Principal};
use quick_cache::sync::Cache;
use serde_json::Value;
use tokio::time::Instant;

use self::{
    cache::KeyCache,
    claims::{EXPIRED, Expected, listed},
    principal::ClaimNames,
    source::KeySource,
};
use super::{SetupError, TokenError, Verifier, url::Identifier};

/// Anyone can send tokens, so each warning is given once in this time.
const BETWEEN_WARNINGS: Duration = Duration::from_secs(60);

type Adapt = dyn Fn(Principal, &Value) -> Result<Principal, TokenError> + Send + Sync;

/// Accepts the JWTs that one issuer has signed for this server, and that are in date.
///
/// A token needs `iss`, `aud`, `exp` and `sub`, and an RSA, ECDSA or Ed25519 signature by a key that the issuer
/// publishes. The keys are fetched when the first token comes, and are kept fresh. Clones share them.
///
/// By default the principal's user is `sub`, its client is `client_id`, `azp`, `appid` or `cid`, its scopes are `scope`
/// or `scp`, and its groups are `groups` or `cognito:groups`. The client is part of its identity, so a call that waits
/// for a user in one application cannot be answered from another.
///
/// A refusal for any cause but expiry is traced as a warning, once a minute for each cause.
///
/// ```
/// use mrtr::auth::{Authorization, Jwt};
///
/// let resource = "https://mcp.example.com/mcp";
/// let authorization = Authorization::new(resource, Jwt::new("https://login.example.com", resource)?)?;
/// # Ok::<(), mrtr::auth::SetupError>(())
/// ```
///
/// # What is checked
///
/// | Checked | Must be |
/// |---|---|
/// | `iss` | The issuer exactly, down to a trailing slash. Google's may lack its scheme |
/// | `aud` | The audience, or a list that has it. A URL's scheme and host can be in any case. In a Cognito access token with no `aud`, `client_id` stands for it |
/// | `exp`, and `nbf` if present | In date, give or take 30 seconds |
/// | `sub`, or the claim that `user_claim` names | Present, and not empty. With `email`, `email_verified` must not be false |
/// | `alg` | RS256 to RS512, PS256 to PS512, ES256, ES384 or EdDSA, and one that the issuer's key allows |
/// | `typ` | `at+jwt`, `JWT` or absent. `require_at_jwt()` takes only the first, as RFC 9068 does; use it if your issuer writes that |
///
/// Keycloak's group `/dba` is also `dba`, and its `/eng/dba` is not.
///
/// # Keys
///
/// The issuer's metadata (RFC 8414 or OpenID Connect) says where its keys are, unless you set `jwks_url` or use
/// `Jwt::with_keys_at`, whose issuer need not be a URL. URLs must be `https`, except on loopback. A fetch has 5
/// seconds, takes documents of up to 1 MiB, and follows no redirect. Only one fetch runs at a time, at least 5 seconds
/// after the last.
///
/// | When a token comes and | It is checked |
/// |---|---|
/// | There are no keys yet, or its `kid` is unknown | After a fetch, unless one has just ended |
/// | The keys are 5 minutes old | At once, while they are fetched again |
/// | The keys are 10 minutes old | After a fetch, so a withdrawn key works no longer than that |
/// | The issuer is down | Against keys up to an hour old. If its key is not among them, it gets 503 |
///
/// A token that the issuer has revoked is accepted until it expires.
#[derive(Clone)]
pub struct Jwt {
    expected: Expected,
    keys: Arc<KeyCache>,
    requires_at_jwt: bool,
    names: ClaimNames,
    /// Those of the verifiers whose tokens this one must not take.
    excluded: Vec<Expected>,
    useful_groups: Vec<String>,
    adapt: Option<Arc<Adapt>>,
    /// When each subject was last warned of.
    warned: Arc<Cache<String, Instant>>,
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
        let issuer = issuer.into();
        Self::of(KeySource::discovered(&issuer)?, issuer, audience.into())
    }

    /// As [`new`](Self::new) with a [`jwks_url`](Self::jwks_url), but the issuer need not be a URL. Sign-in proxies
    /// such as Pomerium and Teleport call themselves by a bare name.
    ///
    /// # Errors
    ///
    /// If the audience is empty, or `jwks_url` is neither an `https` URL nor an `http` one on loopback.
    pub fn with_keys_at(
        issuer: impl Into<String>,
        audience: impl Into<String>,
        jwks_url: impl AsRef<str>,
    ) -> Result<Self, SetupError> {
        Self::of(KeySource::at(jwks_url.as_ref())?, issuer.into(), audience.into())
    }

    fn of(keys: KeySource, issuer: String, audience: String) -> Result<Self, SetupError> {
        if audience.is_empty() {
            return Err(SetupError("the audience is empty; give the MCP endpoint's URL".into()));
        }
        Ok(Self {
            expected: Expected::new(issuer, audience),
            keys: KeyCache::new(keys),
            requires_at_jwt: false,
            names: ClaimNames::default(),
            excluded: Vec::new(),
            useful_groups: Vec::new(),
            adapt: None,
            warned: Cache::new(1024).into(),
        })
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

    /// Takes the user from this claim, so that a token needs no `sub`. Like the two below, it is a claim's name, or a
    /// path such as `realm_access.roles`. With `email`, a token whose `email_verified` is false is refused.
    ///
    /// ```
    /// let jwt = mrtr::auth::Jwt::new("https://login.example.com", "api://orders")?
    ///     .user_claim("oid")
    ///     .groups_claim("roles")
    ///     .tenant_claim("tid");
    /// # Ok::<(), mrtr::auth::SetupError>(())
    /// ```
    #[must_use]
    pub fn user_claim(mut self, name: impl Into<String>) -> Self {
        self.names.user = Some(name.into());
        self
    }

    /// Takes the groups from this claim, which is a name, a list of names, or an object of roles as Zitadel writes it.
    #[must_use]
    pub fn groups_claim(mut self, name: impl Into<String>) -> Self {
        self.names.groups = Some(name.into());
        self
    }

    /// Takes the tenant from this claim, and refuses a token that lacks it.
    #[must_use]
    pub fn tenant_claim(mut self, name: impl Into<String>) -> Self {
        self.names.tenant = Some(name.into());
        self
    }

    /// Refuses any token that has the issuer and the audience of `other`, even among several audiences. Give it to a
    /// console's verifier, so that no agent can vote with the token that it calls with.
    ///
    /// ```
    /// # use mrtr::auth::Jwt;
    /// let for_mcp = Jwt::new("https://login.example.com", "api://orders")?.user_claim("oid");
    /// let for_console = Jwt::new("https://login.example.com", "api://web")?.user_claim("oid").apart_from(&for_mcp);
    /// # Ok::<(), mrtr::auth::SetupError>(())
    /// ```
    #[must_use]
    pub fn apart_from(mut self, other: &Self) -> Self {
        self.excluded.push(other.expected.clone());
        self
    }

    /// For `mrtr proxy`, and no promise. If the audience is a URL, it also takes the one that has this name after that.
    #[doc(hidden)]
    #[must_use]
    pub fn also_below_audience(mut self, name: &str) -> Self {
        let below = format!("{}/{name}", self.expected.audience.trim_end_matches('/'));
        self.expected.urls.extend(super::url::Identifier::parse(&below));
        self
    }

    /// For `mrtr proxy`, and no promise. It warns, with the cause, of a token that has none of these groups.
    #[doc(hidden)]
    #[must_use]
    pub fn useful_groups(self, useful_groups: Vec<String>) -> Self {
        Self { useful_groups, ..self }
    }

    /// Sets a function that changes or refuses the principal of each token that has passed every other check.
    /// It also gets the token's claims, as a JSON object.
    ///
    /// ```
    /// # use mrtr::auth::{Jwt, TokenError};
    /// let jwt = Jwt::new("https://login.example.com", "api://orders")?.map_principal(|principal, claims| {
    ///     let is_staff = claims["hd"] == "example.com";
    ///     is_staff.then_some(principal).ok_or_else(|| TokenError::invalid("The token's hd is not ours"))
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

    async fn check(&self, token: &str) -> Result<Principal, TokenError> {
        // The header only chooses among the issuer's keys. A key that it carries or points to is never used.
        let header = jsonwebtoken::decode_header(token).ok().filter(|header| keys::is_asymmetric(header.alg));
        let header = header.ok_or_else(|| {
            TokenError::invalid(
                "The token is not a JWT with an RSA, ECDSA or Ed25519 signature: some issuers give an opaque one \
                 unless an audience is asked for, or the application is set to use JWTs",
            )
        })?;
        if !self.accepts_type(header.typ.as_deref()) {
            let declared = listed(header.typ.as_deref());
            return Err(TokenError::invalid(format!(
                "The token's typ is not that of an access token: it has {declared}"
            )));
        }
        let claims = self.keys.having(header.kid.as_deref()).await?.signed_claims(token, &header)?;
        if let Some(other) = self.excluded.iter().find(|other| other.is_named_in(&claims)) {
            let audience = quote_briefly(&other.audience);
            return Err(TokenError::invalid(format!(
                "The token's aud lets it in elsewhere, so it does not count here: it has {audience}"
            )));
        }
        let principal = self.expected.check(&claims).and_then(|()| self.names.principal(&claims));
        let principal = principal.map_err(TokenError::invalid)?;
        self.check_groups(&principal, &claims);
        match &self.adapt {
            Some(adapt) => adapt(principal, &claims),
            None => Ok(principal),
        }
    }

    fn check_groups(&self, principal: &Principal, claims: &Value) {
        let (user, useful) = (principal.user(), &self.useful_groups);
        if let Some(cause) = self.names.loss_of_groups(claims) {
            self.warn(user, || format!("{} has no groups: {cause}", quote_briefly(user)));
        } else if !useful.is_empty() && !useful.iter().any(|group| principal.is_in_group(group)) {
            self.warn(user, || {
                let (useful, cause) = (listed(useful.iter().map(String::as_str)), self.names.describe_groups(claims));
                format!("{} is in none of the groups {useful}, and so has an empty inbox: {cause}", quote_briefly(user))
            });
        }
    }

    fn warn(&self, subject: &str, message: impl FnOnce() -> String) {
        if self.warned.get(subject).is_none_or(|last| last.elapsed() >= BETWEEN_WARNINGS) {
            self.warned.insert(subject.into(), Instant::now());
            tracing::warn!("{}", message());
        }
    }
}

impl Verifier for Jwt {
    async fn verify(&self, token: &str) -> Result<Principal, TokenError> {
        self.check(token).await.inspect_err(|error| {
            // A refusal is a cause, and after a colon what this token has.
            let said = error.to_string();
            if !error.is_unavailable() && said != EXPIRED {
                let cause = said.split(':').next().unwrap_or_default();
                self.warn(cause, || {
                    format!("a token for {} was refused. {said}", quote_briefly(&self.expected.audience))
                });
            }
        })
    }

    /// An issuer that is no URL is of no use to a client.
    fn issuers(&self) -> Vec<String> {
        Identifier::parse(&self.expected.issuer).iter().map(|_| self.expected.issuer.clone()).collect()
    }
}

impl fmt::Debug for Jwt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Expected { issuer, audience, .. } = &self.expected;
        f.debug_struct("Jwt").field("issuer", issuer).field("audience", audience).finish_non_exhaustive()
    }
}
