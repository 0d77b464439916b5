//! The stored form of an encrypted entry, card or message, as docs/format.md describes it. What one
//! release has written must open in every later one.

use chacha20poly1305::{
    XNonce,
    aead::{Aead, Generate, Payload},
};

use super::key::{EncryptionKey, ID_LEN};
use crate::{Bytes, StoreError};

/// Long enough that plain bytes do not start with it by chance.
const MARK: &[u8] = b"\xE7mrtr\x00\xE7";
const VERSION: u8 = 1;
const HEADER_LEN: usize = MARK.len() + 1 + ID_LEN;
const NONCE_LEN: usize = 24;

/// Where an envelope belongs. It opens nowhere else.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    Entry { log: &'a str, position: u64 },
    Message { channel: &'a str },
    Card { key: &'a str },
}

impl Place<'_> {
    /// Only the last part varies in length, so no two places give the same bytes.
    fn associated_data(self, header: &[u8]) -> Vec<u8> {
        match self {
            Self::Entry { log, position } => [header, &[0], &position.to_le_bytes(), log.as_bytes()].concat(),
            Self::Message { channel } => [header, &[1], channel.as_bytes()].concat(),
            Self::Card { key } => [header, &[2], key.as_bytes()].concat(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("is not encrypted; to read what was stored before encryption was turned on, set `Plaintext::Read`")]
    Plain,
    #[error("is encrypted in format {0}, which needs a later version of mrtr")]
    Version(u8),
    #[error("is encrypted with a key that this replica does not have (id {})", hex::encode(.0))]
    UnknownKey([u8; ID_LEN]),
    #[error("cannot be decrypted: it was altered, or moved from another place")]
    Altered,
}

pub fn is_marked(bytes: &[u8]) -> bool {
    bytes.starts_with(MARK)
}

pub fn seal(key: &EncryptionKey, place: Place<'_>, plain: &[u8]) -> Result<Bytes, StoreError> {
    let nonce = XNonce::try_generate()
        .map_err(|error| StoreError::refused(format!("the system gave no random bytes to encrypt with: {error}")))?;
    let header = [MARK, &[VERSION], &key.id].concat();
    let encrypted = key.cipher.encrypt(&nonce, Payload { msg: plain, aad: &place.associated_data(&header) });
    let encrypted = encrypted.map_err(|_| StoreError::lasting("the value is too long to encrypt"))?;
    Ok([&header[..], &nonce, &encrypted].concat().into())
}

pub fn open(keys: &[EncryptionKey], place: Place<'_>, stored: &[u8]) -> Result<Bytes, Unreadable> {
    let (&version, rest) =
        stored.strip_prefix(MARK).ok_or(Unreadable::Plain)?.split_first().ok_or(Unreadable::Altered)?;
    if version != VERSION {
        return Err(Unreadable::Version(version));
    }
    let (id, rest) = rest.split_first_chunk::<ID_LEN>().ok_or(Unreadable::Altered)?;
    let (nonce, encrypted) = rest.split_first_chunk::<NONCE_LEN>().ok_or(Unreadable::Altered)?;
    let aad = place.associated_data(&stored[..HEADER_LEN]);
    // Ids are short, so two keys can have the same one.
    let mut failure = Unreadable::UnknownKey(*id);
    for key in keys.iter().filter(|key| key.id == *id) {
        match key.cipher.decrypt(nonce.into(), Payload { msg: encrypted, aad: &aad }) {
            Ok(plain) => return Ok(plain.into()),
            Err(_) => failure = Unreadable::Altered,
        }
    }
    Err(failure)
}
