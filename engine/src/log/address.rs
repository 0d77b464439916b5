//! The ids by which operators and reviewers refer to a call and its reviews. No handle can be derived from them.

use std::fmt;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use uuid::Uuid;

use crate::json::Digest;

/// Where a call's log is: a digest of its secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address(pub Digest);

impl Address {
    pub fn key(self) -> String {
        super::grouped_key("call", &self.0)
    }

    /// The address that a key ends with.
    pub fn in_key(key: &str) -> Option<Self> {
        digest_in(key.rsplit(':').next()?).map(Self)
    }

    /// Ignores surrounding punctuation and spaces, since people often copy an id out of a message.
    pub fn parse(text: &str) -> Option<Self> {
        Some(Self(Uuid::try_parse(text.trim_matches(|c: char| !c.is_alphanumeric())).ok()?.into_bytes()))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Uuid::from_bytes(self.0).simple().fmt(f)
    }
}

/// The reverse of [`printable`](super::printable).
pub fn digest_in(text: &str) -> Option<Digest> {
    BASE64.decode(text).ok()?.try_into().ok()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ReviewId {
    pub address: Address,
    pub number: u64,
}

impl ReviewId {
    pub fn parse(text: &str) -> Option<Self> {
        let (address, number) = text.trim_matches(|c: char| !c.is_alphanumeric()).rsplit_once('-')?;
        Some(Self { address: Address::parse(address)?, number: u64::from_str_radix(number, 16).ok()? })
    }
}

impl fmt::Display for ReviewId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:016x}", self.address, self.number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_keep_their_text_and_are_read_as_people_copy_them() {
        let id = ReviewId { address: Address([0xab; 16]), number: 1 };
        let text = "abababababababababababababababab-0000000000000001";
        assert_eq!(id.to_string(), text);
        assert_eq!(ReviewId::parse(&format!(" <{}>.\n", text.to_uppercase())), Some(id));
        assert_eq!(Address::parse(&format!("{}).", &text[..32])), Some(id.address));
        assert_eq!(Address::in_key(&id.address.key()), Some(id.address));
        for wrong in ["", "-", &text[..32], &text[1..], &format!("{text}00000000000000000"), "é-é"] {
            assert_eq!(ReviewId::parse(wrong), None, "{wrong}");
        }
    }
}
