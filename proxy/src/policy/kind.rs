//! What can be done with a call.

use serde::Deserialize;

/// From the laxest to the strictest.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, PartialOrd)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Allow,
    Confirm,
    Review,
    Deny,
}

impl Kind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Confirm => "confirm",
            Self::Review => "review",
            Self::Deny => "deny",
        }
    }

    pub fn asks(self) -> bool {
        matches!(self, Self::Confirm | Self::Review)
    }
}
