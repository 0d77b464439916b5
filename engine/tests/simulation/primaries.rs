//! The store: a primary that can be replaced, at any moment, by one that lacks its latest writes.

use std::{collections::BTreeMap, time::Duration};

use fastrand::Rng;
use mrtr::store::{Append, Bytes, Epoch};
use tokio::time::Instant;

#[derive(Clone, Default)]
struct Log {
    entries: Vec<Bytes>,
    expiry: Option<Instant>,
}

#[derive(Clone, Default)]
struct Primary {
    logs: BTreeMap<String, Log>,
    /// For each write, the log as it was before.
    undo: Vec<(String, Log)>,
}

/// Every primary that there has been. Its index is its epoch.
pub struct Primaries {
    all: Vec<Primary>,
    /// Until then a replica may go on using an old one.
    split_until: Instant,
}

impl Primaries {
    pub fn new() -> Self {
        Self { all: vec![Primary::default()], split_until: Instant::now() }
    }

    pub fn have_failed_over(&self) -> bool {
        self.all.len() > 1
    }

    /// The new primary is a copy of the last, or of the one before that, without some of its writes.
    pub fn fail_over(&mut self, random: &mut Rng) {
        let skipped = usize::from(self.have_failed_over() && random.u8(..8) == 0);
        let mut new = self.all[self.all.len() - 1 - skipped].clone();
        let most_lost = random.choice([0, 2, 5, 12, 40]).unwrap();
        for _ in 0..random.usize(..=most_lost) {
            let Some((key, before)) = new.undo.pop() else { break };
            new.logs.insert(key, before);
        }
        self.all.push(new);
        self.split_until = Instant::now() + Duration::from_millis(random.choice([0, 0, 500, 15_000]).unwrap());
    }

    /// The primary for the next operation of a replica that last used this one.
    pub fn pick(&self, last_used: usize, random: &mut Rng) -> usize {
        let stays = Instant::now() < self.split_until && random.u8(..8) > 0;
        if stays { last_used } else { self.all.len() - 1 }
    }

    pub fn is_split(&self, primary: usize) -> bool {
        primary + 1 < self.all.len()
    }

    pub fn read(&self, primary: usize, key: &str) -> &[Bytes] {
        let log = self.all[primary].logs.get(key).filter(|log| log.expiry.is_none_or(|expiry| Instant::now() < expiry));
        log.map_or(&[], |log| &log.entries)
    }

    pub fn append(
        &mut self,
        primary: usize,
        epoch: Option<Epoch>,
        key: &str,
        len: u64,
        entries: &[Bytes],
        ttl: Option<Duration>,
    ) -> Append {
        let (actual, old) = (Epoch::new(primary as u128), self.read(primary, key));
        if epoch.is_some_and(|epoch| epoch != actual) {
            return Append::OtherEpoch(Some(actual));
        }
        if old.len() as u64 != len {
            return Append::Conflict;
        }
        let log = Log { entries: [old, entries].concat(), expiry: ttl.map(|ttl| Instant::now() + ttl) };
        self.put(primary, key, log);
        Append::Written
    }

    pub fn remove(&mut self, primary: usize, key: &str) {
        self.put(primary, key, Log::default());
    }

    fn put(&mut self, primary: usize, key: &str, log: Log) {
        let Primary { logs, undo } = &mut self.all[primary];
        undo.push((key.into(), logs.insert(key.into(), log).unwrap_or_default()));
    }
}
