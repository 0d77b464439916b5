use std::{fmt, panic::AssertUnwindSafe, sync::Arc};

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use http::{HeaderMap, HeaderValue};
use mrtr_engine::Principal;
use serde_json::json;

use super::{
    Challenge, SetupError, TokenError, Verifier,
    bearer::{self, NoToken},
    challenge::{self, Challenges},
    url::Identifier,
};

const WELL_KNOWN: &str = "/.well-known/oauth-protected-resource";

/// Lets in the requests whose bearer token a [`Verifier`] accepts, and tells other clients how to get one.
///
/// It is also a tower layer for your own routes, which find the [`Principal`] in the request's extensions.
/// Clones are cheap, and share the verifier.
///
/// ```
/// use mrtr::Principal;
/// use mrtr::auth::{Authorization, TokenError};
///
/// let verifier = |token: String| async move {
///     owner_of(&token).await.map(Principal::new).ok_or_else(|| TokenError::invalid("The token is not known"))
/// };
/// let authorization = Authorization::new("https://mcp.example.com/mcp", verifier)?
///     .issuer("https://login.example.com")
///     .scopes(["orders:read"]);
/// # async fn owner_of(_: &str) -> Option<String> { None }
/// # Ok::<(), mrtr::auth::SetupError>(())
/// ```
#[derive(Clone)]
pub struct Authorization(Arc<Prepared>);

#[derive(Clone)]
struct Settings {
    resource: Identifier,
    issuers: Vec<String>,
    scopes: Vec<String>,
    verifier: Arc<dyn AnyVerifier>,
}

/// The settings, with all that can be made from them before a request comes.
struct Prepared {
    settings: Settings,
    challenges: Challenges,
    no_token: Challenge,
    metadata: Bytes,
}

/// A [`Verifier`] that can be a trait object, and whose panics are errors.
trait AnyVerifier: Send + Sync {
    fn check<'a>(&'a self, token: &'a str) -> BoxFuture<'a, Result<Principal, TokenError>>;
}

impl<V: Verifier> AnyVerifier for V {
    fn check<'a>(&'a self, token: &'a str) -> BoxFuture<'a, Result<Principal, TokenError>> {
        // The call is inside the block, because a verifier can panic before it returns its future.
        let verifying = AssertUnwindSafe(async move { self.verify(token).await }).catch_unwind();
        verifying.map(|ended| ended.unwrap_or_else(|_| Err(TokenError::unavailable("the verifier panicked")))).boxed()
    }
}

impl Authorization {
    /// Protects the MCP endpoint that clients reach at `resource_url`, such as `https://mcp.example.com/mcp`.
    /// Behind a proxy, that is the public URL. Clients ask for tokens with it as their audience.
    ///
    /// # Errors
    ///
    /// If the URL is not an absolute `https` or `http` URL, or has a fragment, a query or a user name.
    pub fn new(resource_url: impl AsRef<str>, verifier: impl Verifier) -> Result<Self, SetupError> {
        let resource = Identifier::parse(resource_url.as_ref()).map_err(|fault| {
            SetupError(format!("the resource's URL {fault}; write it like https://mcp.example.com/mcp"))
        })?;
        if !resource.is_private() {
            tracing::warn!(%resource, "tokens will cross the network unencrypted; use https");
        }
        let issuers = verifier.issuers();
        let settings = Settings { resource, issuers: Vec::new(), scopes: Vec::new(), verifier: Arc::new(verifier) };
        Ok(issuers.into_iter().fold(Self::prepare(settings), Self::issuer))
    }

    /// Names an authorisation server from which clients can get a token, after any that the verifier names.
    /// This only informs clients: the verifier decides which tokens are good.
    #[must_use]
    pub fn issuer(self, url: impl Into<String>) -> Self {
        let (mut settings, url) = (self.0.settings.clone(), url.into());
        if !settings.issuers.contains(&url) {
            settings.issuers.push(url);
        }
        Self::prepare(settings)
    }

    /// Adds scopes for clients to ask for at first. This only informs clients: a token without them is let in.
    ///
    /// `offline_access`, which MCP tells servers not to ask for, is left out with a warning. So is a scope
    /// with a character that OAuth forbids.
    #[must_use]
    pub fn scopes(self, scopes: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut settings = self.0.settings.clone();
        for given in scopes {
            for scope in given.as_ref().split_whitespace() {
                if scope == "offline_access" || !scope.chars().all(challenge::is_scope_character) {
                    tracing::warn!(scope, "a server cannot ask for this scope, so it is left out");
                } else if !settings.scopes.iter().any(|known| known == scope) {
                    settings.scopes.push(scope.to_owned());
                }
            }
        }
        Self::prepare(settings)
    }

    fn prepare(settings: Settings) -> Self {
        let Settings { resource, issuers, scopes, .. } = &settings;
        let mut metadata = json!({"resource": resource.to_string(), "bearer_methods_supported": ["header"]});
        for (name, values) in [("authorization_servers", issuers), ("scopes_supported", scopes)] {
            // An empty list must be left out (RFC 9728, section 3.2).
            if !values.is_empty() {
                metadata[name] = json!(values);
            }
        }
        let challenges = Challenges::new(format!("{}{WELL_KNOWN}{}", resource.origin(), resource.path()), scopes);
        let no_token = challenges.no_token();
        Self(Arc::new(Prepared { settings, challenges, no_token, metadata: metadata.to_string().into() }))
    }

    /// Says who sent a request, or how to refuse it.
    pub(crate) async fn authenticate(&self, headers: &HeaderMap) -> Result<Principal, Challenge> {
        let Prepared { settings, challenges, no_token, .. } = &*self.0;
        let token = bearer::token(headers).map_err(|fault| match fault {
            NoToken::NotOffered => no_token.clone(),
            NoToken::Empty => challenges.invalid_request("The Authorization header has no token"),
            NoToken::SeveralHeaders => challenges.invalid_request("There is more than one Authorization header"),
            NoToken::Malformed => challenges.invalid_token("The token has a space, or a character outside ASCII"),
        })?;
        settings.verifier.check(token).await.map_err(|error| {
            let said = error.to_string();
            // A verifier's error can quote the token, as an HTTP client's does when the token is in a URL.
            let traced = || said.replace(token, "[token]");
            if error.is_unavailable() {
                tracing::warn!(cause = traced(), "a token cannot be checked");
                Challenge::unavailable()
            } else {
                tracing::debug!(why = traced(), "a token was refused");
                challenges.invalid_token(&said)
            }
        })
    }

    /// The protected resource's metadata as JSON, if `path` is one of the two where clients look for it.
    pub(crate) fn metadata(&self, path: &str) -> Option<Bytes> {
        // Clients differ in whether they keep a trailing slash.
        let inserted = path.strip_prefix(WELL_KNOWN)?.trim_end_matches('/');
        let own = self.0.settings.resource.path().trim_end_matches('/');
        (inserted.is_empty() || inserted == own).then(|| self.0.metadata.clone())
    }

    /// The resource's host in lower case, with its port unless that is the scheme's default.
    pub(crate) fn host(&self) -> &str {
        self.0.settings.resource.authority()
    }
}

/// The `WWW-Authenticate` of a 403. `needed` is every scope that the operation needs, not just the missing ones.
pub(crate) fn insufficient_scope(authorization: Option<&Authorization>, needed: &[String]) -> HeaderValue {
    let metadata_url = authorization.map_or("", |authorization| authorization.0.challenges.metadata_url());
    challenge::header(&[
        ("error", "insufficient_scope"),
        ("scope", &needed.join(" ")),
        ("resource_metadata", metadata_url),
    ])
}

// The verifier is left out, since it may hold tokens.
impl fmt::Debug for Authorization {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Settings { resource, issuers, scopes, .. } = &self.0.settings;
        f.debug_struct("Authorization")
            .field("resource", &resource.to_string())
            .field("issuers", issuers)
            .field("scopes", scopes)
            .finish_non_exhaustive()
    }
}
