use std::{error::Error, fmt};

use mrtr_web::Url;

/// Authorisation cannot be set up as asked, as when a URL has no scheme.
///
/// ```
/// # use mrtr::auth::{Authorization, TokenError};
/// # let verifier = |_: String| async { Err(TokenError::invalid("No")) };
/// let error = Authorization::new("mcp.example.com/mcp", verifier).unwrap_err();
/// assert!(error.to_string().contains("must start with https://"));
/// ```
#[derive(Debug)]
pub struct SetupError(pub(super) String);

impl fmt::Display for SetupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for SetupError {}

/// A URL that names a resource or an issuer, in canonical form: the scheme and host are in lower case, and a
/// default port or a path of one slash is left out.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Identifier(Url);

impl Identifier {
    /// The error completes a sentence whose subject is the URL.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let url = mrtr_web::parse(text)?;
        // The parser takes more than RFC 3986 does, including the quote that would end a challenge's parameter.
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~:/[]@!$&'()*+,;=%".contains(&byte);
        if url.fragment().is_some() {
            Err("must not have a fragment")
        } else if url.query().is_some() {
            Err("must not have a query")
        } else if !text.bytes().all(is_allowed) {
            Err("has a character that must be percent-encoded")
        } else if mrtr_web::has_credentials(&url) {
            Err("must not have a user name or password")
        } else {
            Ok(Self(url))
        }
    }

    pub fn origin(&self) -> String {
        self.0.origin().ascii_serialization()
    }

    pub fn authority(&self) -> &str {
        mrtr_web::authority(&self.0)
    }

    pub fn path(&self) -> &str {
        if self.0.path() == "/" { "" } else { self.0.path() }
    }

    pub fn is_private(&self) -> bool {
        mrtr_web::is_private(&self.0)
    }
}

impl fmt::Display for Identifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin(), self.path())
    }
}
