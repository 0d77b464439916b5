//! The store: a primary that can be replaced, at any moment, by one that lacks its latest writes.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use fastrand::Rng;
use mrtr::store::{self, Bytes, Epoch, Keys, Record, Version, Write, WriteOutcome};
use tokio::time::Instant;

/// Few, so that a listing takes several pages.
const KEYS_PER_PAGE: usize = 4;

#[derive(Clone, Default)]
struct Log {
    entries: Vec<Bytes>,
    expiry: Option<Instant>,
    /// Keys are random, so they are listed in the order of this number, which the seed decides.
    serial: usize,
    nonce: u64,
}

impl Log {
    fn is_there(&self) -> bool {
        !self.entries.is_empty() && self.expiry.is_none_or(|expiry| Instant::now() < expiry)
    }
}

#[derive(Clone, Default)]
struct Primary {
    logs: BTreeMap<String, Log>,
    /// For each write, the log as it was before.
    undo: Vec<(String, Log)>,
}

/// A point in one primary's history.
#[derive(Clone, Copy)]
pub struct Moment {
    primary: usize,
    writes: usize,
}

/// Every primary that there has been. Its index is its epoch.
pub struct Primaries {
    all: Vec<Primary>,
    /// Until then a replica may go on using an old one.
    split_until: Instant,
    writes: usize,
    started: Instant,
}

impl Primaries {
    pub fn new() -> Self {
        Self { all: vec![Primary::default()], split_until: Instant::now(), writes: 0, started: Instant::now() }
    }

    pub fn have_failed_over(&self) -> bool {
        self.all.len() > 1
    }

    /// The new primary is a copy of the last, or of the one before that, without some of its writes.
    pub fn fail_over(&mut self, random: &mut Rng) {
        let skipped = usize::from(self.have_failed_over() && random.u8(..8) == 0);
        let Moment { primary, writes } = self.now(self.all.len() - 1 - skipped);
        let most_lost = random.choice([0, 2, 5, 12, 40]).unwrap();
        let writes = writes.saturating_sub(random.usize(..=most_lost));
        self.fail_over_to(Moment { primary, writes }, random);
    }

    pub fn now(&self, primary: usize) -> Moment {
        Moment { primary, writes: self.all[primary].undo.len() }
    }

    pub fn latest(&self) -> Moment {
        self.now(self.all.len() - 1)
    }

    pub fn fail_over_to(&mut self, moment: Moment, random: &mut Rng) {
        let mut new = self.all[moment.primary].clone();
        for (key, before) in new.undo.drain(moment.writes..).rev() {
            new.logs.insert(key, before);
        }
        self.all.push(new);
        self.split_until = Instant::now() + Duration::from_millis(random.choice([0, 0, 500, 15_000]).unwrap());
    }

    /// The epoch, if every replica's next operation goes to its primary.
    pub fn agreed_epoch(&self) -> Option<usize> {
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

    fn log(&self, primary: usize, key: &str) -> Option<&Log> {
        self.all[primary].logs.get(key).filter(|log| log.is_there())
    }

    pub fn clock(&self, primary: usize) -> store::Moment {
        store::Moment::new(SystemTime::UNIX_EPOCH + self.started.elapsed(), Some(Epoch::new(primary as u128)))
    }

    pub fn read(&self, primary: usize, key: &str, from: u64) -> Record {
        let Some(log) = self.log(primary, key) else { return Record::absent(self.clock(primary)) };
        let entries = log.entries.iter().skip(from as usize).cloned().collect();
        Record::new(self.clock(primary), Version::new(log.entries.len() as u64, log.nonce), None)
            .with_log(entries, log.expiry.map(|expiry| expiry - Instant::now()))
    }

    /// A cursor is the serial number of its page's first log.
    pub fn list(&self, primary: usize, prefix: &str, from: usize) -> Keys {
        let logs = self.all[primary].logs.iter();
        let wanted = logs.filter(|(key, log)| key.starts_with(prefix) && log.is_there() && log.serial >= from);
        let mut keys: Vec<_> = wanted.map(|(key, log)| (log.serial, key.clone())).collect();
        keys.sort();
        let next = keys.get(KEYS_PER_PAGE).map(|(serial, _)| serial.to_string());
        Keys::new(keys.into_iter().take(KEYS_PER_PAGE).map(|(_, key)| key).collect(), next)
    }

    pub fn write(&mut self, primary: usize, key: &str, write: &Write) -> WriteOutcome {
        assert!(write.card().is_none() && write.limits().is_empty(), "this store has only logs");
        let old = self.read(primary, key, 0);
        if let Some(refusal) = write.refusal(old.now(), old.version(), |_| 0) {
            return refusal;
        }
        let serial = self.log(primary, key).map_or(self.writes, |log| log.serial);
        self.writes += 1;
        let (entries, nonce) =
            ([&old.entries()[..write.position() as usize], write.entries()].concat(), self.writes as u64);
        self.put(primary, key, Log { entries, expiry: write.log_ttl().map(|ttl| Instant::now() + ttl), serial, nonce });
        WriteOutcome::Written(write.new_version(nonce))
    }

    fn put(&mut self, primary: usize, key: &str, log: Log) {
        let Primary { logs, undo } = &mut self.all[primary];
        undo.push((key.into(), logs.insert(key.into(), log).unwrap_or_default()));
    }
}
