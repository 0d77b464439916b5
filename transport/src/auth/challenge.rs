//! The refusals, and their `WWW-Authenticate` headers (RFC 6750, section 3, and RFC 9728, section 5.1).

use http::{HeaderValue, StatusCode};

/// Proxies refuse a response whose headers take more than a few kilobytes.
const LONGEST_DESCRIPTION: usize = 256;

/// How to answer a request that is not let in.
#[derive(Clone, Debug)]
pub(crate) struct Challenge {
    pub status: StatusCode,
    /// The value of `WWW-Authenticate`.
    pub header: Option<HeaderValue>,
    pub message: String,
}

impl Challenge {
    /// The token cannot be checked now. This refusal has no `WWW-Authenticate`, since a new token would not help.
    pub(super) fn unavailable() -> Self {
        let message = "The access token cannot be checked now. Try again later.".into();
        Self { status: StatusCode::SERVICE_UNAVAILABLE, header: None, message }
    }
}

/// Makes one resource's challenges, each of which says how to get a token.
#[derive(Clone)]
pub(super) struct Challenges {
    metadata_url: String,
    scope: String,
}

impl Challenges {
    pub fn new(metadata_url: String, scopes: &[String]) -> Self {
        Self { metadata_url, scope: scopes.join(" ") }
    }

    pub fn metadata_url(&self) -> &str {
        &self.metadata_url
    }

    /// A request that did not try to authenticate gets no error code (RFC 6750, section 3.1).
    pub fn no_token(&self) -> Challenge {
        let header = header(&[("resource_metadata", &self.metadata_url), ("scope", &self.scope)]);
        let message = "This server needs an access token, sent as `Authorization: Bearer TOKEN`.".into();
        Challenge { status: StatusCode::UNAUTHORIZED, header: Some(header), message }
    }

    pub fn invalid_token(&self, description: &str) -> Challenge {
        self.error(StatusCode::UNAUTHORIZED, "invalid_token", description)
    }

    pub fn invalid_request(&self, description: &str) -> Challenge {
        self.error(StatusCode::BAD_REQUEST, "invalid_request", description)
    }

    fn error(&self, status: StatusCode, code: &str, description: &str) -> Challenge {
        let message: String = description.chars().take(LONGEST_DESCRIPTION).collect();
        // The description is last, since some clients take the first `scope=` that they find anywhere.
        let header = header(&[
            ("error", code),
            ("resource_metadata", &self.metadata_url),
            ("scope", &self.scope),
            ("error_description", &message),
        ]);
        Challenge { status, header: Some(header), message }
    }
}

/// A `Bearer` challenge with those of the parameters that are not empty.
pub(super) fn header(parameters: &[(&str, &str)]) -> HeaderValue {
    let present = parameters.iter().filter(|(_, value)| !value.is_empty());
    let written: Vec<_> = present.map(|(name, value)| format!("{name}=\"{}\"", quotable(value))).collect();
    HeaderValue::try_from(format!("Bearer {}", written.join(", "))).expect("every character is printable ASCII")
}

/// RFC 6750 allows no escapes in a value, so what cannot stand between quotes is replaced.
fn quotable(value: &str) -> String {
    let replace = |character: char| match character {
        '"' => '\'',
        _ if is_scope_character(character) => character,
        _ if character.is_whitespace() => ' ',
        _ => '?',
    };
    value.chars().map(replace).collect()
}

/// RFC 6749, section 3.3.
pub(super) fn is_scope_character(character: char) -> bool {
    character.is_ascii_graphic() && !matches!(character, '"' | '\\')
}
