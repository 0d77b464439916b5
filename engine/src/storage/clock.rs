//! The store, with what its last replies said of its time and its epochs.

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use mrtr_store::{Found, Moment, Record, Search, Store, StoreError, Write, WriteOutcome};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::log::format::Epoch;

/// The coarsest clock that a store may have.
const TICK: Duration = Duration::from_millis(1);

/// Leases and deadlines are judged by the store's clock alone. Between replies it is carried forward by this replica's
/// monotonic clock, so that a write can name times without a read before it.
pub struct ClockedStore {
    pub inner: Arc<dyn Store>,
    heeds_epochs: bool,
    readings: Mutex<Readings>,
}

#[derive(Default)]
struct Readings {
    latest: Option<Reading>,
    /// Each shard has its own clock and epoch, so groups are kept apart until a search shows that there is only one.
    by_group: [Option<Reading>; 16],
    has_one_shard: bool,
    last_unique_us: u64,
}

#[derive(Clone, Copy)]
struct Reading {
    since_1970: Duration,
    at: Instant,
    epoch: Option<Epoch>,
}

impl Reading {
    fn carried_to(&self, now: Instant) -> Duration {
        self.since_1970 + now.saturating_duration_since(self.at)
    }
}

impl Readings {
    fn of(&self, key: &str) -> Option<Reading> {
        group_in(key).filter(|_| !self.has_one_shard).map_or(self.latest, |group| self.by_group[group])
    }
}

fn group_in(key: &str) -> Option<usize> {
    let [group, b':', ..] = key.as_bytes() else { return None };
    char::from(*group).to_digit(16).map(|group| group as usize)
}

fn since_1970(time: SystemTime) -> Duration {
    time.duration_since(UNIX_EPOCH).unwrap_or_default()
}

impl ClockedStore {
    pub fn new(inner: Arc<dyn Store>, heeds_epochs: bool) -> Self {
        Self { inner, heeds_epochs, readings: Mutex::default() }
    }

    /// `None` if the store has no epochs, or the server trusts it.
    pub fn epoch_of(&self, moment: Moment) -> Option<Epoch> {
        moment.epoch().filter(|_| self.heeds_epochs).map(mrtr_store::Epoch::get)
    }

    /// A guess at a key's epoch, which saves a read before its first write. Any epoch will do as a first guess. `None`
    /// would not, since a write that names none is made in any.
    pub fn likely_epoch(&self, key: &str) -> Option<Epoch> {
        self.readings.lock().of(key).map_or(self.heeds_epochs.then_some(0), |reading| reading.epoch)
    }

    /// Until the key's shard has replied once, its time and its epoch are only guesses.
    pub fn has_been_heard(&self, key: &str) -> bool {
        self.readings.lock().of(key).is_some()
    }

    fn now(&self, key: &str) -> Duration {
        let reading = self.readings.lock().of(key);
        reading.map_or_else(|| since_1970(SystemTime::now()), |reading| reading.carried_to(Instant::now()))
    }

    /// The time at the shard that has this key.
    pub fn now_ms(&self, key: &str) -> u64 {
        self.now(key).as_millis() as u64
    }

    /// The time in microseconds. Calls that this replica creates in one tick of the clock keep their order.
    pub fn unique_now_us(&self, key: &str) -> u64 {
        let (now, last) = (self.now(key).as_micros() as u64, &mut self.readings.lock().last_unique_us);
        *last = if (now..now + TICK.as_micros() as u64).contains(last) { *last + 1 } else { now };
        *last
    }

    /// The store's time is now between the moment's and that plus the round trip. An earlier reading that agrees with
    /// this is kept, since one slow reply would otherwise set the clock back.
    fn hear(&self, key: &str, moment: Moment, sent: Instant) {
        let (now, earliest, mut readings) = (Instant::now(), since_1970(moment.time()), self.readings.lock());
        let carried = readings.of(key).map_or(earliest, |reading| reading.carried_to(now));
        let since_1970 = carried.clamp(earliest, earliest + (now - sent) + TICK);
        readings.latest = Some(Reading { since_1970, at: now, epoch: self.epoch_of(moment) });
        if let Some(group) = group_in(key) {
            readings.by_group[group] = readings.latest;
        }
    }

    pub async fn read(&self, key: &str, from: u64) -> Result<Record, StoreError> {
        let sent = Instant::now();
        (*self.inner).read(key, from).await.inspect(|record| self.hear(key, record.now(), sent))
    }

    pub async fn write(&self, key: &str, write: &Write) -> Result<WriteOutcome, StoreError> {
        let sent = Instant::now();
        let (outcome, moment) = (*self.inner).write(key, write).await?;
        self.hear(key, moment, sent);
        Ok(outcome)
    }

    pub async fn find(&self, search: &Search) -> Result<Found, StoreError> {
        let sent = Instant::now();
        let found = (*self.inner).find(search).await?;
        if group_in(search.label()).is_none() {
            self.readings.lock().has_one_shard = found.shards().len() == 1;
        }
        match found.shards() {
            [Ok(moment)] => self.hear(search.label(), *moment, sent),
            shards => {
                found.hits().iter().for_each(|hit| self.hear(hit.key(), hit.now(), sent));
                // The waker's next search must reach the shard whose clock is furthest ahead.
                let latest = shards.iter().flatten().max_by_key(|moment| moment.time());
                latest.into_iter().for_each(|moment| self.hear("", *moment, sent));
            }
        }
        Ok(found)
    }
}
