//! The token by which an event is delivered to a call.

use std::fmt;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};

use super::{Address, format::EventId};
use crate::json::{Digest, Hasher};

const PREFIX: &str = "evt_";

/// It has no `Debug`, to stay out of traces.
#[derive(Clone, Copy)]
pub struct EventToken {
    pub address: Address,
    pub event: EventId,
    /// Made from the call's seed, since operators know its address and anyone may know the event's name.
    proof: Digest,
}

pub fn event_id(name: &str) -> EventId {
    *Hasher::new("event").part(name).finish().first_chunk().expect("a digest has 16 bytes")
}

impl EventToken {
    pub fn new(address: Address, event: EventId, seed: &[u8; 16]) -> Self {
        Self { address, event, proof: Hasher::keyed("event", seed).part(event).finish() }
    }

    /// Compares digests of the proofs, so that the time that it takes tells nothing of the right one.
    pub fn is_made_from(&self, seed: &[u8; 16]) -> bool {
        let digest = |token: &Self| Hasher::keyed("proof", seed).part(token.proof).finish();
        digest(self) == digest(&Self::new(self.address, self.event, seed))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let mut bytes = [0; 40];
        BASE64.decode_slice(text.trim().strip_prefix(PREFIX)?, &mut bytes).ok().filter(|len| *len == 40)?;
        let (address, rest) = bytes.split_first_chunk()?;
        let (event, proof) = rest.split_first_chunk()?;
        Some(Self { address: Address(*address), event: *event, proof: proof.try_into().ok()? })
    }
}

impl fmt::Display for EventToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}", BASE64.encode([&self.address.0[..], &self.event, &self.proof].concat()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_keeps_its_text_and_no_changed_text_proves_its_event() {
        let (seed, address) = ([2; 16], Address([1; 16]));
        let text = EventToken::new(address, event_id("ci"), &seed).to_string();
        let proves =
            |text: &str| EventToken::parse(text).is_some_and(|it| it.address == address && it.is_made_from(&seed));
        assert_eq!(text, "evt_AQEBAQEBAQEBAQEBAQEBAakETuYqXjnVAd34K0wFKJ6JsonJ_bOgXg");
        assert!(proves(&format!(" {text}\n")) && !proves(&format!("{text}x")));
        for at in 0..text.len() {
            let other = if &text[at..=at] == "z" { "y" } else { "z" };
            assert!(!proves(&text[..at]) && !proves(&[&text[..at], other, &text[at + 1..]].concat()), "{at}");
        }
    }
}
