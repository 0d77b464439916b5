//! The secret that entries and messages are encrypted with.

use std::{fmt, str::FromStr};

use chacha20poly1305::{KeyInit, XChaCha20Poly1305};

pub const ID_LEN: usize = 4;
const ID_CONTEXT: &str = "mrtr-store encryption 1 key id";

/// A key of 32 random bytes for [`Encrypted`](super::Encrypted). `openssl rand -hex 32` makes one.
///
/// ```
/// # use mrtr_store::EncryptionKey;
/// # let setting = "5f".repeat(32);
/// let key: EncryptionKey = setting.parse()?;
/// # Ok::<(), mrtr_store::InvalidKey>(())
/// ```
#[derive(Clone)]
pub struct EncryptionKey {
    /// Stored with what the key encrypts, so that a missing key can be told from an altered entry.
    pub(super) id: [u8; ID_LEN],
    pub(super) cipher: XChaCha20Poly1305,
}

impl From<[u8; 32]> for EncryptionKey {
    fn from(bytes: [u8; 32]) -> Self {
        let digest = blake3::derive_key(ID_CONTEXT, &bytes);
        Self { id: std::array::from_fn(|i| digest[i]), cipher: XChaCha20Poly1305::new(&bytes.into()) }
    }
}

/// Parses 64 hexadecimal digits in either case, and ignores whitespace around them.
impl FromStr for EncryptionKey {
    type Err = InvalidKey;

    fn from_str(text: &str) -> Result<Self, InvalidKey> {
        let (text, mut bytes) = (text.trim(), [0; 32]);
        if let Some(index) = text.chars().position(|character| !character.is_ascii_hexdigit()) {
            return Err(InvalidKey(format!("character {} of this one is not such a digit", index + 1)));
        }
        hex::decode_to_slice(text, &mut bytes).map_err(|_| InvalidKey(format!("this one has {}", text.len())))?;
        Ok(bytes.into())
    }
}

/// Shows the key's id, which is what errors call it by.
impl fmt::Debug for EncryptionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EncryptionKey").field("id", &hex::encode(self.id)).finish_non_exhaustive()
    }
}

/// Why a text is not an [`EncryptionKey`]. It never quotes the text.
#[derive(Clone, Debug, thiserror::Error)]
#[error("an encryption key is 64 hexadecimal digits, but {0}; `openssl rand -hex 32` makes one")]
pub struct InvalidKey(String);
