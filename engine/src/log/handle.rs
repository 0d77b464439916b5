use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};

use crate::json::Hasher;

/// The `requestState` of one round: the call's secret, the round's number, and a check that keeps
/// a mistyped handle from naming another round. It has no `Debug`, to stay out of traces.
#[derive(Clone, Copy)]
pub struct Handle {
    pub secret: [u8; 16],
    pub round: u32,
}

impl Handle {
    /// The handle that a new call's first round gives out.
    pub fn fresh() -> Self {
        Self { secret: super::random(), round: 1 }
    }

    pub fn next(self) -> Self {
        Self { round: self.round + 1, ..self }
    }

    pub fn key(&self) -> String {
        super::key("call", &Hasher::keyed("key", &self.secret).finish())
    }

    fn to_bytes(self) -> [u8; 24] {
        let mut bytes = [0; 24];
        bytes[..16].copy_from_slice(&self.secret);
        bytes[16..20].copy_from_slice(&self.round.to_le_bytes());
        let check = crc32fast::hash(&bytes[..20]);
        bytes[20..].copy_from_slice(&check.to_le_bytes());
        bytes
    }

    pub fn to_text(self) -> String {
        BASE64.encode(self.to_bytes())
    }

    pub fn parse(text: &str) -> Option<Self> {
        let mut bytes = [0; 24];
        BASE64.decode_slice(text, &mut bytes).ok().filter(|len| *len == 24)?;
        let (secret, rest) = bytes.split_first_chunk()?;
        let handle = Self { secret: *secret, round: u32::from_le_bytes(*rest.first_chunk()?) };
        (handle.to_bytes() == bytes).then_some(handle)
    }
}
