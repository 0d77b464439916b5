//! A wrapper that encrypts what passes through it to any store and bus.

mod envelope;
mod key;
mod rewrite;

use std::{sync::Arc, time::Duration};

use self::envelope::{Place, Unreadable};
pub use self::key::{EncryptionKey, InvalidKey};
use crate::{Append, Bus, Bytes, Epoch, Keys, Store, StoreError, Subscription, async_trait};

/// A store and bus whose entries and messages are encrypted with XChaCha20-Poly1305.
///
/// An entry opens only in its own log and at its own position, and a message only on its own
/// channel. Logs' keys, channels' names, sizes and times stay visible.
///
/// ```
/// # use mrtr_store::{Encrypted, MemoryStore};
/// # let (new, old) = ("5f".repeat(32), "a0".repeat(32));
/// let store = Encrypted::new(MemoryStore::new(), new.parse()?).also_read_with([old.parse()?]);
/// # Ok::<(), mrtr_store::InvalidKey>(())
/// ```
#[derive(Clone, Debug)]
pub struct Encrypted<S> {
    inner: S,
    policy: Arc<Policy>,
}

/// What an [`Encrypted`] store does about entries and messages that are not encrypted.
///
/// To encrypt a store that has live calls, roll out `ReadAndWrite`, then `Read`, then `Refuse`.
/// Replicas work together if they are at most one of those steps apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Plaintext {
    /// Reading a plain entry is an error.
    #[default]
    Refuse,
    /// Reads both kinds, and writes encrypted.
    Read,
    /// Reads both kinds, and writes plain, for the sake of replicas that have no key yet.
    ReadAndWrite,
}

#[derive(Clone, Debug)]
struct Policy {
    /// Never empty. The first key encrypts, and all of them decrypt.
    keys: Vec<EncryptionKey>,
    plaintext: Plaintext,
}

impl<S> Encrypted<S> {
    /// Encrypts with `key`, and refuses whatever was not encrypted with it.
    pub fn new(inner: S, key: EncryptionKey) -> Self {
        Self { inner, policy: Arc::new(Policy { keys: vec![key], plaintext: Plaintext::default() }) }
    }

    /// Adds keys that only decrypt: a new key that is being rolled out, or an old one that is being retired.
    #[must_use]
    pub fn also_read_with(mut self, keys: impl IntoIterator<Item = EncryptionKey>) -> Self {
        Arc::make_mut(&mut self.policy).keys.extend(keys);
        self
    }

    /// Sets what is done about plain entries and messages. The default is [`Plaintext::Refuse`].
    #[must_use]
    pub fn plaintext(mut self, plaintext: Plaintext) -> Self {
        Arc::make_mut(&mut self.policy).plaintext = plaintext;
        self
    }
}

impl Policy {
    fn seal(&self, place: Place<'_>, plain: &Bytes) -> Result<Bytes, StoreError> {
        // Plain bytes that look like an envelope would be misread, so those are always encrypted.
        if self.plaintext == Plaintext::ReadAndWrite && !envelope::is_marked(plain) {
            return Ok(plain.clone());
        }
        envelope::seal(&self.keys[0], place, plain)
    }

    fn open(&self, place: Place<'_>, stored: Bytes) -> Result<Bytes, Unreadable> {
        match envelope::open(&self.keys, place, &stored) {
            Err(Unreadable::Plain) if self.plaintext != Plaintext::Refuse => Ok(stored),
            opened => opened,
        }
    }

    fn seal_entries(&self, log: &str, first: u64, entries: &[Bytes]) -> Result<Vec<Bytes>, StoreError> {
        let place = |offset| Place::Entry { log, position: first.saturating_add(offset) };
        entries.iter().zip(0..).map(|(entry, offset)| self.seal(place(offset), entry)).collect()
    }

    fn open_entries(&self, log: &str, first: u64, entries: Vec<Bytes>) -> Result<Vec<Bytes>, StoreError> {
        let open = |(entry, position)| {
            self.open(Place::Entry { log, position }, entry)
                .map_err(|why| StoreError::lasting(format!("entry {position} of the log {log:?} {why}")))
        };
        entries.into_iter().zip(first..=u64::MAX).map(open).collect()
    }
}

#[async_trait]
impl<S: Store> Store for Encrypted<S> {
    async fn read(&self, key: &str, from: u64) -> Result<Vec<Bytes>, StoreError> {
        self.policy.open_entries(key, from, self.inner.read(key, from).await?)
    }

    async fn append(
        &self,
        key: &str,
        expected_len: u64,
        entries: &[Bytes],
        ttl: Option<Duration>,
    ) -> Result<Append, StoreError> {
        self.inner.append(key, expected_len, &self.policy.seal_entries(key, expected_len, entries)?, ttl).await
    }

    async fn remove(&self, key: &str) -> Result<(), StoreError> {
        self.inner.remove(key).await
    }

    async fn read_with_epoch(&self, key: &str, from: u64) -> Result<(Vec<Bytes>, Option<Epoch>), StoreError> {
        let (entries, epoch) = self.inner.read_with_epoch(key, from).await?;
        Ok((self.policy.open_entries(key, from, entries)?, epoch))
    }

    async fn append_in(
        &self,
        epoch: Epoch,
        key: &str,
        expected_len: u64,
        entries: &[Bytes],
        ttl: Option<Duration>,
    ) -> Result<Append, StoreError> {
        let entries = self.policy.seal_entries(key, expected_len, entries)?;
        self.inner.append_in(epoch, key, expected_len, &entries, ttl).await
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Keys, StoreError> {
        self.inner.list(prefix, cursor).await
    }

    async fn time_left(&self, key: &str) -> Result<Option<Duration>, StoreError> {
        self.inner.time_left(key).await
    }
}

#[async_trait]
impl<B: Bus> Bus for Encrypted<B> {
    async fn publish(&self, channel: &str, message: Bytes) -> Result<(), StoreError> {
        self.inner.publish(channel, self.policy.seal(Place::Message { channel }, &message)?).await
    }

    /// A message that cannot be read has been missed, so it ends the subscription. The next
    /// subscription starts after it, and cannot meet it again.
    async fn subscribe(&self, channel: &str) -> Result<Subscription, StoreError> {
        let mut subscription = self.inner.subscribe(channel).await?;
        let (policy, channel) = (self.policy.clone(), channel.to_owned());
        Ok(Subscription::new(async_stream::stream! {
            while let Some(message) = subscription.next().await {
                match policy.open(Place::Message { channel: &channel }, message) {
                    Ok(message) => yield message,
                    Err(why) => {
                        tracing::warn!("a message on the channel {channel:?} {why}");
                        break;
                    }
                }
            }
        }))
    }
}
