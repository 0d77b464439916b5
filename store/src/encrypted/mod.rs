//! A wrapper that encrypts what passes through it to any store and bus.

mod envelope;
mod key;
mod rewrite;

use std::sync::Arc;

use self::envelope::{Place, Unreadable};
pub use self::key::{EncryptionKey, InvalidKey};
use crate::{
    Bus, Bytes, Found, Keys, Moment, Record, Search, Store, StoreError, Subscription, Write, WriteOutcome, async_trait,
};

/// A store and bus whose entries, cards and messages are encrypted with XChaCha20-Poly1305.
///
/// An entry opens only in its own log and at its own position, a card only under its own key, and a message only on
/// its own channel. Keys, labels and their ranks, channels' names, sizes and times stay visible.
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

/// What an [`Encrypted`] store does about entries, cards and messages that are not encrypted.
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

    /// Sets what is done about plain entries, cards and messages. The default is [`Plaintext::Refuse`].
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

    fn open_card(&self, key: &str, card: Bytes) -> Result<Bytes, StoreError> {
        self.open(Place::Card { key }, card).map_err(|why| StoreError::lasting(format!("the card of {key:?} {why}")))
    }
}

#[async_trait]
impl<S: Store> Store for Encrypted<S> {
    async fn read(&self, key: &str, from: u64) -> Result<Record, StoreError> {
        let mut record = self.inner.read(key, from).await?;
        record.entries = self.policy.open_entries(key, from, record.entries)?;
        if let Some(card) = &mut record.card {
            card.value = self.policy.open_card(key, card.value.clone())?;
        }
        Ok(record)
    }

    async fn write(&self, key: &str, write: &Write) -> Result<(WriteOutcome, Moment), StoreError> {
        let mut sealed = write.clone();
        sealed.entries = self.policy.seal_entries(key, write.position(), write.entries())?;
        if let Some(card) = &mut sealed.card {
            card.value = self.policy.seal(Place::Card { key }, &card.value)?;
        }
        self.inner.write(key, &sealed).await
    }

    async fn find(&self, search: &Search) -> Result<Found, StoreError> {
        let mut found = self.inner.find(search).await?;
        for hit in &mut found.hits {
            if let Ok(card) = hit.card() {
                hit.card = self.policy.open_card(hit.key(), card.clone());
            }
        }
        Ok(found)
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Keys, StoreError> {
        self.inner.list(prefix, cursor).await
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
