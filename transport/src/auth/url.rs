use std::{error::Error, fmt};

use http::Uri;

use crate::loopback::is_loopback;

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
pub(super) struct Identifier {
    scheme: &'static str,
    pub authority: String,
    pub path: String,
}

impl Identifier {
    /// The error completes a sentence whose subject is the URL.
    pub fn parse(url: &str) -> Result<Self, &'static str> {
        let (scheme, default_port) = match url.split_once("://") {
            Some((scheme, _)) if scheme.eq_ignore_ascii_case("https") => ("https", 443),
            Some((scheme, _)) if scheme.eq_ignore_ascii_case("http") => ("http", 80),
            _ => return Err("must start with https:// or http://"),
        };
        if url.contains('#') {
            return Err("must not have a fragment");
        }
        if url.contains('?') {
            return Err("must not have a query");
        }
        // `Uri` takes more than RFC 3986 does, including the quote that would end a challenge's parameter.
        if !url.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~:/[]@!$&'()*+,;=%".contains(&byte)) {
            return Err("has a character that must be percent-encoded");
        }
        let uri: Uri = url.parse().map_err(|_| "must have a valid host")?;
        let given = uri.authority().filter(|given| !given.host().is_empty()).ok_or("must have a valid host")?;
        if given.as_str().contains('@') {
            return Err("must not have a user name or password");
        }
        let host = given.host().to_ascii_lowercase();
        let authority = match given.port_u16() {
            Some(port) if port != default_port => format!("{host}:{port}"),
            None if given.as_str() != given.host() => return Err("has an invalid port"),
            _ => host,
        };
        let path = if uri.path() == "/" { "" } else { uri.path() };
        Ok(Self { scheme, authority, path: path.to_owned() })
    }

    pub fn origin(&self) -> String {
        format!("{}://{}", self.scheme, self.authority)
    }

    /// Whether what is sent here is encrypted, or else stays on this machine.
    pub fn is_private(&self) -> bool {
        let uri = self.origin().parse::<Uri>();
        self.scheme == "https" || uri.is_ok_and(|uri| uri.host().is_some_and(is_loopback))
    }
}

impl fmt::Display for Identifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin(), self.path)
    }
}
