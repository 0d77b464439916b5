//! The string that holds all of a record but its log, as docs/format.md describes it.

use std::time::{Duration, SystemTime};

use bytes::{Buf, BufMut};

use crate::{Bytes, Card, Label, Version, Write, numbers};

pub struct Header {
    pub written_at: SystemTime,
    nonce: u64,
    pub card: Option<Card>,
}

/// A time to live as the header has it. The longest stands for "never".
fn ttl_ms(ttl: Option<Duration>) -> i64 {
    ttl.map_or(numbers::LONGEST_TTL_MS, |ttl| numbers::ttl_ms(ttl).min(numbers::LONGEST_TTL_MS - 1))
}

/// Adds a text of up to 255 bytes, as Lua's `struct.unpack` reads it with `Bc0`.
pub fn put_short(bytes: &mut Vec<u8>, text: impl AsRef<[u8]>) {
    bytes.put_u8(text.as_ref().len() as u8);
    bytes.put_slice(text.as_ref());
}

/// Adds what `fill` adds, as `struct.unpack` reads it with `I4c0`.
pub fn put_long(bytes: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>)) {
    let start = bytes.len();
    bytes.put_u32_le(0);
    fill(bytes);
    let len = (bytes.len() - start - 4) as u32;
    bytes[start..start + 4].copy_from_slice(&len.to_le_bytes());
}

pub fn put_names(bytes: &mut Vec<u8>, labels: &[Label]) {
    labels.iter().for_each(|label| put_short(bytes, label.name()));
}

fn take(bytes: &mut Bytes, len: usize) -> Option<Bytes> {
    (len <= bytes.len()).then(|| bytes.split_to(len))
}

impl Header {
    /// The header that a write leaves, without the time that the script puts before it. A removal leaves none.
    pub fn body(write: &Write, nonce: u64) -> Vec<u8> {
        if write.removes() {
            return Vec::new();
        }
        let (labels, value) = (write.labels(), write.card().map(Card::value));
        let mut body = Vec::with_capacity(32 + labels.len() * 40 + value.map_or(0, Bytes::len));
        body.put_u64_le(nonce);
        body.put_f64_le(ttl_ms(write.record_ttl()) as f64);
        body.put_u8(value.is_some().into());
        put_long(&mut body, |names| put_names(names, labels));
        labels.iter().for_each(|label| body.put_u64_le(label.rank));
        body.put_slice(value.map_or(&[], |value| value));
        body
    }

    /// The card's time to live is what it has left at `now`.
    pub fn read(mut bytes: Bytes, now: SystemTime) -> Option<Self> {
        let written_at = numbers::time(bytes.try_get_f64_le().ok()? as i64);
        let (nonce, ttl) = (bytes.try_get_u64_le().ok()?, bytes.try_get_f64_le().ok()? as i64);
        let (has_card, names_len) = (bytes.try_get_u8().ok()? == 1, bytes.try_get_u32_le().ok()?);
        let (mut names, mut labels) = (take(&mut bytes, names_len as usize)?, Vec::new());
        while let Ok(len) = names.try_get_u8() {
            let name = str::from_utf8(&take(&mut names, len.into())?).ok()?.into();
            labels.push(Label { name, rank: bytes.try_get_u64_le().ok()? });
        }
        let expiry = (ttl < numbers::LONGEST_TTL_MS).then(|| written_at + numbers::duration(ttl));
        let ttl = expiry.map(|expiry| expiry.duration_since(now).unwrap_or_default());
        Some(Self { written_at, nonce, card: has_card.then_some(Card { value: bytes, labels, ttl }) })
    }

    pub fn version(&self, log_len: u64) -> Version {
        Version::new(log_len, self.nonce).with_labels(self.card.as_ref().map_or(&[], Card::labels))
    }
}
