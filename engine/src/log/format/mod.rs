//! Everything that the engine stores or publishes; see docs/format.md.
//!
//! bincode is positional. Never change, reorder or remove a field or variant here: add a variant at
//! the end, or, for data that old replicas can do without, a tag of [`Body::Skippable`].
//! Users' values are JSON text.

mod call;
mod card;
mod entry;
mod fleet;
mod history;
mod outbox;
mod review;
#[cfg(test)]
mod tests;
mod wait;

use std::cell::RefCell;

use bincode::{Decode, Encode, config};
use bytes::Bytes;

pub use self::{call::*, card::*, entry::*, fleet::*, history::*, outbox::*, review::*, wait::*};

const VERSION: u8 = 1;
const LONGEST_ENTRY: usize = 1 << 30;
const KEPT_SCRATCH: usize = 16 << 10;

/// The random id of one writer's attempt, by which it knows its own entries.
pub type Attempt = u64;

pub fn new_attempt() -> Attempt {
    let (high, low) = uuid::Uuid::from_bytes(super::random()).as_u64_pair();
    high ^ low
}

#[derive(Debug, Encode, Decode)]
enum Body<E> {
    Event(E),
    Skippable { tag: String, data: Vec<u8> },
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("a part of it is in format {0}, which this replica does not read")]
    Version(u8),
    #[error("an entry is damaged")]
    Damaged,
    #[error("an entry holds an event that this replica does not know")]
    UnknownEvent,
    #[error("its events are in an impossible order")]
    Order,
}

/// The version byte, the attempt and the event in bincode, and a CRC-32 of all that.
pub fn encode<E: Encode>(attempt: Attempt, event: &E) -> Bytes {
    seal((VERSION, attempt, Body::Event(event)))
}

/// An entry that a replica passes over if it does not know the tag.
pub fn encode_skippable(attempt: Attempt, tag: &str, data: Vec<u8>) -> Bytes {
    seal((VERSION, attempt, Body::<()>::Skippable { tag: tag.into(), data }))
}

fn seal(entry: impl Encode) -> Bytes {
    seal_in(entry, config::legacy())
}

fn seal_in(value: impl Encode, encoding: impl config::Config) -> Bytes {
    thread_local!(static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
    // It is written here and then copied, so that what a store keeps takes no more room than it needs.
    SCRATCH.with_borrow_mut(|bytes| {
        bincode::encode_into_std_write(&value, bytes, encoding).expect("a vector takes every write");
        bytes.extend(crc32fast::hash(bytes).to_le_bytes());
        let sealed = Bytes::copy_from_slice(bytes);
        bytes.clear();
        bytes.shrink_to(KEPT_SCRATCH);
        sealed
    })
}

fn size_in(value: &impl Encode, encoding: impl config::Config) -> usize {
    let mut size = bincode::enc::write::SizeWriter::default();
    bincode::encode_into_writer(value, &mut size, encoding).expect("counting cannot fail");
    size.bytes_written
}

/// What stands between the version byte and the checksum, if both are right.
fn checked(sealed: &[u8], version: u8) -> Result<&[u8], Unreadable> {
    let (checked, checksum) = sealed.split_last_chunk().ok_or(Unreadable::Damaged)?;
    match checked.split_first() {
        Some((&other, _)) if other != version => Err(Unreadable::Version(other)),
        Some((_, body)) if crc32fast::hash(checked) == u32::from_le_bytes(*checksum) => Ok(body),
        _ => Err(Unreadable::Damaged),
    }
}

fn unseal<E: Decode<()>>(entry: &[u8]) -> Result<(Attempt, Body<E>), Unreadable> {
    decode_whole(checked(entry, VERSION)?)
}

fn decode_whole<T: Decode<()>>(bytes: &[u8]) -> Result<T, Unreadable> {
    match bincode::decode_from_slice(bytes, config::legacy().with_limit::<LONGEST_ENTRY>()) {
        Ok((decoded, read)) if read == bytes.len() => Ok(decoded),
        _ => Err(Unreadable::UnknownEvent),
    }
}

/// The tag and the bytes of a skippable entry, whether or not it is known.
pub fn skippable(entry: &[u8]) -> Option<(String, Vec<u8>)> {
    if let (_, Body::Skippable { tag, data }) = unseal::<()>(entry).ok()? { Some((tag, data)) } else { None }
}

/// The entry's attempt, and its event unless it is one to skip.
pub fn decode<E: Decode<()>>(entry: &[u8]) -> Result<(Attempt, Option<E>), Unreadable> {
    Ok(match unseal(entry)? {
        (attempt, Body::Event(event)) => (attempt, Some(event)),
        (attempt, Body::Skippable { .. }) => (attempt, None),
    })
}
