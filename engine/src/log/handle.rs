use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};

use super::{Address, format::Attempt};
use crate::json::Hasher;

/// Identifies a round of a call. The number alone does not, since a store that loses writes can give two rounds the
/// same number.
#[derive(Clone, Copy, Debug, Default, PartialEq, bincode::Encode, bincode::Decode)]
pub struct RoundId {
    pub number: u32,
    /// The branch that the last doubt before this round started, if there was a doubt.
    pub branch: Option<Attempt>,
}

/// The `requestState` of one round: the call's secret, the round, and a check that keeps a mistyped
/// handle from naming another round. It has no `Debug`, to stay out of traces.
#[derive(Clone, Copy)]
pub struct Handle {
    pub secret: [u8; 16],
    pub round: RoundId,
}

impl Handle {
    /// The handle of a call's first round, which no client is given.
    pub fn first_of(secret: [u8; 16]) -> Self {
        Self { secret, round: RoundId::default() }
    }

    pub fn next(self) -> Self {
        self.next_in(self.round.branch)
    }

    pub fn next_in(self, branch: Option<Attempt>) -> Self {
        Self { round: RoundId { number: self.round.number + 1, branch }, ..self }
    }

    pub fn address(&self) -> Address {
        Address(Hasher::keyed("key", &self.secret).finish())
    }

    /// Encrypts another call's secret with this handle's secret. Applying it a second time decrypts.
    pub fn toggle_seal(&self, secret: [u8; 16]) -> [u8; 16] {
        super::toggle_seal(secret, Hasher::keyed("joined", &self.secret).finish())
    }

    fn to_bytes(self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(32);
        bytes.extend(self.secret);
        bytes.extend(self.round.number.to_le_bytes());
        bytes.extend(self.round.branch.into_iter().flat_map(Attempt::to_le_bytes));
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    pub fn to_text(self) -> String {
        BASE64.encode(self.to_bytes())
    }

    pub fn parse(text: &str) -> Option<Self> {
        let mut buffer = [0; 32];
        let len = BASE64.decode_slice(text, &mut buffer).ok()?;
        let (secret, rest) = buffer[..len].split_first_chunk()?;
        let (number, rest) = rest.split_first_chunk()?;
        let branch = rest.first_chunk().copied().map(Attempt::from_le_bytes);
        let handle = Self { secret: *secret, round: RoundId { number: u32::from_le_bytes(*number), branch } };
        (handle.round.number > 0 && handle.to_bytes() == buffer[..len]).then_some(handle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handle_keeps_its_text_and_no_changed_text_is_a_handle() {
        let plain = Handle::first_of([1; 16]).next();
        for (handle, text) in [
            (plain, "AQEBAQEBAQEBAQEBAQEBAQEAAAAzVWEE"),
            (plain.next_in(Some(3)), "AQEBAQEBAQEBAQEBAQEBAQIAAAADAAAAAAAAAMvitNA"),
        ] {
            assert_eq!(handle.to_text(), text);
            assert_eq!(
                Handle::parse(text).map(|parsed| (parsed.secret, parsed.round)),
                Some((handle.secret, handle.round))
            );
            for at in 0..text.len() {
                assert!(Handle::parse(&text[..at]).is_none());
                assert!(
                    Handle::parse(&[&text[..at], "z", &text[at + 1..]].concat()).is_none() || &text[at..=at] == "z"
                );
            }
            assert!(Handle::parse(&[text, "AAAA"].concat()).is_none());
        }
    }
}
