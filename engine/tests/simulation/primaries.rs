//! One shard of the store: a primary that can be replaced, at any moment, by one that lacks its latest writes.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use fastrand::Rng;
use mrtr::store::{self, Bytes, Card, Cursor, Epoch, Found, Hit, Record, Search, Version, Write, WriteOutcome};
use tokio::time::Instant;

#[derive(Clone)]
struct Stored {
    entries: Vec<Bytes>,
    card: Option<Card>,
    written: SystemTime,
    log_expiry: Option<SystemTime>,
    expiry: Option<SystemTime>,
    nonce: u64,
}

#[derive(Clone, Default)]
struct Primary {
    records: BTreeMap<String, Stored>,
    /// For each write, the record as it was before.
    undo: Vec<(String, Option<Stored>)>,
}

/// A point in one primary's history.
#[derive(Clone, Copy)]
pub struct Point {
    primary: usize,
    writes: usize,
}

/// Every primary that a shard has had. Each has an epoch of its own.
pub struct Primaries {
    all: Vec<Primary>,
    first_epoch: u128,
    /// Until then a replica may go on using an old one.
    split_until: Instant,
    writes: u64,
    /// What the shard's clock said at some instant.
    clock: (SystemTime, Instant),
}

impl Primaries {
    pub fn new(first_epoch: u128) -> Self {
        let clock = (SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000), Instant::now());
        Self { all: vec![Primary::default()], first_epoch, split_until: Instant::now(), writes: 0, clock }
    }

    pub fn have_failed_over(&self) -> bool {
        self.all.len() > 1
    }

    /// The new primary is a copy of the last, or of the one before that, without some of its writes.
    pub fn fail_over(&mut self, random: &mut Rng) {
        let skipped = usize::from(self.have_failed_over() && random.u8(..8) == 0);
        let Point { primary, writes } = self.now(self.all.len() - 1 - skipped);
        let most_lost = random.choice([0, 1, 3, 8, 25]).unwrap();
        let writes = writes.saturating_sub(random.usize(..=most_lost));
        self.fail_over_to(Point { primary, writes }, random);
    }

    pub fn now(&self, primary: usize) -> Point {
        Point { primary, writes: self.all[primary].undo.len() }
    }

    pub fn latest(&self) -> Point {
        self.now(self.all.len() - 1)
    }

    pub fn fail_over_to(&mut self, point: Point, random: &mut Rng) {
        let mut new = self.all[point.primary].clone();
        for (key, before) in new.undo.drain(point.writes..).rev() {
            match before {
                Some(before) => new.records.insert(key, before),
                None => new.records.remove(&key),
            };
        }
        self.all.push(new);
        self.split_until = Instant::now() + Duration::from_millis(random.choice([0, 0, 500, 15_000]).unwrap());
    }

    /// The latest primary, if every replica's next operation goes to it.
    pub fn agreed(&self) -> Option<usize> {
        (Instant::now() >= self.split_until).then_some(self.all.len() - 1)
    }

    pub fn end_split(&mut self) {
        self.split_until = Instant::now();
    }

    /// The primary for the next operation of a replica that last used this one.
    pub fn pick(&self, last_used: usize, random: &mut Rng) -> usize {
        let stays = Instant::now() < self.split_until && random.u8(..8) > 0;
        if stays { last_used } else { self.all.len() - 1 }
    }

    pub fn is_split(&self, primary: usize) -> bool {
        primary + 1 < self.all.len()
    }

    fn time(&self) -> SystemTime {
        self.clock.0 + self.clock.1.elapsed()
    }

    /// What has expired stays so when the clock goes back.
    pub fn jump(&mut self, by: Duration, is_forward: bool) {
        let now = self.time();
        for primary in &mut self.all {
            primary.records.retain(|_, stored| stored.expiry.is_none_or(|expiry| now < expiry));
            let expired = primary.records.values_mut().filter(|it| it.log_expiry.is_some_and(|expiry| expiry <= now));
            expired.for_each(|stored| stored.entries.clear());
        }
        self.clock.0 = if is_forward { self.clock.0 + by } else { self.clock.0 - by };
    }

    pub fn moment(&self, primary: usize) -> store::Moment {
        store::Moment::new(self.time(), Some(Epoch::new(self.first_epoch + primary as u128)))
    }

    fn live(&self, primary: usize) -> impl Iterator<Item = (&String, &Stored)> {
        let now = self.time();
        self.all[primary].records.iter().filter(move |(_, stored)| stored.expiry.is_none_or(|expiry| now < expiry))
    }

    fn labelled<'a>(&'a self, primary: usize, label: &'a str) -> impl Iterator<Item = (u64, &'a String, &'a Stored)> {
        self.live(primary).filter_map(move |(key, stored)| {
            Some((stored.card.as_ref()?.labels().iter().find(|it| it.name() == label)?.rank(), key, stored))
        })
    }

    pub fn read(&self, primary: usize, key: &str, from: u64) -> Record {
        let (now, moment) = (self.time(), self.moment(primary));
        let Some((_, stored)) = self.live(primary).find(|(other, _)| *other == key) else {
            return Record::absent(moment);
        };
        let log = if stored.log_expiry.is_none_or(|expiry| now < expiry) { &stored.entries[..] } else { &[] };
        let left = stored.log_expiry.and_then(|expiry| expiry.duration_since(now).ok());
        Record::new(moment, Version::new(log.len() as u64, stored.nonce), Some(stored.written))
            .with_log(log.iter().skip(from as usize).cloned().collect(), left)
            .with_card(stored.card.clone())
    }

    pub fn find(&self, primary: usize, search: &Search) -> Found {
        let (all, range) = (Vec::from_iter(self.labelled(primary, search.label())), search.range());
        let mut wanted: Vec<_> =
            all.iter().filter(|(rank, key, _)| range.contains(&Cursor::new(*rank, key.as_str()))).collect();
        wanted.sort_by_key(|(rank, key, _)| (*rank, *key));
        if search.is_descending() {
            wanted.reverse();
        }
        let hit = |(rank, key, stored): &(u64, &String, &Stored)| {
            let (card, version) =
                (stored.card.as_ref().unwrap().value().clone(), self.read(primary, key, u64::MAX).version().clone());
            Hit::new(Cursor::new(*rank, key.as_str()), card, version, stored.written, self.moment(primary))
        };
        Found::new(
            search,
            wanted.into_iter().take(search.to_fetch()).map(hit).collect(),
            all.len() as u64,
            self.moment(primary),
        )
    }

    /// A limit counts this shard's records alone, as if the others' had all raced with this write.
    pub fn write(&mut self, primary: usize, key: &str, write: &Write) -> WriteOutcome {
        let old = self.read(primary, key, 0);
        let others = |label: &str| self.labelled(primary, label).filter(|(_, other, _)| *other != key).count() as u64;
        if let Some(refusal) = write.refusal(old.now(), old.version(), others) {
            return refusal;
        }
        self.writes += 1;
        let (now, nonce, Primary { records, undo }) = (self.time(), self.writes, &mut self.all[primary]);
        let before = records.remove(key);
        let stored = Stored {
            entries: [&old.entries()[..write.position() as usize], write.entries()].concat(),
            card: write.card().cloned(),
            written: now,
            log_expiry: write.log_ttl().map(|ttl| now + ttl),
            expiry: write.record_ttl().map(|ttl| now + ttl),
            nonce,
        };
        records.extend((!write.removes()).then(|| (key.into(), stored)));
        undo.push((key.into(), before));
        WriteOutcome::Written(write.new_version(nonce))
    }
}
