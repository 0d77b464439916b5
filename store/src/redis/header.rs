//! The string that holds all of a record but its log, as docs/format.md describes it.

use std::{
    io::Write as _,
    time::{Duration, SystemTime},
};

use bytes::{Buf, BufMut};

use crate::{Bytes, Card, Label, Write, numbers};

/// The digits of a rank. Redis takes a score as text.
const RANK_LEN: usize = 16;

pub struct Header {
    pub written_at: SystemTime,
    pub nonce: u64,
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

fn take(bytes: &mut Bytes, len: usize) -> Option<Bytes> {
    (len <= bytes.len()).then(|| bytes.split_to(len))
}

fn take_long(bytes: &mut Bytes) -> Option<Bytes> {
    let len = bytes.try_get_u32_le().ok()?;
    take(bytes, len as usize)
}

impl Header {
    /// The header that a write leaves, without the time that the script puts before it.
    pub fn body(write: &Write, nonce: u64) -> Vec<u8> {
        let labels = write.card().map_or(&[][..], Card::labels);
        let mut body = Vec::with_capacity(32 + labels.len() * 48 + write.card().map_or(0, |card| card.value.len()));
        body.put_u64_le(nonce);
        body.put_f64_le(ttl_ms(write.record_ttl()) as f64);
        put_long(&mut body, |names| labels.iter().for_each(|label| put_short(names, label.name())));
        put_long(&mut body, |ranks| labels.iter().for_each(|label| _ = write!(ranks, "{:0RANK_LEN$}", label.rank)));
        if let Some(card) = write.card() {
            body.put_u8(1);
            body.put_slice(&card.value);
        }
        body
    }

    /// The card's time to live is what it has left at `now`.
    pub fn read(mut bytes: Bytes, now: SystemTime) -> Option<Self> {
        let written_at = numbers::time(bytes.try_get_f64_le().ok()? as i64);
        let (nonce, ttl) = (bytes.try_get_u64_le().ok()?, bytes.try_get_f64_le().ok()? as i64);
        let (mut names, ranks) = (take_long(&mut bytes)?, take_long(&mut bytes)?);
        let label = |rank| {
            let len = names.try_get_u8().ok()?;
            let name = str::from_utf8(&take(&mut names, len.into())?).ok()?.into();
            Some(Label { name, rank: str::from_utf8(rank).ok()?.parse().ok()? })
        };
        let labels = ranks.chunks(RANK_LEN).map(label).collect::<Option<_>>()?;
        let expiry = (ttl < numbers::LONGEST_TTL_MS).then(|| written_at + numbers::duration(ttl));
        let ttl = expiry.map(|expiry| expiry.duration_since(now).unwrap_or_default());
        Some(Self { written_at, nonce, card: take(&mut bytes, 1).map(|_| Card { value: bytes, labels, ttl }) })
    }
}
