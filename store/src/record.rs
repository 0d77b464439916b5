//! What a store keeps under a key.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use crate::{Bytes, Moment};

/// What a [read](crate::Store::read) finds under a key.
#[derive(Clone, Debug)]
pub struct Record {
    pub(crate) now: Moment,
    pub(crate) version: Version,
    pub(crate) written_at: Option<SystemTime>,
    pub(crate) entries: Vec<Bytes>,
    pub(crate) log_ttl: Option<Duration>,
    pub(crate) card: Option<Card>,
}

impl Record {
    /// What is read where there is no record.
    pub fn absent(now: Moment) -> Self {
        Self::new(now, Version::ABSENT, None)
    }

    /// A record with no entries and no card so far.
    pub fn new(now: Moment, version: Version, written_at: Option<SystemTime>) -> Self {
        Self { now, version, written_at, entries: Vec::new(), log_ttl: None, card: None }
    }

    /// Adds the entries that were asked for, and the time that the log has left.
    #[must_use]
    pub fn with_log(self, entries: Vec<Bytes>, ttl: Option<Duration>) -> Self {
        Self { entries, log_ttl: ttl.filter(|_| self.version.log_len() > 0), ..self }
    }

    /// Adds the card, whose time to live is what the record has left.
    #[must_use]
    pub fn with_card(self, card: Option<Card>) -> Self {
        Self { card, ..self }
    }

    /// The store's time and the key's epoch when it was read.
    pub fn now(&self) -> Moment {
        self.now
    }

    /// The version, which has the whole log's length wherever the read started.
    pub fn version(&self) -> &Version {
        &self.version
    }

    /// The store's time at the last write. `None` if the record is absent, or was last written in format 1.
    pub fn written_at(&self) -> Option<SystemTime> {
        self.written_at
    }

    /// The log's entries, from the position at which the read started.
    pub fn entries(&self) -> &[Bytes] {
        &self.entries
    }

    /// As [`entries`](Self::entries), by value.
    pub fn into_entries(self) -> Vec<Bytes> {
        self.entries
    }

    /// The time that the log has left. `None` if it is empty or never expires.
    pub fn log_ttl(&self) -> Option<Duration> {
        self.log_ttl
    }

    /// The card with its labels, and the time that it has left.
    pub fn card(&self) -> Option<&Card> {
        self.card.as_ref()
    }
}

/// A value that every write changes: the log's length, and a nonce that the store picks.
///
/// A key never has the same nonce twice, even after its record was removed or lost. A random one will do. When a log
/// expires before its card, the length becomes 0 and the nonce stays.
#[derive(Clone, Debug, Eq)]
pub struct Version {
    log_len: u64,
    nonce: u64,
    /// The labels that the record has at this version, if its store can use them to spare the next write a lookup.
    #[cfg(feature = "redis")]
    labels: Option<Arc<[Label]>>,
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        (self.log_len, self.nonce) == (other.log_len, other.nonce)
    }
}

impl Version {
    /// The version of a key that has no record.
    pub const ABSENT: Self = Self::new(0, 0);

    /// A write never gives the nonce 0, which is for absent records and for logs of format 1.
    pub const fn new(log_len: u64, nonce: u64) -> Self {
        Self {
            log_len,
            nonce,
            #[cfg(feature = "redis")]
            labels: None,
        }
    }

    /// How many entries the log has.
    pub const fn log_len(&self) -> u64 {
        self.log_len
    }

    /// What tells it from other versions of the same length.
    pub const fn nonce(&self) -> u64 {
        self.nonce
    }

    #[cfg(feature = "redis")]
    pub(crate) fn with_labels(self, labels: &[Label]) -> Self {
        Self { labels: (!labels.is_empty()).then(|| labels.into()), ..self }
    }

    #[cfg(feature = "redis")]
    pub(crate) fn labels(&self) -> &[Label] {
        self.labels.as_deref().unwrap_or_default()
    }
}

/// A record's one small value, which each write replaces, and the labels under which it is found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Card {
    pub(crate) value: Bytes,
    pub(crate) labels: Vec<Label>,
    pub(crate) ttl: Option<Duration>,
}

impl Card {
    /// A card that stays for `ttl`, or for ever, and at least as long as its log.
    pub fn new(value: impl Into<Bytes>, ttl: Option<Duration>) -> Self {
        Self { value: value.into(), labels: Vec::new(), ttl }
    }

    /// Adds a label, or changes its rank. A rank above [`Label::MAX_RANK`] counts as that.
    #[must_use]
    pub fn label(mut self, name: impl Into<Arc<str>>, rank: u64) -> Self {
        let label = Label { name: name.into(), rank: rank.min(Label::MAX_RANK) };
        match self.labels.binary_search_by(|other| other.name.cmp(&label.name)) {
            Ok(at) => self.labels[at] = label,
            Err(at) => self.labels.insert(at, label),
        }
        self
    }

    /// The same card with another time to live.
    #[must_use]
    pub fn with_ttl(self, ttl: Option<Duration>) -> Self {
        Self { ttl, ..self }
    }

    /// The value, which is opaque to the store.
    pub fn value(&self) -> &Bytes {
        &self.value
    }

    /// The labels, in the order of their names. No name is there twice.
    pub fn labels(&self) -> &[Label] {
        &self.labels
    }

    /// Its time to live. `None` is for ever.
    pub fn ttl(&self) -> Option<Duration> {
        self.ttl
    }
}

/// A name under which a record is found, and the record's rank among those that have it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    pub(crate) name: Arc<str>,
    pub(crate) rank: u64,
}

impl Label {
    /// The highest rank. It is exact as a double, and has room for a time in microseconds.
    pub const MAX_RANK: u64 = (1 << 53) - 1;

    /// The name, which is opaque to the store apart from its [group](crate::Store#groups).
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The rank.
    pub fn rank(&self) -> u64 {
        self.rank
    }
}

/// The [group](crate::Store#groups) of a key or a label.
pub(crate) fn group_of(name: &str) -> Option<usize> {
    let [digit, b':', ..] = name.as_bytes() else { return None };
    b"0123456789abcdef".iter().position(|known| known == digit)
}
