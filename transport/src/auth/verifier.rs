use std::{error::Error, fmt};

use mrtr_engine::Principal;

use crate::causes::with_sources;

/// Finds the principal that a bearer token belongs to. It is called for every request.
///
/// It must accept only tokens that were issued for this server. If it panics, the request is refused.
/// A closure that takes the token as a `String` is a verifier too.
///
/// ```
/// use mrtr::Principal;
/// use mrtr::auth::{TokenError, Verifier};
///
/// struct ApiKeys;
///
/// impl Verifier for ApiKeys {
///     async fn verify(&self, token: &str) -> Result<Principal, TokenError> {
///         let owner = owner_of(token).await.map_err(TokenError::unavailable)?;
///         owner.map(Principal::new).ok_or_else(|| TokenError::invalid("The key is not known"))
///     }
/// }
/// # async fn owner_of(_: &str) -> std::io::Result<Option<String>> { Ok(None) }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a token verifier",
    note = "implement `Verifier`, or write `|token: String| async move {{ … }}`, giving `Result<Principal, TokenError>`"
)]
pub trait Verifier: Send + Sync + 'static {
    /// Checks a token, which is one or more visible ASCII characters.
    fn verify(&self, token: &str) -> impl Future<Output = Result<Principal, TokenError>> + Send;

    /// The authorisation servers whose tokens this accepts, for clients to be sent to. By default there are none.
    fn issuers(&self) -> Vec<String> {
        Vec::new()
    }
}

impl<F, Verifying> Verifier for F
where
    F: Fn(String) -> Verifying + Send + Sync + 'static,
    Verifying: Future<Output = Result<Principal, TokenError>> + Send,
{
    fn verify(&self, token: &str) -> impl Future<Output = Result<Principal, TokenError>> + Send {
        self(token.to_owned())
    }
}

/// Why a [`Verifier`] gives no principal: the token is invalid, or it cannot tell now.
///
/// The difference matters, since a client that is told that its token is invalid may make its user sign in again.
///
/// ```
/// # use mrtr::auth::TokenError;
/// assert!(!TokenError::invalid("The token has expired").is_unavailable());
/// assert!(TokenError::unavailable("the database is down").is_unavailable());
/// ```
#[derive(Debug)]
pub struct TokenError(Reason);

#[derive(Debug)]
enum Reason {
    Invalid(String),
    Unavailable(Box<dyn Error + Send + Sync>),
}

impl TokenError {
    /// The token is no good. The client gets 401 with `invalid_token` and this description.
    pub fn invalid(description: impl Into<String>) -> Self {
        Self(Reason::Invalid(description.into()))
    }

    /// The token cannot be checked now. The client gets 503, and the cause goes only to the trace.
    pub fn unavailable(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self(Reason::Unavailable(cause.into()))
    }

    /// Whether the token could not be checked, and so may be good.
    pub fn is_unavailable(&self) -> bool {
        matches!(self.0, Reason::Unavailable(_))
    }
}

impl fmt::Display for TokenError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Reason::Invalid(description) => f.write_str(description),
            Reason::Unavailable(cause) => f.write_str(&with_sources(&**cause)),
        }
    }
}

impl Error for TokenError {}
