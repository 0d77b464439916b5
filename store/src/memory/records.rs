//! The memory store's records, indexed by key, by label and by expiry.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, SystemTime},
};

use foldhash::HashMap;
use tokio::time::Instant;

use super::roll::Roll;
use crate::{
    Bytes, Card, Cursor, Epoch, Found, Hit, Label, Moment, Record, Search, StoreError, Version, Write, WriteOutcome,
};

/// How many records one piece of a sweep looks at, which bounds how long it holds the lock.
const SWEPT_AT_ONCE: usize = 1024;
/// What the maps and the allocator spend on a record, and on an entry or a label, beyond their bytes.
const RECORD_OVERHEAD: usize = 384;
const ITEM_OVERHEAD: usize = 64;

pub struct Records {
    limit: usize,
    bytes: usize,
    /// The store's clock starts at the system's time and then follows tokio's, so that a test can pause it.
    pub started: (SystemTime, Instant),
    /// How far a test has set the clock forward.
    pub skipped: Duration,
    /// The count of writes, which is the last one's nonce.
    writes: u64,
    by_key: HashMap<Arc<str>, Stored>,
    by_label: HashMap<Arc<str>, BTreeSet<Cursor>>,
    by_expiry: BTreeSet<(Instant, Arc<str>)>,
    pub epoch: Option<Epoch>,
    pub roll: Roll,
    pub sweeper: Option<tokio::task::JoinHandle<()>>,
}

struct Stored {
    key: Arc<str>,
    /// The entries, each in its own buffer. One growing buffer would be smaller, but each reallocation leaves a hole in
    /// the heap, and those slow glibc's allocator down.
    entries: Vec<Bytes>,
    card: Option<Card>,
    nonce: u64,
    written: Instant,
    log_expiry: Option<Instant>,
    expiry: Option<Instant>,
    /// The time under which it is filed in `by_expiry`. It is never after either expiry. A renewal leaves it alone, and
    /// the sweep files the record again when this time comes.
    filed: Option<Instant>,
    /// Its place in the roll.
    place: usize,
}

impl Stored {
    fn version(&self) -> Version {
        Version::new(self.entries.len() as u64, self.nonce)
    }

    /// Files it under its next expiry, unless it is filed earlier.
    fn file(&mut self, by_expiry: &mut BTreeSet<(Instant, Arc<str>)>) {
        let next = self.log_expiry.or(self.expiry);
        if let Some(next) = next.filter(|next| self.filed.is_none_or(|filed| *next < filed)) {
            if let Some(filed) = self.filed.replace(next) {
                by_expiry.remove(&(filed, self.key.clone()));
            }
            by_expiry.insert((next, self.key.clone()));
        }
    }
}

fn labels(card: Option<&Card>) -> &[Label] {
    card.map_or(&[], Card::labels)
}

fn weight(entries: &[Bytes], card: Option<&Card>) -> usize {
    let items = entries.iter().chain(card.map(Card::value)).map(Bytes::len);
    items.chain(labels(card).iter().map(|label| label.name.len())).map(|size| size + ITEM_OVERHEAD).sum()
}

impl Records {
    pub fn new(limit: usize) -> Self {
        let (by_key, by_label, by_expiry, roll) = Default::default();
        let started = (SystemTime::now(), Instant::now());
        Self {
            limit,
            bytes: 0,
            started,
            skipped: Duration::ZERO,
            writes: 0,
            by_key,
            by_label,
            by_expiry,
            epoch: None,
            roll,
            sweeper: None,
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn will_expire(&self) -> bool {
        !self.by_expiry.is_empty()
    }

    pub fn shrink_to_fit(&mut self) {
        self.by_key.shrink_to_fit();
        self.by_label.shrink_to_fit();
        self.roll.shrink_to_fit();
    }

    fn moment(&self, instant: Instant) -> Moment {
        Moment::new(self.started.0 + (instant - self.started.1), self.epoch)
    }

    pub fn read(&self, key: &str, from: u64, now: Instant) -> Record {
        let Some(stored) = self.by_key.get(key) else { return Record::absent(self.moment(now)) };
        let left = |expiry: Option<Instant>| expiry.map(|expiry| expiry - now);
        let entries = usize::try_from(from).ok().and_then(|from| stored.entries.get(from..)).unwrap_or_default();
        Record::new(self.moment(now), stored.version(), Some(self.moment(stored.written).time()))
            .with_log(entries.to_vec(), left(stored.log_expiry))
            .with_card(stored.card.clone().map(|card| card.with_ttl(left(stored.expiry))))
    }

    pub fn write(&mut self, key: &str, write: &Write, now: Instant) -> Result<(WriteOutcome, Moment), StoreError> {
        let (moment, old) = (self.moment(now), self.by_key.get(key));
        let others = |name: &str| {
            let own = labels(old.and_then(|old| old.card.as_ref())).iter().filter(|label| label.name() == name);
            (self.by_label.get(name).map_or(0, BTreeSet::len) - own.count()) as u64
        };
        if let Some(refusal) = write.refusal(moment, &old.map_or(Version::ABSENT, Stored::version), others) {
            return Ok((refusal, moment));
        }
        if write.removes() {
            self.remove(key);
        } else if old.is_none() && self.bytes + weight(write.entries(), write.card()) > self.limit {
            return Err(StoreError::full(format!(
                "the memory store has reached its limit of {} bytes (MemoryStore::with_limit)",
                self.limit
            )));
        } else {
            self.put(key, write, now);
        }
        Ok((WriteOutcome::Written(write.new_version(self.writes)), moment))
    }

    fn put(&mut self, key: &str, write: &Write, now: Instant) {
        let stored = match self.by_key.get_mut(key) {
            Some(stored) => stored,
            None => {
                self.bytes += RECORD_OVERHEAD + key.len();
                let (key, (entries, card, nonce, log_expiry, expiry, filed)) = (Arc::from(key), Default::default());
                let place = self.roll.enter(Arc::clone(&key));
                let new = Stored { key, entries, card, nonce, written: now, log_expiry, expiry, filed, place };
                self.by_key.entry(new.key.clone()).or_insert(new)
            }
        };
        let kept = write.position() as usize;
        self.bytes += weight(write.entries(), write.card());
        self.bytes -= weight(&stored.entries[kept..], stored.card.as_ref());
        stored.entries.truncate(kept);
        stored.entries.extend_from_slice(write.entries());
        relabel(&mut self.by_label, &stored.key, labels(stored.card.as_ref()), write.labels());
        self.writes += 1;
        (stored.card, stored.nonce, stored.written) = (write.card().cloned(), self.writes, now);
        let after = |ttl: Option<Duration>| now.checked_add(ttl?);
        stored.log_expiry = after(write.log_ttl()).filter(|_| !stored.entries.is_empty());
        stored.expiry = after(write.record_ttl());
        stored.file(&mut self.by_expiry);
    }

    fn remove(&mut self, key: &str) {
        let Some(stored) = self.by_key.remove(key) else { return };
        self.bytes -= RECORD_OVERHEAD + key.len() + weight(&stored.entries, stored.card.as_ref());
        self.roll.vacate(stored.place);
        relabel(&mut self.by_label, &stored.key, labels(stored.card.as_ref()), &[]);
        if let Some(filed) = stored.filed {
            self.by_expiry.remove(&(filed, stored.key));
        }
    }

    pub fn find(&self, search: &Search, now: Instant) -> Found {
        let (now, none) = (self.moment(now), BTreeSet::new());
        let places = self.by_label.get(search.label()).unwrap_or(&none);
        let mut wanted = places.range(search.range());
        let wanted = std::iter::from_fn(|| if search.is_descending() { wanted.next_back() } else { wanted.next() });
        let hit = |place: &Cursor| {
            let stored = &self.by_key[place.key()];
            let card = stored.card.as_ref().map(|card| card.value.clone()).unwrap_or_default();
            Hit::new(place.clone(), card, stored.version(), self.moment(stored.written).time(), now)
        };
        Found::new(search, wanted.take(search.to_fetch()).map(hit).collect(), places.len() as u64, now)
    }

    /// Frees some of what has expired, and says whether that was all.
    pub fn sweep(&mut self, now: Instant) -> bool {
        for _ in 0..SWEPT_AT_ONCE {
            if self.by_expiry.first().is_none_or(|(filed, _)| *filed > now) {
                return true;
            }
            let Some(stored) = self.by_expiry.pop_first().and_then(|(_, key)| self.by_key.get_mut(&key)) else {
                continue;
            };
            stored.filed = None;
            if stored.expiry.is_some_and(|expiry| expiry <= now) {
                let key = stored.key.clone();
                self.remove(&key);
                continue;
            }
            if stored.log_expiry.take_if(|expiry| *expiry <= now).is_some() {
                self.bytes -= weight(&std::mem::take(&mut stored.entries), None);
            }
            stored.file(&mut self.by_expiry);
        }
        false
    }
}

fn relabel(by_label: &mut HashMap<Arc<str>, BTreeSet<Cursor>>, key: &Arc<str>, old: &[Label], new: &[Label]) {
    for Label { name, rank } in old.iter().filter(|label| !new.contains(label)) {
        let Some(places) = by_label.get_mut(name) else { continue };
        places.remove(&Cursor::new(*rank, key.clone()));
        if places.is_empty() {
            by_label.remove(name);
        }
    }
    for Label { name, rank } in new.iter().filter(|label| !old.contains(label)) {
        by_label.entry(name.clone()).or_default().insert(Cursor::new(*rank, key.clone()));
    }
}
