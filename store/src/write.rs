//! A change to one record, with its conditions.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use crate::{Bytes, Card, Epoch, Label, Moment, StoreError, Version, record::group_of};

/// A change to one record, which is made whole or not at all.
///
/// It says all that the record will be. So the card and its labels go unless the write has a card, and both expiries
/// start again. A record that is left with no entries and no card is removed.
///
/// ```
/// # use std::time::Duration;
/// # use mrtr_store::{Card, Version, Write};
/// let (hour, week) = (Duration::from_secs(3600), Duration::from_secs(7 * 86400));
/// let create = Write::append(&Version::ABSENT, ["asked".into()], Some(hour))
///     .with_card(Card::new("waiting", Some(week)).label("open:ada", 0))
///     .if_fewer_than(10_000, "open:ada");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Write {
    expected_len: Option<u64>,
    expected_version: Option<Version>,
    epoch: Option<Epoch>,
    deadline: Option<SystemTime>,
    pub(crate) limits: Vec<Limit>,
    position: u64,
    pub(crate) entries: Vec<Bytes>,
    log_ttl: Option<Duration>,
    pub(crate) card: Option<Card>,
}

/// A condition: fewer than so many other records have a label.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    label: Arc<str>,
    pub(crate) fewer_than: u64,
}

/// What became of a write. Only `Written` changes anything.
///
/// If several conditions fail, it is the first of them in the order given here.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
#[non_exhaustive]
pub enum WriteOutcome {
    /// The record now has this version, which is [`Version::ABSENT`] if it was removed.
    Written(Version),
    /// The key is in another epoch, or in none.
    OtherEpoch,
    /// The record has another version, or its log another length.
    Conflict,
    /// The store's time is past the deadline.
    TooLate,
    /// The limit with this index has been reached.
    AtLimit(usize),
}

impl WriteOutcome {
    /// Whether the write was made.
    pub fn is_written(&self) -> bool {
        matches!(self, Self::Written(_))
    }
}

impl Write {
    /// Adds `entries`, which may be none, if the record has this version. The log then expires after `ttl`, or never.
    pub fn append(version: &Version, entries: impl Into<Vec<Bytes>>, ttl: Option<Duration>) -> Self {
        Self { expected_version: Some(version.clone()), ..Self::append_at(version.log_len(), entries, ttl) }
    }

    /// As [`append`](Self::append), at any version whose log has this length. It suits a log without a card, whose
    /// writers should not conflict with those who only renew it.
    pub fn append_at(log_len: u64, entries: impl Into<Vec<Bytes>>, ttl: Option<Duration>) -> Self {
        Self { expected_len: Some(log_len), position: log_len, ..Self::replace(None, entries, ttl) }
    }

    /// Puts `entries` in place of the whole log, if the record has this version, or at any for `None`.
    pub fn replace(version: Option<&Version>, entries: impl Into<Vec<Bytes>>, ttl: Option<Duration>) -> Self {
        Self {
            expected_len: version.map(Version::log_len),
            expected_version: version.cloned(),
            epoch: None,
            deadline: None,
            limits: Vec::new(),
            position: 0,
            entries: entries.into(),
            log_ttl: ttl,
            card: None,
        }
    }

    /// Removes the record if it has this version, or at any for `None`.
    pub fn remove(version: Option<&Version>) -> Self {
        Self::replace(version, [], None)
    }

    /// Gives the record this card and its labels.
    pub fn with_card(self, card: impl Into<Option<Card>>) -> Self {
        Self { card: card.into(), ..self }
    }

    /// Requires the key to be in this epoch. `None` requires nothing.
    pub fn if_in(self, epoch: impl Into<Option<Epoch>>) -> Self {
        Self { epoch: epoch.into(), ..self }
    }

    /// Requires the store's time to be no later than this.
    pub fn if_not_after(self, deadline: SystemTime) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    /// Requires that fewer than `records` have the label, not counting this one. A write can have several limits.
    pub fn if_fewer_than(mut self, records: u64, label: impl Into<Arc<str>>) -> Self {
        self.limits.push(Limit { label: label.into(), fewer_than: records });
        self
    }
}

/// What a backend needs of a write.
impl Write {
    /// The first condition that fails, for a record that has `version`. `others` counts the records that have a
    /// label, leaving out this one.
    pub fn refusal(&self, now: Moment, version: &Version, mut others: impl FnMut(&str) -> u64) -> Option<WriteOutcome> {
        let differs = |expected: Option<u64>, actual| expected.is_some_and(|expected| expected != actual);
        if self.epoch.is_some() && self.epoch != now.epoch() {
            Some(WriteOutcome::OtherEpoch)
        } else if differs(self.expected_len, version.log_len()) || differs(self.expected_nonce(), version.nonce()) {
            Some(WriteOutcome::Conflict)
        } else if self.deadline.is_some_and(|deadline| now.time() > deadline) {
            Some(WriteOutcome::TooLate)
        } else {
            self.limits.iter().position(|limit| others(&limit.label) >= limit.fewer_than).map(WriteOutcome::AtLimit)
        }
    }

    /// The epoch that the key must be in.
    pub fn epoch(&self) -> Option<Epoch> {
        self.epoch
    }

    /// The length that the log must have.
    pub fn expected_len(&self) -> Option<u64> {
        self.expected_len
    }

    /// The nonce that the record's version must have.
    pub fn expected_nonce(&self) -> Option<u64> {
        self.expected_version.as_ref().map(Version::nonce)
    }

    /// The latest time at which it may be made.
    pub fn deadline(&self) -> Option<SystemTime> {
        self.deadline
    }

    /// The limits, in the order in which they are checked.
    pub fn limits(&self) -> &[Limit] {
        &self.limits
    }

    /// Where the first entry goes: the log's length, or 0 if the log is replaced. The log is cut to this length first.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The entries to add.
    pub fn entries(&self) -> &[Bytes] {
        &self.entries
    }

    /// The card that the record will have.
    pub fn card(&self) -> Option<&Card> {
        self.card.as_ref()
    }

    /// The log's time to live. `None` is for ever.
    pub fn log_ttl(&self) -> Option<Duration> {
        self.log_ttl
    }

    /// The time to live of the record, with its card and labels: the longer of the log's and the card's.
    pub fn record_ttl(&self) -> Option<Duration> {
        match &self.card {
            None => self.log_ttl,
            Some(card) if self.new_len() == 0 => card.ttl,
            Some(card) => Some(card.ttl?.max(self.log_ttl?)),
        }
    }

    /// Whether it leaves no record.
    pub fn removes(&self) -> bool {
        self.new_len() == 0 && self.card.is_none()
    }

    /// The version that it leaves, given the nonce that the store has picked.
    pub fn new_version(&self, nonce: u64) -> Version {
        if self.removes() { Version::ABSENT } else { Version::new(self.new_len(), nonce) }
    }

    #[cfg(feature = "redis")]
    pub(crate) fn expected_version(&self) -> Option<&Version> {
        self.expected_version.as_ref()
    }

    /// The labels that the record will have.
    pub fn labels(&self) -> &[Label] {
        self.card.as_ref().map_or(&[], Card::labels)
    }

    pub(crate) fn new_len(&self) -> u64 {
        self.position.saturating_add(self.entries.len() as u64)
    }

    /// The log's time to live, if it expires before the record.
    #[cfg(any(feature = "postgres", feature = "sqlite"))]
    pub(crate) fn early_log_ttl(&self) -> Option<Duration> {
        self.log_ttl.filter(|_| self.new_len() > 0 && self.log_ttl != self.record_ttl())
    }

    /// Refuses what the rules of groups forbid. Every store here does, so that a test on one holds for all.
    pub(crate) fn check_groups(&self, key: &str) -> Result<(), StoreError> {
        const LONGEST: usize = 255;
        let given = self.labels().iter().map(|label| &label.name);
        let mut labels = given.chain(self.limits.iter().map(|limit| &limit.label));
        let rule = match group_of(key) {
            _ if self.card.is_none() && self.limits.is_empty() => return Ok(()),
            None => "a key with a card or a limit starts with a group, such as `7:`",
            _ if key.len() > LONGEST || labels.clone().any(|label| label.len() > LONGEST) => {
                "labels, and keys that have a card, are at most 255 bytes long"
            }
            own if labels.any(|label| group_of(label).is_some_and(|group| Some(group) != own)) => {
                "a label that starts with a group is only for that group's keys"
            }
            _ => return Ok(()),
        };
        Err(StoreError::lasting(format!("cannot write {key:?}: {rule}")))
    }
}

impl Limit {
    /// The label whose records are counted.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// The write is refused if there are this many.
    pub fn fewer_than(&self) -> u64 {
        self.fewer_than
    }
}
